#pragma once

#include "gpu/cupti/cupti.hpp"

namespace gpuscope::injection {

using gpu::Cupti;

// The functions of the driver that the recorder itself calls.
struct Driver {
  gpu::Functions functions{nullptr};
  GPUSCOPE_FUNCTION(cuCtxGetCurrent);
  GPUSCOPE_FUNCTION(cuCtxGetDevice);
  GPUSCOPE_FUNCTION(cuCtxSetCurrent);
  GPUSCOPE_FUNCTION(cuCtxSynchronize);
  GPUSCOPE_FUNCTION(cuDeviceGetCount);
  GPUSCOPE_FUNCTION(cuDeviceGetName);
  GPUSCOPE_FUNCTION(cuDeviceGetUuid_v2);
  GPUSCOPE_FUNCTION(cuDeviceGetAttribute);
  GPUSCOPE_FUNCTION(cuDevicePrimaryCtxGetState);
  GPUSCOPE_FUNCTION(cuDeviceTotalMem_v2);
  GPUSCOPE_FUNCTION(cuMemGetInfo_v2);
  GPUSCOPE_FUNCTION(cuPointerGetAttribute);
  GPUSCOPE_FUNCTION(cuStreamSynchronize);
};

inline Driver load_driver() {
  void* const library = gpu::loaded_driver();
  if (library == nullptr) {
    throw std::runtime_error("the driver's library is not loaded as libcuda.so.1");
  }
  return {gpu::Functions(library)};
}

}  // namespace gpuscope::injection
