#include "kernels/cuda/device.h"
#include "kernels/cuda/product.cuh"
#include "kernels/cuda/ptx.cuh"

// Products of up to 64 rows on the tensor cores. Weights go from memory to registers as they are stored, and
// become float16 there. A warp has 16 outputs, which are the rows of its mma, and eight of the product's rows
// are the columns. Each group of inputs has a scale of its own, so no block needs to see a whole row.
//
// The order of the inputs within an mma is free, as long as both factors agree. So thread t of a group takes
// the inputs 16t to 16t + 15 of each 64, a quad for each of four steps.
namespace longreach::kernels::cuda {
namespace {

constexpr int kChunkInputs = SplitScratch::kChunkInputs;
constexpr int kChunkGroups = kChunkInputs / kGroupInputs;
constexpr int kWarpInputs = 4 * kLanes;  // What a warp converts at a time.
constexpr int kRowParts = kChunkInputs / kWarpInputs;
static_assert(SplitScratch::kBlockOutputs == 16 * kWarps);

template <int Tiles>
struct ProductShared {
  uint4 rows[8 * Tiles][kChunkInputs / 8 + 1];  // The gap puts neighbouring rows in other banks.
  float scales[kChunkGroups][8 * Tiles];
  float squares[8 * Tiles][kRowParts];
  bool last;
};

// A thread's 16 weights of one group of one output.
template <DType Type>
class WeightPiece {
 public:
  WeightPiece() = default;

  // Zeros, past the row's end.
  __device__ WeightPiece(const Weights& weights, std::int64_t output, int group) {
    const int piece = 4 * group + lane() % 4;
    if (16 * piece >= padded_inputs(weights)) return;
    const std::byte* row = row_of(weights, output);
    if constexpr (Type == DType::kInt4) {
      const uint2 bits = reinterpret_cast<const uint2*>(row)[piece];
      words_[0] = bits.x;
      words_[1] = bits.y;
    } else {
#pragma unroll
      for (int i = 0; i < kWords / 4; ++i) {
        const uint4 bits = reinterpret_cast<const uint4*>(row)[piece * (kWords / 4) + i];
        words_[4 * i] = bits.x;
        words_[4 * i + 1] = bits.y;
        words_[4 * i + 2] = bits.z;
        words_[4 * i + 3] = bits.w;
      }
    }
    if (is_quantized(Type)) grid_ = grids_of(weights, output)[group];
  }

  __device__ float step() const { return is_quantized(Type) ? from_halves(grid_).x : 1; }

  // One quad, less its zero. A code is put into the fraction of a float16, and the subtraction is exact.
  // Codes pair as (0, 2) and (1, 3).
  __device__ uint2 quad(DType /*type*/, int i) const {
    if constexpr (Type == DType::kInt8) {
      constexpr unsigned kTops = 0x64646464U;  // With a byte below it, 1024 + that byte.
      constexpr unsigned kZeros = 0x64006400U + 0x10001U * kInt8Zero;
      return {ptx::sub_halves(__byte_perm(words_[i], kTops, 0x4240), kZeros),
              ptx::sub_halves(__byte_perm(words_[i], kTops, 0x4341), kZeros)};
    } else if constexpr (Type == DType::kInt4) {
      constexpr unsigned kTops = 0x54005400U;  // 64, whose last bit is a sixteenth, as that of a zero is.
      constexpr unsigned kCodes = 0x00F000F0U;
      const unsigned zeros = to_halves(64 + from_halves(grid_).y, 64 + from_halves(grid_).y);
      const unsigned spread = __byte_perm(words_[i / 2], 0, i % 2 == 0 ? 0x4140 : 0x4342);
      return {ptx::sub_halves((spread << 4 & kCodes) | kTops, zeros),
              ptx::sub_halves((spread & kCodes) | kTops, zeros)};
    } else {
      return {words_[2 * i], words_[2 * i + 1]};
    }
  }

 private:
  static constexpr int kWords = bits_of(Type) / 2;

  unsigned words_[kWords] = {};
  unsigned grid_ = 0;
};

// The threads of an mma have different steps, so these are applied before it.
template <>
class WeightPiece<kAnyGrouped> {
 public:
  WeightPiece() = default;
  __device__ WeightPiece(const Weights& weights, std::int64_t output, int group) {
    const int piece = 4 * group + lane() % 4;
    if (16 * piece < weights.inputs) piece_ = GroupedPiece(weights, output, piece);
  }

  __device__ float step() const { return 1; }
  __device__ __forceinline__ uint2 quad(DType type, int i) const {
    const float4 w = piece_.quad(type, lane() % 2, i);
    return {to_halves(w.x, w.z), to_halves(w.y, w.w)};
  }

 private:
  GroupedPiece piece_;
};

// Puts one chunk of the rows into shared memory: weighted, rotated, scaled and paired as the weights are.
template <DType Type, int Tiles>
__device__ __forceinline__ void convert_chunk(const Product& product, bool aligned, int chunk, bool is_first,
                                              ProductShared<Tiles>& room) {
  static_assert(kWarps % kRowParts == 0, "a warp has the same part of each of its rows");
  const int part = warp() % kRowParts;
  const int quad = part * kLanes + lane();
  const int first = chunk * kChunkInputs + 4 * quad;
  const int cols = static_cast<int>(product.in.cols);
  const bool normed = product.norm.weight != nullptr;
  const float4 weight = normed ? quad_at(product.norm.weight, first, cols, aligned) : make_float4(1, 1, 1, 1);
  const auto load = [&](int row) { return quad_at(product.in.row(row), first, cols, aligned); };
  in_batches<2>(warp() / kRowParts, static_cast<int>(product.in.rows), kWarps / kRowParts, load,
                [&](int row, float4 x) {
                  const float squares = normed ? over_warp(add_products(0, x, x), Sum()) : 0;
                  if (lane() == 0)
                    room.squares[row][part] = is_first ? squares : room.squares[row][part] + squares;
                  x = times(x, weight);
                  unsigned largest = largest_bits(x);
#pragma unroll
                  for (int gap = kGroupInputs / 8; gap > 0; gap /= 2)
                    largest = Max()(largest, __shfl_xor_sync(~0U, largest, gap));
                  const HalfScale scale(largest);
                  const float inverse = scale.inverse();
                  x = times(x, make_float4(inverse, inverse, inverse, inverse));
                  if (product.weights.rotated) x = hadamard_quads(x);
                  reinterpret_cast<uint2*>(room.rows[row])[quad] =
                      is_quantized(Type) ? uint2{to_halves(x.x, x.z), to_halves(x.y, x.w)}
                                         : uint2{to_halves(x.x, x.y), to_halves(x.z, x.w)};
                  if (4 * quad % kGroupInputs == 0) room.scales[4 * quad / kGroupInputs][row] = scale.value();
                });
}

// Columns past the last row get anything, and are dropped at the end.
template <DType Type, int Tiles>
__device__ __forceinline__ void multiply_group(const WeightPiece<Type>& low, const WeightPiece<Type>& high,
                                               DType type, int group, int rows,
                                               const ProductShared<Tiles>& room, float (&sums)[Tiles][4]) {
  unsigned a[4][4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const uint2 of_low = low.quad(type, i);
    const uint2 of_high = high.quad(type, i);
    a[i][0] = of_low.x;
    a[i][1] = of_high.x;
    a[i][2] = of_low.y;
    a[i][3] = of_high.y;
  }
#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile) {
    if (8 * tile >= rows) continue;
    float products[4] = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint4 b = room.rows[8 * tile + lane() / 4][8 * group + lane() % 4 * 2 + i];
      ptx::mma(products, a[2 * i], b.x, b.y);
      ptx::mma(products, a[2 * i + 1], b.z, b.w);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float scale = room.scales[group][8 * tile + lane() % 4 * 2 + i % 2];
      sums[tile][i] = fmaf(products[i] * (i < 2 ? low : high).step(), scale, sums[tile][i]);
    }
  }
}

// The grid is [128 outputs][part of the inputs][tile of a mixture, if any]. The last part to end adds up all
// of them, in order. Without the second bound, ptxas spills registers on some cards to make room for another
// block.
template <DType Type, int Tiles>
__global__ void __launch_bounds__(kThreads, Tiles > 1              ? 1
                                            : Type == DType::kInt4 ? 3
                                                                   : 2)
    multiply_tiles(Product product, bool gated, bool aligned, int block_chunks, SplitScratch split,
                   unsigned* counters, const ExpertTile* tiles, std::int64_t stride) {
  if (tiles != nullptr) take_tile(tiles[blockIdx.z], stride, product);
  if (product.in.rows == 0) return;
  auto& room = shared<ProductShared<Tiles>>();
  const int rows = static_cast<int>(product.in.rows);
  const int outputs = static_cast<int>(product.out.cols);
  // A thread has two outputs. If gated, they are a gate and what it multiplies.
  const int low = (static_cast<int>(blockIdx.x) * kWarps + warp()) * (gated ? 8 : 16) + lane() / 4;
  const int low_row = low < outputs ? low : 0;
  const int high_row = gated ? outputs + low_row : low + 8 < outputs ? low + 8 : 0;

  float sums[Tiles][4] = {};
  const int groups = static_cast<int>(group_count(product.weights));
  const int first_chunk = static_cast<int>(blockIdx.y) * block_chunks;
  for (int chunk = first_chunk; chunk < first_chunk + block_chunks && chunk * kChunkGroups < groups;
       ++chunk) {
    WeightPiece<Type> pieces[kChunkGroups][2];
#pragma unroll
    for (int group = 0; group < kChunkGroups; ++group) {
      pieces[group][0] = WeightPiece<Type>(product.weights, low_row, chunk * kChunkGroups + group);
      pieces[group][1] = WeightPiece<Type>(product.weights, high_row, chunk * kChunkGroups + group);
    }
    if (chunk > first_chunk) __syncthreads();
    convert_chunk<Type>(product, aligned, chunk, chunk == first_chunk, room);
    __syncthreads();
#pragma unroll
    for (int group = 0; group < kChunkGroups; ++group) {
      if (chunk * kChunkGroups + group < groups)
        multiply_group(pieces[group][0], pieces[group][1], product.weights.type, group, rows, room, sums);
    }
  }

  const int parts = static_cast<int>(gridDim.y);
  const auto block_of_part = [&](int part) { return static_cast<int>(blockIdx.x) * parts + part; };
  const auto partial = [&](int part, int tile) -> float4& {
    return reinterpret_cast<float4*>(
        split.sums)[(block_of_part(part) * ((rows + 7) / 8) + tile) * kThreads + thread()];
  };
  const auto own_squares = [&](int row) { return room.squares[row][0] + room.squares[row][1]; };
  static_assert(kRowParts == 2);
  if (parts > 1) {
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
      if (8 * tile < rows)
        partial(blockIdx.y, tile) = make_float4(sums[tile][0], sums[tile][1], sums[tile][2], sums[tile][3]);
    }
    if (thread() < rows)
      split.squares[block_of_part(blockIdx.y) * kMmaRows + thread()] = own_squares(thread());
    if (!is_last_block(counters + blockIdx.x, parts, room.last)) return;
  }

#pragma unroll
  for (int tile = 0; tile < Tiles; ++tile) {
    const int row = 8 * tile + lane() % 4 * 2;
    if (row >= rows) continue;
    const int next_row = row + 1 < rows ? row + 1 : row;
    float4 sum = make_float4(sums[tile][0], sums[tile][1], sums[tile][2], sums[tile][3]);
    float2 squares = make_float2(own_squares(row), own_squares(next_row));
    if (parts > 1) {
      sum = make_float4(0, 0, 0, 0);
      squares = make_float2(0, 0);
#pragma unroll 4
      for (int part = 0; part < parts; ++part) {
        const float4 more = partial(part, tile);
        const float* more_squares = split.squares + block_of_part(part) * kMmaRows;
        sum = make_float4(sum.x + more.x, sum.y + more.y, sum.z + more.z, sum.w + more.w);
        squares = make_float2(squares.x + more_squares[row], squares.y + more_squares[next_row]);
      }
    }
    const auto finish = [&](int r, float factor, float of_low, float of_high) {
      if (r >= rows || low >= outputs) return;
      if (gated)
        return write_result(
            product, r, low,
            gated_value(product.gate, product.bias, low, outputs, of_low * factor, of_high * factor));
      write_result(product, r, low, biased(product.bias, low, of_low * factor));
      if (low + 8 < outputs)
        write_result(product, r, low + 8, biased(product.bias, low + 8, of_high * factor));
    };
    finish(row, norm_factor(product, squares.x), sum.x, sum.z);
    finish(row + 1, norm_factor(product, squares.y), sum.y, sum.w);
  }
}

template <class... Arguments>
void launch_tiles(const Queue& queue, const Grid& grid, std::int64_t most_rows, const Product& product,
                  const Arguments&... arguments) {
  const auto launch_for = [&]<int Tiles>() {
    const DType type = product.weights.type;
    const auto kernel = type == DType::kInt8   ? multiply_tiles<DType::kInt8, Tiles>
                        : type == DType::kInt4 ? multiply_tiles<DType::kInt4, Tiles>
                        : is_grouped(type)     ? multiply_tiles<kAnyGrouped, Tiles>
                                               : multiply_tiles<DType::kF16, Tiles>;
    launch<ProductShared<Tiles>>(queue, grid, kernel, product, arguments...);
  };
  most_rows <= 8 ? launch_for.template operator()<1>() : launch_for.template operator()<kMmaRows / 8>();
}

}  // namespace

bool CudaDevice::suits_mma(const Product& product) const {
  const DType type = product.weights.type;
  return has_mma() && product.in.rows <= kMmaRows &&
         (is_quantized(type) || (type == DType::kF16 && product.in.rows > kFewRows));
}

// The split follows from the weights alone, so a row gets the same bits in any batch.
void CudaDevice::multiply_on_mma(const Product& product, bool gated) {
  const std::int64_t tiles = ceil_div(product.weights.outputs, SplitScratch::kBlockOutputs);
  const std::int64_t chunks = ceil_div(product.weights.inputs, kChunkInputs);
  const std::int64_t block_chunks =
      std::max<std::int64_t>(2, ceil_div(chunks, ceil_div(settings_.product_blocks, tiles)));
  const Grid grid{tiles, ceil_div(chunks, block_chunks)};
  const auto split = scratch_as<SplitScratch>(grid.y > 1 ? grid.x * grid.y : 0, product.in.rows);
  launch_tiles(compute_, grid, product.in.rows, product, gated, has_aligned_inputs(product),
               static_cast<int>(block_chunks), split, counters_.as<unsigned>(), nullptr, 0);
}

// The tiles fill the card, so the inputs are not split.
void CudaDevice::multiply_experts_on_mma(const Product& product, bool gated, std::int64_t stride,
                                         std::span<const ExpertTile> tiles, std::int64_t most_rows) {
  const Grid grid{ceil_div(product.weights.outputs, SplitScratch::kBlockOutputs), 1, std::ssize(tiles)};
  Arena none;
  launch_tiles(compute_, grid, most_rows, product, gated, has_aligned_inputs(product),
               static_cast<int>(ceil_div(product.weights.inputs, kChunkInputs)), SplitScratch(0, 0, none),
               nullptr, tiles.data(), stride);
}

}  // namespace longreach::kernels::cuda
