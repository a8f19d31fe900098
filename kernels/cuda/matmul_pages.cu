#include "kernels/cuda/device.h"
#include "kernels/cuda/kernel.cuh"

// A page must get the same bits whichever others are computed with it, but cuBLAS chooses its kernel by the
// count of rows. Kernels that add up the inputs in the same order agree, and any others differ in nearly
// every sum. So each shape is computed both ways at its first use, and from then on in one call only if the
// two agreed.
namespace longreach::kernels::cuda {
namespace {

struct Digest {
  unsigned hash;
  unsigned not_finite;
};

// A block for each row.
__global__ void __launch_bounds__(kThreads) digest_rows(ConstMatrix rows, Digest* digest) {
  unsigned hash = 0;
  bool finite = true;
  for_columns(rows.row(grid_row()), rows.cols, [&](int col, float value) {
    const unsigned mixed = (__float_as_uint(value) + static_cast<unsigned>(col)) * 0x9E3779B1U;
    hash += mixed ^ mixed >> 15;
    finite &= magnitude_bits(value) < 0x7F800000U;
  });
  hash = over_warp(hash, Sum());
  if (lane() == 0) atomicAdd(&digest->hash, hash);
  if (!finite) digest->not_finite = 1;
}

}  // namespace

void CudaDevice::project_as_pages(DType type, const std::byte* in, const std::byte* weights,
                                  std::int64_t inputs, Matrix out) {
  const auto at_once = [&] { blas_.project(type, in, weights, inputs, out); };
  const auto by_pages = [&] {
    for (std::int64_t row = 0; row < out.rows; row += kPageTokens)
      blas_.project(type, in + row * inputs * size_of(type), weights, inputs,
                    out.slice_rows(row, kPageTokens));
  };
  if (out.rows == kPageTokens || out.rows % kPageTokens != 0) return at_once();
  const std::array shape{size_of(type), inputs, out.rows, out.cols, out.stride};
  if (const auto known = as_its_pages_.find(shape); known != as_its_pages_.end())
    return known->second ? at_once() : by_pages();

  // No kernel is using the counters, and they are left as zeros.
  std::array<Digest, 2> digests{};
  auto* const on_device = counters_.as<Digest>();
  at_once();
  launch(compute_, {.x = out.rows, .threads = threads_for(out.cols)}, digest_rows, ConstMatrix(out),
         on_device);
  by_pages();
  launch(compute_, {.x = out.rows, .threads = threads_for(out.cols)}, digest_rows, ConstMatrix(out),
         on_device + 1);
  copy_now(*this, digests.data(), on_device, sizeof digests);
  check(cudaMemsetAsync(on_device, 0, sizeof digests, compute_.stream()), "cudaMemsetAsync");
  if (digests[1].not_finite == 0) as_its_pages_[shape] = digests[0].hash == digests[1].hash;
}

}  // namespace longreach::kernels::cuda
