#include "kernels/cuda/device.h"
#include "kernels/cuda/product.cuh"

namespace longreach::kernels::cuda {
namespace {

// A block for each row.
__global__ void __launch_bounds__(kThreads)
    norm_rows(ConstMatrix in, const float* weight, float epsilon, Matrix out) {
  const float* x = in.row(grid_row());
  float squares = 0;
  for_columns(x, in.cols, [&](int /*c*/, float value) { squares = fmaf(value, value, squares); });
  squares = over_block(squares, Sum(), shared<WarpResults<float>>());
  const float scale = 1 / sqrtf(squares / static_cast<float>(in.cols) + epsilon);
  float* normed = out.row(grid_row());
  in_batches<8>(
      thread(), static_cast<int>(in.cols), threads(), [&](int c) { return make_float2(x[c], weight[c]); },
      [&](int c, float2 pair) { normed[c] = pair.x * scale * pair.y; });
}

__global__ void __launch_bounds__(kThreads) add_to_rows(const float* bias, Matrix rows) {
  if (grid_col() < rows.cols) rows.row(grid_row())[grid_col()] += bias[grid_col()];
}

__global__ void __launch_bounds__(kThreads) multiply_elements(float factor, Matrix rows) {
  if (grid_col() < rows.cols) rows.row(grid_row())[grid_col()] *= factor;
}

// The grid is [row][eight heads], with a warp for each.
__global__ void __launch_bounds__(kThreads)
    norm_each_head(int dim, const float* weight, float epsilon, Matrix rows) {
  const int first = grid_col() / kLanes * dim;
  if (first >= rows.cols) return;
  float* x = rows.row(grid_row()) + first;
  float squares = 0;
  for (int c = lane(); c < dim; c += kLanes) squares = fmaf(x[c], x[c], squares);
  const float scale = 1 / sqrtf(over_warp(squares, Sum()) / static_cast<float>(dim) + epsilon);
  for (int c = lane(); c < dim; c += kLanes)
    x[c] = x[c] * scale * (weight != nullptr ? weight[first + c] : 1);
}

__global__ void __launch_bounds__(kThreads)
    gate_elements(Gate gate, ConstMatrix gates, ConstMatrix up, Matrix out) {
  if (grid_col() >= out.cols) return;
  out.row(grid_row())[grid_col()] =
      gated(gate, gates.row(grid_row())[gates.cols > 1 ? grid_col() : 0], up.row(grid_row())[grid_col()]);
}

__global__ void __launch_bounds__(kThreads) cap_elements(float cap, Matrix rows) {
  if (grid_col() >= rows.cols) return;
  float& x = rows.row(grid_row())[grid_col()];
  x = cap * tanhf(x / cap) + 0 * x;  // So that infinity still shows.
}

struct Moments {
  WarpResults<float> sums;
  WarpResults<float> squares;
};

// A block for each row.
__global__ void __launch_bounds__(kThreads)
    center_and_norm_rows(ConstMatrix in, const float* weight, const float* bias, float epsilon, Matrix out) {
  const float* x = in.row(grid_row());
  float sum = 0;
  for_columns(x, in.cols, [&](int /*c*/, float value) { sum += value; });
  const float mean = over_block(sum, Sum(), shared<Moments>().sums) / static_cast<float>(in.cols);
  float squares = 0;
  for_columns(x, in.cols,
              [&](int /*c*/, float value) { squares = fmaf(value - mean, value - mean, squares); });
  squares = over_block(squares, Sum(), shared<Moments>().squares);
  const float scale = 1 / sqrtf(squares / static_cast<float>(in.cols) + epsilon);
  float* normed = out.row(grid_row());
  for_columns(x, in.cols,
              [&](int c, float value) { normed[c] = (value - mean) * scale * weight[c] + bias[c]; });
}

__global__ void __launch_bounds__(kThreads) gelu_elements(const float* bias, Gelu form, Matrix rows) {
  if (grid_col() >= rows.cols) return;
  float& element = rows.row(grid_row())[grid_col()];
  const float x = element + bias[grid_col()];
  const float gate =
      form == Gelu::kErf ? erff(x * 0.70710678F) : tanhf(0.79788456F * (x + 0.044715F * x * x * x));
  element = x * (1 + gate) / 2;
}

__global__ void __launch_bounds__(kThreads) add_elements(ConstMatrix in, const float* scale, Matrix out) {
  if (grid_col() >= in.cols) return;
  out.row(grid_row())[grid_col()] +=
      in.row(grid_row())[grid_col()] * (scale != nullptr ? scale[grid_col()] : 1);
}

// A block for each row.
__global__ void __launch_bounds__(kThreads) sum_row_squares(ConstMatrix in, float* sums) {
  float squares = 0;
  for_columns(in.row(grid_row()), in.cols,
              [&](int /*c*/, float value) { squares = fmaf(value, value, squares); });
  squares = over_block(squares, Sum(), shared<WarpResults<float>>());
  if (thread() == 0) sums[grid_row()] = squares;
}

__global__ void __launch_bounds__(kThreads)
    scale_elements(const float* sums, float width, const float* weight, float epsilon, Matrix rows) {
  if (grid_col() >= rows.cols) return;
  float& x = rows.row(grid_row())[grid_col()];
  x = x / sqrtf(sums[grid_row()] / width + epsilon) * weight[grid_col()];
}

constexpr int kScannedByThread = 64;

__global__ void __launch_bounds__(kThreads)
    flag_not_finite(const Half* values, std::int64_t count, std::int32_t* found) {
  const std::int64_t first = grid_row() * kScannedByThread * kThreads + thread();
  bool finite = true;
#pragma unroll 8
  for (int i = 0; i < kScannedByThread; ++i) {
    if (first + i * kThreads < count) finite &= is_finite(values[first + i * kThreads]);
  }
  if (!finite) *found = 1;  // Any number of threads may write the same value.
}

}  // namespace

void CudaDevice::rms_norm(ConstMatrix in, const float* weight, float epsilon, Matrix out) {
  launch<WarpResults<float>>(compute_, {.x = in.rows, .threads = threads_for(in.cols)}, norm_rows, in, weight,
                             epsilon, out);
}

void CudaDevice::add_bias(const float* bias, Matrix rows) {
  launch(compute_, over_elements(rows.rows, rows.cols), add_to_rows, bias, rows);
}

void CudaDevice::scale_rows(float factor, Matrix rows) {
  launch(compute_, over_elements(rows.rows, rows.cols), multiply_elements, factor, rows);
}

void CudaDevice::norm_heads(std::int64_t dim, const float* weight, float epsilon, Matrix rows) {
  launch(compute_, over_elements(rows.rows, rows.cols / dim * kLanes), norm_each_head, static_cast<int>(dim),
         weight, epsilon, rows);
}

void CudaDevice::apply_gate(const Gate& gate, ConstMatrix gates, ConstMatrix up, Matrix out) {
  launch(compute_, over_elements(out.rows, out.cols), gate_elements, gate, gates, up, out);
}

void CudaDevice::soft_cap(float cap, Matrix rows) {
  launch(compute_, over_elements(rows.rows, rows.cols), cap_elements, cap, rows);
}

void CudaDevice::layer_norm(ConstMatrix in, const float* weight, const float* bias, float epsilon,
                            Matrix out) {
  launch<Moments>(compute_, {.x = in.rows, .threads = threads_for(in.cols)}, center_and_norm_rows, in, weight,
                  bias, epsilon, out);
}

void CudaDevice::gelu(const float* bias, Gelu form, Matrix rows) {
  launch(compute_, over_elements(rows.rows, rows.cols), gelu_elements, bias, form, rows);
}

void CudaDevice::add_scaled(ConstMatrix in, const float* scale, Matrix out) {
  launch(compute_, over_elements(in.rows, in.cols), add_elements, in, scale, out);
}

void CudaDevice::zero(std::span<float> values) {
  check(cudaMemsetAsync(values.data(), 0, values.size_bytes(), compute_.stream()), "cudaMemsetAsync");
}

void CudaDevice::sum_squares(ConstMatrix in, float* sums) {
  launch<WarpResults<float>>(compute_, {.x = in.rows, .threads = threads_for(in.cols)}, sum_row_squares, in,
                             sums);
}

void CudaDevice::rms_scale(const float* sums, std::int64_t width, const float* weight, float epsilon,
                           Matrix rows) {
  launch(compute_, over_elements(rows.rows, rows.cols), scale_elements, sums, static_cast<float>(width),
         weight, epsilon, rows);
}

void CudaDevice::find_not_finite(std::span<const Half> values, std::int32_t* found) {
  check(cudaMemsetAsync(found, 0, sizeof *found, compute_.stream()), "cudaMemsetAsync");
  const std::int64_t count = std::ssize(values);
  launch(compute_, {.x = ceil_div(count, kScannedByThread * kThreads)}, flag_not_finite, values.data(), count,
         found);
}

}  // namespace longreach::kernels::cuda
