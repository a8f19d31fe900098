#include "kernels/cuda/module.h"

#include <fmt/core.h>

#include "kernels/cuda/device.h"

namespace longreach::kernels::cuda {
namespace {

constexpr int kToolkit = CUDART_VERSION / 1000;
// The first driver of the toolkit's major version, and the oldest compute capability that is compiled for.
constexpr int kOldestDriver = kToolkit >= 13 ? 580 : 525;
constexpr int kOldestCapability = kToolkit >= 13 ? 75 : 70;

int count_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess || status == cudaErrorNoDevice) return status == cudaSuccess ? count : 0;
  if (status != cudaErrorInsufficientDriver)
    throw DeviceError(fmt::format("the NVIDIA driver does not start: {}", cudaGetErrorString(status)));
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  if (driver == 0)
    throw DeviceError(fmt::format("there is no NVIDIA driver. Install version {} or later", kOldestDriver));
  // Whoever shares a cluster cannot change its driver.
  throw DeviceError(
      fmt::format("the NVIDIA driver is for CUDA {}.{}, and this build needs CUDA {}. Install driver {} or "
                  "later, {}or on a "
                  "data-centre card put NVIDIA's cuda-compat libraries on LD_LIBRARY_PATH",
                  driver / 1000, driver % 1000 / 10, kToolkit, kOldestDriver,
                  driver / 1000 == 12 ? "or build with the CUDA 12 toolkit, " : ""));
}

void require_usable(const cudaDeviceProp& card) {
  const int capability = 10 * card.major + card.minor;
  if (capability < kOldestCapability) {
    throw DeviceError(fmt::format("{} has compute capability {}.{}, and {}", card.name, card.major,
                                  card.minor,
                                  capability >= 70 ? "needs a build with the CUDA 12 toolkit"
                                                   : "the oldest that longreach runs on is 7.0"));
  }
  if (card.unifiedAddressing == 0 || card.canMapHostMemory == 0)
    throw DeviceError(fmt::format("{} cannot address pinned host memory", card.name));
  if (const cudaError_t status = probe_kernels(); status != cudaSuccess) {
    throw DeviceError(
        fmt::format("{} cannot run this build's kernels: {}. Update the driver, or build with "
                    "-DCMAKE_CUDA_ARCHITECTURES={}",
                    card.name, cudaGetErrorString(status), capability));
  }
}

std::unique_ptr<Device> open_gpu(int index, const Warn& warn) {
  cudaDeviceProp card{};
  check(cudaGetDeviceProperties(&card, index), "cudaGetDeviceProperties");
  check(cudaSetDevice(index), "cudaSetDevice");
  require_usable(card);
  return std::make_unique<CudaDevice>(index, card, warn);
}

}  // namespace
}  // namespace longreach::kernels::cuda

extern "C" [[gnu::visibility("default")]] const longreach::kernels::cuda::Module longreach_cuda_module{
    longreach::kernels::cuda::count_gpus, longreach::kernels::cuda::open_gpu};
