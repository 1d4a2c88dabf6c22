// A driver that reports the CUDA version in FAKE_CUDA_VERSION. Without it, it acts as the stub
// does.
#include <cstdlib>
#include <string>

extern "C" int cuDriverGetVersion(int* version) {
  constexpr int kStubLibrary = 34;
  const char* const text = std::getenv("FAKE_CUDA_VERSION");
  if (text == nullptr) {
    return kStubLibrary;
  }
  *version = std::stoi(text);
  return 0;
}

// It has a card of the compute capability in FAKE_CAPABILITY and one of 9.0, or none.
extern "C" int cuInit(unsigned /*flags*/) {
  constexpr int kNoDevice = 100;
  return std::getenv("FAKE_CAPABILITY") == nullptr ? kNoDevice : 0;
}

extern "C" int cuDeviceGetCount(int* count) {
  *count = 2;
  return 0;
}

extern "C" int cuDeviceGet(int* device, int index) {
  *device = index;
  return 0;
}

extern "C" int cuDeviceGetAttribute(int* value, int attribute, int device) {
  constexpr int kMajorAttribute = 75;
  const char* const text = std::getenv("FAKE_CAPABILITY");
  const int capability = text == nullptr || device == 1 ? 90 : std::stoi(text);
  *value = attribute == kMajorAttribute ? capability / 10 : capability % 10;
  return 0;
}

// The same file stands in for cuDNN.
extern "C" std::size_t cudnnGetVersion() { return 99900; }
extern "C" std::size_t cudnnGetCudartVersion() { return 99000; }
