#include "kernels/cuda/device.h"
#include "kernels/cuda/product.cuh"

// Products of a few rows, which read each weight once, in its own type, and the rows in float32.
namespace longreach::kernels::cuda {
namespace {

// A block shares each load of the rows among this many outputs, so that the cache keeps up with the memory.
constexpr int kBlockOutputs = 4;
// Its warps split the inputs, so that even the smallest matrix of a 7B model fills the largest card.
constexpr int kBlockWarps = 4;

// The same four inputs of each of a block's outputs and rows.
template <int Rows>
struct Quads {
  uint4 weights[kBlockOutputs];
  float4 rows[Rows];
  float4 norm;
};

template <int Rows>
struct WarpSums {
  float of[kBlockWarps][Rows][kBlockOutputs + 1];  // The last is of the row's squares.
};

// Rows and outputs past the last repeat it, and are dropped at the end. A gated block has two gates, and then
// their two other outputs.
__device__ __forceinline__ std::int64_t block_output(const Product& product, bool gated, int o) {
  const std::int64_t output = gated ? grid_row() * 2 + o % 2 : grid_row() * kBlockOutputs + o;
  return (output < product.out.cols ? output : product.out.cols - 1) +
         (gated && o >= 2 ? product.out.cols : 0);
}

// Adds up the sums of the block's threads.
template <int Rows, bool Normed>
__device__ __forceinline__ void finish_rows(const float (&sums)[Rows][kBlockOutputs],
                                            const float (&squares)[Rows], const Product& product,
                                            bool gated) {
  auto& warps = shared<WarpSums<Rows>>();
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
#pragma unroll
    for (int o = 0; o < kBlockOutputs + (Normed ? 1 : 0); ++o) {
      const float sum = over_warp(o < kBlockOutputs ? sums[r][o % kBlockOutputs] : squares[r], Sum());
      if (lane() == 0) warps.of[warp()][r][o] = sum;
    }
  }
  __syncthreads();
  const int results = gated ? 2 : kBlockOutputs;
  const int r = thread() / results;
  const int o = thread() % results;
  const std::int64_t output = grid_row() * results + o;
  if (r >= product.out.rows || output >= product.out.cols) return;
  const auto total = [&](int of) {
    float sum = 0;
    for (int w = 0; w < threads() / kLanes; ++w) sum += warps.of[w][r][of];
    return sum;
  };
  const float factor = Normed ? norm_factor(product, total(kBlockOutputs)) : 1;
  write_result(product, r, output,
               gated ? gated_value(product.gate, product.bias, output, product.out.cols, total(o) * factor,
                                   total(o + 2) * factor)
                     : biased(product.bias, output, total(o) * factor));
}

// The inputs must be aligned, and hold whole quads.
template <DType Type, int Rows, bool Normed>
__global__ void __launch_bounds__(kBlockWarps* kLanes) multiply_rows(Product product, bool gated) {
  const ConstMatrix& in = product.in;
  const std::byte* from[kBlockOutputs];
#pragma unroll
  for (int o = 0; o < kBlockOutputs; ++o) from[o] = row_of(product.weights, block_output(product, gated, o));

  float sums[Rows][kBlockOutputs] = {};
  float squares[Rows] = {};
  const auto load = [&](int quad) {
    Quads<Rows> quads{};
#pragma unroll
    for (int o = 0; o < kBlockOutputs; ++o) quads.weights[o] = load_quad(Type, from[o], quad);
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      quads.rows[r] = reinterpret_cast<const float4*>(in.row(r < in.rows ? r : 0))[quad];
    if (Normed) quads.norm = reinterpret_cast<const float4*>(product.norm.weight)[quad];
    return quads;
  };
  const auto use = [&](int /*quad*/, const Quads<Rows>& quads) {
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      if (Normed) squares[r] = add_products(squares[r], quads.rows[r], quads.rows[r]);
      const float4 x = Normed ? times(quads.rows[r], quads.norm) : quads.rows[r];
#pragma unroll
      for (int o = 0; o < kBlockOutputs; ++o)
        sums[r][o] = add_products(sums[r][o], from_quad(Type, quads.weights[o]), x);
    }
  };
  // As many as the registers hold.
  in_batches<Rows == 1 && Type != DType::kF32 ? 4 : 1>(thread(), static_cast<int>(in.cols / 4), threads(),
                                                       load, use);

  finish_rows<Rows, Normed>(sums, squares, product, gated);
}

// The same for quantised weights, where a thread takes 16 inputs at a time. `in` must hold whole groups.
template <DType Type, int Rows>
__global__ void __launch_bounds__(kBlockWarps* kLanes) multiply_coded_rows(Product product, bool gated) {
  const ConstMatrix& in = product.in;
  const Weights& weights = product.weights;
  float sums[Rows][kBlockOutputs] = {};
  for (int piece = thread(); piece < in.cols / 16; piece += threads()) {
    unsigned codes[kBlockOutputs][4];
    float2 grids[kBlockOutputs];
#pragma unroll
    for (int o = 0; o < kBlockOutputs; ++o) {
      const std::int64_t output = block_output(product, gated, o);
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
  const float squares[Rows] = {};
  finish_rows<Rows, false>(sums, squares, product, gated);
}

// The same for grouped weights.
template <int Rows>
__global__ void __launch_bounds__(kBlockWarps* kLanes) multiply_grouped_rows(Product product, bool gated) {
  const ConstMatrix& in = product.in;
  float sums[Rows][kBlockOutputs] = {};
  for (int piece = thread(); piece < in.cols / 16; piece += threads()) {
    GroupedPiece pieces[kBlockOutputs];
#pragma unroll
    for (int o = 0; o < kBlockOutputs; ++o)
      pieces[o] = GroupedPiece(product.weights, block_output(product, gated, o), piece);
#pragma unroll
    for (int i = 0; i < 4 * kBlockOutputs; ++i) {
      const float4 w = pieces[i % kBlockOutputs].quad(product.weights.type, piece % 2, i / kBlockOutputs);
#pragma unroll
      for (int r = 0; r < Rows; ++r) {
        const float4 x =
            reinterpret_cast<const float4*>(in.row(r < in.rows ? r : 0))[4 * piece + i / kBlockOutputs];
        sums[r][i % kBlockOutputs] = add_products(sums[r][i % kBlockOutputs], w, x);
      }
    }
  }
  const float squares[Rows] = {};
  finish_rows<Rows, false>(sums, squares, product, gated);
}

template <int Rows, bool Normed>
void launch_rows(const Queue& queue, const Product& product, bool gated) {
  const DType type = product.weights.type;
  const auto kernel = type == DType::kF16    ? multiply_rows<DType::kF16, Rows, Normed>
                      : is_grouped(type)     ? multiply_grouped_rows<Rows>
                      : type == DType::kInt8 ? multiply_coded_rows<DType::kInt8, Rows>
                      : type == DType::kInt4 ? multiply_coded_rows<DType::kInt4, Rows>
                      : type == DType::kBF16 ? multiply_rows<DType::kBF16, Rows, Normed>
                                             : multiply_rows<DType::kF32, Rows, Normed>;
  const Grid grid{.x = ceil_div(product.weights.outputs, kBlockOutputs),
                  .threads = std::min(kBlockWarps * kLanes,
                                      threads_for(product.in.cols / (is_quantized(type) ? 16 : 4)))};
  launch<WarpSums<Rows>>(queue, grid, kernel, product, gated);
}

}  // namespace

bool CudaDevice::suits_few_rows(const Product& product) {
  return product.in.rows <= kFewRows && !is_quantized(product.weights.type) && has_aligned_inputs(product);
}

void CudaDevice::multiply_few_rows(const Product& product, bool gated) {
  const bool one = product.in.rows == 1;
  if (product.norm.weight != nullptr)
    return (one ? launch_rows<1, true> : launch_rows<kFewRows, true>)(compute_, product, gated);
  (one ? launch_rows<1, false> : launch_rows<kFewRows, false>)(compute_, product, gated);
}

}  // namespace longreach::kernels::cuda
