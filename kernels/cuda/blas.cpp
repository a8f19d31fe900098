#include "kernels/cuda/blas.h"

#include <fmt/core.h>

#include <utility>

// cuBLAS is column-major, so it sees each of our matrices transposed, and is given the factors in reverse.
namespace longreach::kernels::cuda {
namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;

void check_blas(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw DeviceError(fmt::format("The GPU failed in {}: {}.\nRun 'longreach selftest', or use --device cpu.",
                                call, cublasGetStatusString(status)));
}

// The limits on a model's config keep every dimension far below 2^31.
int narrow(std::int64_t size) { return static_cast<int>(size); }

}  // namespace

Blas::Blas(const Queue& queue, Buffer workspace) : queue_(queue), workspace_(std::move(workspace)) {
  cudaStream_t stream = queue.stream();
  cublasHandle_t created = nullptr;
  check_blas(cublasCreate(&created), "cublasCreate");
  handle_.reset(created);
  // In this order, since setting the stream resets the workspace.
  check_blas(cublasSetStream(created, stream), "cublasSetStream");
  check_blas(cublasSetWorkspace(created, workspace_.data(), workspace_.size()), "cublasSetWorkspace");
}

cublasHandle_t Blas::handle() const {
  queue_.enter();  // A handle works only while its device is the current one.
  return handle_.get();
}

int Blas::version() const {
  int version = 0;
  check_blas(cublasGetVersion(handle(), &version), "cublasGetVersion");
  return version;
}

void Blas::project(DType type, const std::byte* in, const std::byte* weights, std::int64_t inputs,
                   Matrix out) {
  const cudaDataType_t kind = type == DType::kF32 ? CUDA_R_32F : CUDA_R_16F;
  const int inner = narrow(inputs);
  queue_.run(nullptr, [&] {
    check_blas(cublasGemmEx(handle(), CUBLAS_OP_T, CUBLAS_OP_N, narrow(out.cols), narrow(out.rows), inner,
                            &kOne, weights, kind, inner, in, kind, inner, &kZero, out.data, CUDA_R_32F,
                            narrow(out.stride), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
               "cublasGemmEx");
  });
}

void Blas::multiply(const Shape& shape, const Half* left, const Half* right, float* out) {
  queue_.run(nullptr, [&] {
    const auto& [batch, rows, inner, cols] = shape;
    check_blas(cublasGemmStridedBatchedEx(handle(), CUBLAS_OP_N, CUBLAS_OP_N, narrow(cols), narrow(rows),
                                          narrow(inner), &kOne, right, CUDA_R_16F, narrow(cols), inner * cols,
                                          left, CUDA_R_16F, narrow(inner), rows * inner, &kZero, out,
                                          CUDA_R_32F, narrow(cols), rows * cols, narrow(batch),
                                          CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
               "cublasGemmStridedBatchedEx");
  });
}

}  // namespace longreach::kernels::cuda
