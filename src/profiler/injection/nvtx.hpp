#pragma once

// Only the types: this library is the other end of NVTX.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

namespace gpuscope::injection {

// Ends a range named "step" that began with this thread's last such call.
void mark_step();

// Points one library's NVTX calls at the recorder. False if its tables cannot be had.
bool take_nvtx_calls(NvtxGetExportTableFunc_t export_table);

}  // namespace gpuscope::injection
