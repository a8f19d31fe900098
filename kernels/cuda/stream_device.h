#pragma once

#include <cuda_runtime.h>

#include "kernels/cuda/footprint.h"
#include "kernels/device.h"

namespace longreach::kernels::cuda {

// What the NCCL module sees of a GPU that the CUDA module has opened.
class StreamDevice : public CudaFootprint<Device> {
 public:
  // It makes the card the calling thread's current one.
  virtual cudaStream_t compute_stream() const = 0;
};

}  // namespace longreach::kernels::cuda
