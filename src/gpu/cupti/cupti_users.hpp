#pragma once

namespace gpuscope::gpu {

// Whether the process has loaded a library, other than PyTorch's, that is linked to CUPTI.
bool has_cupti_user_besides_pytorch();

}  // namespace gpuscope::gpu
