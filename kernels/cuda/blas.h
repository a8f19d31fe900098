#pragma once

#include <cublas_v2.h>

#include <cstdint>

#include "kernels/cuda/queue.h"

namespace longreach::kernels::cuda {

// Matrix products on one stream, in row-major terms, with float32 sums and results. cuBLAS promises the same
// bits for the same call only while its workspace is the same, so it is given one of its own.
class Blas {
 public:
  static constexpr std::size_t kWorkspaceBytes = 32 << 20;  // What NVIDIA recommends for Hopper.

  // `queue` must outlive it.
  Blas(const Queue& queue, Buffer workspace);
  ~Blas() { queue_.finish(); }  // A handle must go while its device is the current one.

  int version() const;

  // out = in * transpose(weights), where both are of `type`, float16 or float32, with rows of `inputs`.
  void project(DType type, const std::byte* in, const std::byte* weights, std::int64_t inputs, Matrix out);

  // For each of `batch` packed matrices: out[rows][cols] = left[rows][inner] * right[inner][cols].
  struct Shape {
    std::int64_t batch, rows, inner, cols;
  };
  void multiply(const Shape& shape, const Half* left, const Half* right, float* out);

 private:
  cublasHandle_t handle() const;

  const Queue& queue_;
  Buffer workspace_;
  Owned<cublasHandle_t, cublasDestroy> handle_;
};

}  // namespace longreach::kernels::cuda
