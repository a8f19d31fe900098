#include <thread>
#include <vector>

#include "kernels/cuda/device.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/thread_pool.h"

namespace longreach::kernels::cuda {
namespace {

__global__ void __launch_bounds__(kThreads) pack_rows(StoredRows rows, Weights weights) {
  if (grid_col() >= padded_inputs(weights)) return;
  const float value =
      grid_col() < weights.inputs ? load(rows.type, rows.data, grid_row() * weights.inputs + grid_col()) : 0;
  store(weights.type, row_of(weights, rows.first + grid_row()), grid_col(), value);
}

// A thread for each quad.
__global__ void __launch_bounds__(kThreads) look_up(Weights table, const std::int32_t* tokens, Matrix out) {
  const int first = 4 * grid_col();
  float4 w = first < padded_inputs(table) ? weight_quad(table, tokens[grid_row()], grid_col()) : float4{};
  if (table.rotated) w = hadamard_quads(w);
  float* row = out.row(grid_row());
  if (first < out.cols) row[first] = w.x;
  if (first + 1 < out.cols) row[first + 1] = w.y;
  if (first + 2 < out.cols) row[first + 2] = w.z;
  if (first + 3 < out.cols) row[first + 3] = w.w;
}

void upload_codes(Device& device, const Weights& weights, const StoredRows& rows, const void* codes,
                  const void* grids) {
  copy_now(device, row_of(weights, rows.first), codes, rows.count * row_bytes(weights));
  copy_now(device, row_of(weights, weights.outputs) + rows.first * row_grid_bytes(weights), grids,
           rows.count * row_grid_bytes(weights));
}

// On the host, so that every device gets the very same codes.
void pack_quantized(Device& device, const StoredRows& rows, const Weights& weights) {
  const std::int64_t groups = group_count(weights);
  const std::int64_t bits = bits_of(weights.type);
  std::vector<std::uint8_t> codes(rows.count * row_bytes(weights));
  std::vector<std::array<Half, 2>> grids(rows.count * groups);
  // A thread takes longer to start than to quantise fewer groups than this.
  const std::int64_t threads =
      std::min<std::int64_t>(std::ssize(grids) / 2048, std::thread::hardware_concurrency());
  ThreadPool(static_cast<int>(threads)).for_each(rows.count, [&](std::int64_t row, int /*thread*/) {
    for (std::int64_t group = 0; group < groups; ++group) {
      const CodedGroup coded = quantize(rows, row, group, weights);
      grids[row * groups + group] = {coded.step, coded.zero};
      std::uint8_t* to = &codes[(row * groups + group) * kGroupInputs * bits / 8];
      for (std::int64_t i = 0; i < kGroupInputs; ++i) to[i * bits / 8] |= coded.codes[i] << (i * bits % 8);
    }
  });
  upload_codes(device, weights, rows, codes.data(), grids.data());
}

void pack_grouped(Device& device, const StoredRows& rows, const Weights& weights) {
  std::vector<std::uint32_t> words(rows.count * row_bytes(weights) / 4);
  std::vector<Half> halves(rows.count * row_grid_bytes(weights) / 2);
  with_grouped_type(weights.type, [&](auto type) {
    constexpr CodeFormat kFormat(type);
    for (std::int64_t i = 0; i < rows.count * weights.inputs / kCodeGroupInputs; ++i) {
      const PackedGroup packed(kFormat, rows.groups[i]);
      std::copy_n(packed.words.begin(), kFormat.bits, &words[i * kFormat.bits]);
      std::copy_n(packed.halves.begin(), kFormat.halves(), &halves[i * kFormat.halves()]);
    }
  });
  upload_codes(device, weights, rows, words.data(), halves.data());
}

}  // namespace

void CudaDevice::pack(const StoredRows& rows, const Weights& weights) {
  if (is_grouped(weights.type)) return pack_grouped(*this, rows, weights);
  if (is_quantized(weights.type)) return pack_quantized(*this, rows, weights);
  const std::int64_t stored_bytes = weights.inputs * size_of(rows.type);
  const std::int64_t step = std::max<std::int64_t>(1, kPackBytes / stored_bytes);
  std::byte* staged = scratch(step * stored_bytes);
  for (std::int64_t row = 0; row < rows.count; row += step) {
    const StoredRows part{rows.type, rows.first + row, std::min(step, rows.count - row), staged};
    copy_now(*this, staged, rows.data + row * stored_bytes, part.count * stored_bytes);
    launch(compute_, over_elements(part.count, padded_inputs(weights)), pack_rows, part, weights);
  }
}

void CudaDevice::embed(const Weights& table, std::span<const std::int32_t> tokens, Matrix out) {
  const std::span<std::int32_t> list = compute_.list<std::int32_t>(std::ssize(tokens));
  std::ranges::copy(tokens, list.begin());
  launch(compute_, over_elements(out.rows, padded_inputs(table) / 4), look_up, table, list.data(), out);
}

}  // namespace longreach::kernels::cuda
