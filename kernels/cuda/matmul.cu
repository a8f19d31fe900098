#include "kernels/cuda/device.h"
#include "kernels/cuda/elements.cuh"

namespace longreach::kernels::cuda {
namespace {

__global__ void __launch_bounds__(kThreads) pad_rows(ConstMatrix in, Matrix out) {
  if (grid_col() >= out.cols) return;
  out.row(grid_row())[grid_col()] = grid_col() < in.cols ? in.row(grid_row())[grid_col()] : 0;
}

// A few rows: our own kernel, which reads each weight once, in its own type, and the rows in float32.

// A block shares each load of the rows among this many outputs, so that the cache keeps up with the memory.
constexpr int kBlockOutputs = 4;
// Its warps split the inputs, so that even the smallest matrix of a 7B model fills the largest card.
constexpr int kBlockWarps = 4;

// The same four inputs of each of a block's outputs and rows.
template <int Rows>
struct Quads {
  uint4 weights[kBlockOutputs];
  float4 rows[Rows];
};

template <int Rows>
struct WarpSums {
  float of[kBlockWarps][Rows][kBlockOutputs];
};

// `in` must be aligned, and hold whole quads.
template <DType Type, int Rows>
__global__ void __launch_bounds__(kBlockWarps* kLanes)
    multiply_rows(ConstMatrix in, Weights weights, Matrix out, Write write) {
  const std::int64_t first = grid_row() * kBlockOutputs;
  // Rows and outputs past the last repeat it, and are dropped at the end.
  const std::byte* from[kBlockOutputs];
#pragma unroll
  for (int o = 0; o < kBlockOutputs; ++o)
    from[o] = row_of(weights, first + o < weights.outputs ? first + o : weights.outputs - 1);

  float sums[Rows][kBlockOutputs] = {};
  const auto load = [&](int quad) {
    Quads<Rows> quads;
#pragma unroll
    for (int o = 0; o < kBlockOutputs; ++o) quads.weights[o] = load_quad(Type, from[o], quad);
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      quads.rows[r] = reinterpret_cast<const float4*>(in.row(r < in.rows ? r : 0))[quad];
    return quads;
  };
  const auto use = [&](int /*quad*/, const Quads<Rows>& quads) {
#pragma unroll
    for (int o = 0; o < kBlockOutputs; ++o) {
      const float4 w = from_quad(Type, quads.weights[o]);
#pragma unroll
      for (int r = 0; r < Rows; ++r) {
        const float4 x = quads.rows[r];
        sums[r][o] = fmaf(w.w, x.w, fmaf(w.z, x.z, fmaf(w.y, x.y, fmaf(w.x, x.x, sums[r][o]))));
      }
    }
  };
  // As many as the registers hold.
  in_batches<Rows == 1 && Type != DType::kF32 ? 4 : 1>(thread(), static_cast<int>(in.cols / 4), threads(),
                                                       load, use);

  auto& warps = shared<WarpSums<Rows>>();
#pragma unroll
  for (int i = 0; i < Rows * kBlockOutputs; ++i) {
    const float sum = over_warp(sums[i / kBlockOutputs][i % kBlockOutputs], Sum());
    if (lane() == 0) warps.of[warp()][i / kBlockOutputs][i % kBlockOutputs] = sum;
  }
  __syncthreads();
  const int r = thread() / kBlockOutputs;
  const int o = thread() % kBlockOutputs;
  if (r >= in.rows || first + o >= weights.outputs) return;
  float sum = 0;
  for (int w = 0; w < threads() / kLanes; ++w) sum += warps.of[w][r][o];
  float& result = out.row(r)[first + o];
  result = (write == Write::kAdd ? result : 0) + sum * scale_of(weights, first + o);
}

template <int Rows>
void launch_rows(const Queue& queue, ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  const auto kernel = weights.type == DType::kF16    ? multiply_rows<DType::kF16, Rows>
                      : weights.type == DType::kInt8 ? multiply_rows<DType::kInt8, Rows>
                      : weights.type == DType::kBF16 ? multiply_rows<DType::kBF16, Rows>
                                                     : multiply_rows<DType::kF32, Rows>;
  const Grid grid{.x = ceil_div(weights.outputs, kBlockOutputs),
                  .threads = std::min(kBlockWarps * kLanes, threads_for(in.cols / 4))};
  launch<WarpSums<Rows>>(queue, grid, kernel, in, weights, out, write);
}

// More rows: cuBLAS, between a conversion and an epilogue.

// Scales each row by a power of two that brings its largest value just within float16, so that no activation
// overflows, however large, and the small ones keep their bits.
__global__ void __launch_bounds__(kThreads) halve_rows(ConstMatrix in, __half* out, float* row_scales) {
  const float* from = in.row(grid_row());
  unsigned largest = 0;
  for_columns(from, in.cols, [&](int /*c*/, float x) { largest = Max()(largest, magnitude_bits(x)); });
  constexpr unsigned kTarget = 14;  // The row's largest becomes at least 2^14, and less than twice that.
  const unsigned exponent =
      Max()(over_block(largest, Max(), shared<WarpResults<unsigned>>()) >> 23, kTarget + 1);
  const float scale = __uint_as_float((exponent - kTarget) << 23);
  if (thread() == 0) row_scales[grid_row()] = scale;
  const float factor = 1 / scale;
  __half* to = out + grid_row() * padded(in.cols);
  for_columns(from, in.cols, [&](int c, float x) { to[c] = __float2half_rn(x * factor); });
  if (in.cols + thread() < padded(in.cols)) to[in.cols + thread()] = __float2half_rn(0);
}

// A thread for each quad. int8 becomes float16 exactly, and is scaled by the epilogue.
__global__ void __launch_bounds__(kThreads) expand(Weights weights, std::int64_t first, uint2* out) {
  const std::int64_t quads = padded(weights.inputs) / 4;
  if (grid_col() >= quads) return;
  const float4 w =
      from_quad(weights.type, load_quad(weights.type, row_of(weights, first + grid_row()), grid_col()));
  out[grid_row() * quads + grid_col()] = uint2{to_halves(w.x, w.y), to_halves(w.z, w.w)};
}

__global__ void __launch_bounds__(kThreads)
    finish_tile(ConstMatrix tile, const float* row_scales, Weights weights, std::int64_t first, Matrix out,
                Write write) {
  if (grid_col() >= tile.cols) return;
  const std::int64_t output = first + grid_col();
  const float scale = scale_of(weights, output) * (row_scales != nullptr ? row_scales[grid_row()] : 1);
  float& result = out.row(grid_row())[output];
  result = (write == Write::kAdd ? result : 0) + tile.row(grid_row())[grid_col()] * scale;
}

Matrix padded_copy(const Queue& queue, ConstMatrix in, std::byte* room) {
  const Matrix out{reinterpret_cast<float*>(room), in.rows, padded(in.cols)};
  launch(queue, over_elements(out.rows, out.cols), pad_rows, in, out);
  return out;
}

}  // namespace

void CudaDevice::matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  if (in.rows > kFewRows) return multiply_by_tiles(in, weights, out, write);
  if (in.rows > 0) multiply_few_rows(in, weights, out, write);
}

void CudaDevice::multiply_few_rows(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  if (reinterpret_cast<std::uintptr_t>(in.data) % sizeof(float4) != 0 || in.stride % 4 != 0 ||
      in.cols % 4 != 0)
    in = padded_copy(compute_, in, scratch(in.rows * padded(in.cols) * 4));
  (in.rows == 1 ? launch_rows<1> : launch_rows<kFewRows>)(compute_, in, weights, out, write);
}

void CudaDevice::multiply_by_tiles(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  const auto room = scratch_as<ProductScratch>(in.rows, weights.inputs, weights.outputs);
  const std::int64_t inputs = padded(weights.inputs);
  const DType type = weights.type == DType::kF32 ? DType::kF32 : DType::kF16;
  if (type == DType::kF32) {
    padded_copy(compute_, in, room.in);
  } else {
    launch<WarpResults<unsigned>>(compute_, {.x = in.rows, .threads = threads_for(in.cols)}, halve_rows, in,
                                  reinterpret_cast<__half*>(room.in), room.row_scales);
  }
  const float* row_scales = type == DType::kF32 ? nullptr : room.row_scales;

  const bool expands = weights.type != type;
  const std::int64_t expandable = ProductScratch::kExpandedBytes / (2 * inputs) / 16 * 16;
  const std::int64_t step = expands ? std::min(room.out.cols, expandable) : room.out.cols;
  for (std::int64_t first = 0; first < weights.outputs; first += step) {
    const Matrix tile = room.out.slice_cols(0, std::min(step, weights.outputs - first));
    if (expands) {
      launch(compute_, over_elements(tile.cols, inputs / 4), expand, weights, first,
             reinterpret_cast<uint2*>(room.expanded));
    }
    blas_.project(type, room.in, expands ? room.expanded : row_of(weights, first), inputs, tile);
    launch(compute_, over_elements(tile.rows, tile.cols), finish_tile, tile, row_scales, weights, first, out,
           write);
  }
}

}  // namespace longreach::kernels::cuda
