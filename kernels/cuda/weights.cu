#include "kernels/cuda/device.h"
#include "kernels/cuda/elements.cuh"

namespace longreach::kernels::cuda {
namespace {

// A block for each row. int8 is rounded just as the reference rounds it.
__global__ void __launch_bounds__(kThreads) pack_rows(StoredRows rows, Weights weights) {
  const std::byte* from = rows.data + grid_row() * weights.inputs * size_of(rows.type);
  const std::int64_t output = rows.first + grid_row();
  const bool quantizes = weights.type == DType::kInt8;
  float scale = 1;
  if (quantizes) {
    unsigned largest = 0;
    for (int c = thread(); c < weights.inputs; c += threads())
      largest = Max()(largest, magnitude_bits(load(rows.type, from, c)));
    scale = __uint_as_float(over_block(largest, Max(), shared<WarpResults<unsigned>>())) / 127;
    if (thread() == 0) scales_of(weights)[output] = scale;
  }
  const bool divides = scale >= FLT_MIN && scale <= FLT_MAX;
  for (int c = thread(); c < padded(weights.inputs); c += threads()) {
    const float value = c < weights.inputs && divides ? load(rows.type, from, c) : 0;
    store(weights.type, row_of(weights, output), c, quantizes && divides ? value / scale : value);
  }
}

__global__ void __launch_bounds__(kThreads) look_up(Weights table, const std::int32_t* tokens, Matrix out) {
  if (grid_col() >= out.cols) return;
  const std::int32_t token = tokens[grid_row()];
  out.row(grid_row())[grid_col()] =
      load(table.type, row_of(table, token), grid_col()) * scale_of(table, token);
}

}  // namespace

void CudaDevice::pack(const StoredRows& rows, const Weights& weights) {
  const std::int64_t stored_bytes = weights.inputs * size_of(rows.type);
  const std::int64_t step = std::max<std::int64_t>(1, kPackBytes / stored_bytes);
  std::byte* staged = scratch(step * stored_bytes);
  for (std::int64_t row = 0; row < rows.count; row += step) {
    const StoredRows part{rows.type, rows.first + row, std::min(step, rows.count - row), staged};
    copy_now(*this, staged, rows.data + row * stored_bytes, part.count * stored_bytes);
    launch<WarpResults<unsigned>>(compute_, {.x = part.count, .threads = threads_for(weights.inputs)},
                                  pack_rows, part, weights);
  }
}

void CudaDevice::embed(const Weights& table, std::span<const std::int32_t> tokens, Matrix out) {
  const std::span<std::int32_t> list = compute_.list<std::int32_t>(std::ssize(tokens));
  std::ranges::copy(tokens, list.begin());
  launch(compute_, over_elements(out.rows, out.cols), look_up, table, list.data(), out);
}

}  // namespace longreach::kernels::cuda
