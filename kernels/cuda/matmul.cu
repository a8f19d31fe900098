#include "kernels/cuda/device.h"
#include "kernels/cuda/elements.cuh"

namespace longreach::kernels::cuda {
namespace {

// A thread for each quad of `out`.
__global__ void __launch_bounds__(kThreads) pad_rows(ConstMatrix in, bool rotated, Matrix out) {
  const int first = 4 * grid_col();
  const auto at = [&](int col) { return col < in.cols ? in.row(grid_row())[col] : 0; };
  float4 quad = make_float4(at(first), at(first + 1), at(first + 2), at(first + 3));
  if (rotated) quad = hadamard_quads(quad);
  if (first < out.cols) reinterpret_cast<float4*>(out.row(grid_row()))[grid_col()] = quad;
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

// Rows and outputs past the last repeat it, and are dropped at the end.
__device__ __forceinline__ std::int64_t block_output(const Weights& weights, int o) {
  const std::int64_t output = grid_row() * kBlockOutputs + o;
  return output < weights.outputs ? output : weights.outputs - 1;
}

__device__ __forceinline__ float add_products(float sum, float4 w, float4 x) {
  return fmaf(w.w, x.w, fmaf(w.z, x.z, fmaf(w.y, x.y, fmaf(w.x, x.x, sum))));
}

// Adds up the sums of the block's threads.
template <int Rows>
__device__ __forceinline__ void finish_rows(const float (&sums)[Rows][kBlockOutputs], Matrix out,
                                            Write write) {
  auto& warps = shared<WarpSums<Rows>>();
#pragma unroll
  for (int i = 0; i < Rows * kBlockOutputs; ++i) {
    const float sum = over_warp(sums[i / kBlockOutputs][i % kBlockOutputs], Sum());
    if (lane() == 0) warps.of[warp()][i / kBlockOutputs][i % kBlockOutputs] = sum;
  }
  __syncthreads();
  const int r = thread() / kBlockOutputs;
  const int o = thread() % kBlockOutputs;
  const std::int64_t output = grid_row() * kBlockOutputs + o;
  if (r >= out.rows || output >= out.cols) return;
  float sum = 0;
  for (int w = 0; w < threads() / kLanes; ++w) sum += warps.of[w][r][o];
  float& result = out.row(r)[output];
  result = (write == Write::kAdd ? result : 0) + sum;
}

// `in` must be aligned, and hold whole quads.
template <DType Type, int Rows>
__global__ void __launch_bounds__(kBlockWarps* kLanes)
    multiply_rows(ConstMatrix in, Weights weights, Matrix out, Write write) {
  const std::byte* from[kBlockOutputs];
#pragma unroll
  for (int o = 0; o < kBlockOutputs; ++o) from[o] = row_of(weights, block_output(weights, o));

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
      for (int r = 0; r < Rows; ++r) sums[r][o] = add_products(sums[r][o], w, quads.rows[r]);
    }
  };
  // As many as the registers hold.
  in_batches<Rows == 1 && Type != DType::kF32 ? 4 : 1>(thread(), static_cast<int>(in.cols / 4), threads(),
                                                       load, use);

  finish_rows(sums, out, write);
}

// The same for quantised weights, where a thread takes 16 inputs at a time. `in` must hold whole groups.
template <DType Type, int Rows>
__global__ void __launch_bounds__(kBlockWarps* kLanes)
    multiply_coded_rows(ConstMatrix in, Weights weights, Matrix out, Write write) {
  float sums[Rows][kBlockOutputs] = {};
  for (int piece = thread(); piece < in.cols / 16; piece += threads()) {
    unsigned codes[kBlockOutputs][4];
    float2 grids[kBlockOutputs];
#pragma unroll
    for (int o = 0; o < kBlockOutputs; ++o) {
      const std::int64_t output = block_output(weights, o);
      grids[o] = from_halves(grids_of(weights, output)[piece / (kGroupInputs / 16)]);
      uint4 quads;
      if constexpr (Type == DType::kInt8) {
        quads = reinterpret_cast<const uint4*>(row_of(weights, output))[piece];
      } else {
        const uint2 bits = reinterpret_cast<const uint2*>(row_of(weights, output))[piece];
        quads = {bits.x, bits.x >> 16, bits.y, bits.y >> 16};
      }
      codes[o][0] = quads.x;
      codes[o][1] = quads.y;
      codes[o][2] = quads.z;
      codes[o][3] = quads.w;
    }
    float steps[Rows][kBlockOutputs] = {};
#pragma unroll
    for (int quad = 0; quad < 4; ++quad) {
#pragma unroll
      for (int r = 0; r < Rows; ++r) {
        const float4 x = reinterpret_cast<const float4*>(in.row(r < in.rows ? r : 0))[4 * piece + quad];
#pragma unroll
        for (int o = 0; o < kBlockOutputs; ++o)
          steps[r][o] = add_products(steps[r][o], from_codes(Type, codes[o][quad], grids[o].y), x);
      }
    }
#pragma unroll
    for (int i = 0; i < Rows * kBlockOutputs; ++i) {
      float& sum = sums[i / kBlockOutputs][i % kBlockOutputs];
      sum = fmaf(steps[i / kBlockOutputs][i % kBlockOutputs], grids[i % kBlockOutputs].x, sum);
    }
  }
  finish_rows(sums, out, write);
}

template <int Rows>
void launch_rows(const Queue& queue, ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  const auto kernel = weights.type == DType::kF16    ? multiply_rows<DType::kF16, Rows>
                      : weights.type == DType::kInt8 ? multiply_coded_rows<DType::kInt8, Rows>
                      : weights.type == DType::kInt4 ? multiply_coded_rows<DType::kInt4, Rows>
                      : weights.type == DType::kBF16 ? multiply_rows<DType::kBF16, Rows>
                                                     : multiply_rows<DType::kF32, Rows>;
  const Grid grid{.x = ceil_div(weights.outputs, kBlockOutputs),
                  .threads = std::min(kBlockWarps * kLanes,
                                      threads_for(in.cols / (is_quantized(weights.type) ? 16 : 4)))};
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

// A thread for each quad.
__global__ void __launch_bounds__(kThreads) expand(Weights weights, std::int64_t first, uint2* out) {
  const std::int64_t quads = padded_inputs(weights) / 4;
  if (grid_col() >= quads) return;
  const float4 w = weight_quad(weights, first + grid_row(), grid_col());
  out[grid_row() * quads + grid_col()] = uint2{to_halves(w.x, w.y), to_halves(w.z, w.w)};
}

__global__ void __launch_bounds__(kThreads)
    finish_tile(ConstMatrix tile, const float* row_scales, Matrix out, Write write) {
  if (grid_col() >= tile.cols) return;
  const float scale = row_scales != nullptr ? row_scales[grid_row()] : 1;
  float& result = out.row(grid_row())[grid_col()];
  result = (write == Write::kAdd ? result : 0) + tile.row(grid_row())[grid_col()] * scale;
}

// The rows, padded and rotated as the weights are.
Matrix padded_copy(const Queue& queue, ConstMatrix in, const Weights& weights, float* room) {
  const Matrix out{room, in.rows, padded_inputs(weights)};
  launch(queue, over_elements(out.rows, out.cols / 4), pad_rows, in, weights.rotated, out);
  return out;
}

}  // namespace

void CudaDevice::matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  if (in.rows > kFewRows) return multiply_by_tiles(in, weights, out, write);
  if (in.rows > 0) multiply_few_rows(in, weights, out, write);
}

void CudaDevice::multiply_few_rows(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  if (reinterpret_cast<std::uintptr_t>(in.data) % sizeof(float4) != 0 || in.stride % 4 != 0 ||
      in.cols % 4 != 0 || is_quantized(weights.type))
    in = padded_copy(compute_, in, weights,
                     reinterpret_cast<float*>(scratch(in.rows * padded_inputs(weights) * 4)));
  (in.rows == 1 ? launch_rows<1> : launch_rows<kFewRows>)(compute_, in, weights, out, write);
}

void CudaDevice::multiply_by_tiles(ConstMatrix in, const Weights& weights, Matrix out, Write write) {
  const auto room = scratch_as<ProductScratch>(in.rows, weights.inputs, weights.outputs);
  const std::int64_t inputs = padded_inputs(weights);
  const DType type = weights.type == DType::kF32 ? DType::kF32 : DType::kF16;
  if (type == DType::kF32 || is_quantized(weights.type)) in = padded_copy(compute_, in, weights, room.in);
  if (type == DType::kF16) {
    launch<WarpResults<unsigned>>(compute_, {.x = in.rows, .threads = threads_for(in.cols)}, halve_rows, in,
                                  reinterpret_cast<__half*>(room.halves), room.row_scales);
  }
  const auto* rows = type == DType::kF32 ? reinterpret_cast<const std::byte*>(room.in)
                                         : reinterpret_cast<const std::byte*>(room.halves);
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
    blas_.project(type, rows, expands ? room.expanded : row_of(weights, first), inputs, tile);
    launch(compute_, over_elements(tile.rows, tile.cols), finish_tile, tile, row_scales,
           out.slice_cols(first, tile.cols), write);
  }
}

}  // namespace longreach::kernels::cuda
