#include "kernels/cuda/device.h"
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/gather.cuh"
#include "kernels/cuda/ptx.cuh"

// Attention of many rows on the tensor cores, as in FlashAttention-2. A warp keeps 16 queries and their sums
// in registers, and takes two gathered blocks a step, so no logit reaches memory. The sums go on from the
// state, so a list may be cut into calls after any even entry, and not one bit changes.
namespace longreach::kernels::cuda {
namespace {

constexpr int kStepBlocks = 2;
constexpr int kStepTokens = kStepBlocks * kBlockTokens;
constexpr int kLineHalves = 8;  // In 16 bytes.
constexpr unsigned kTwoOnes = 0x3C003C00U;

// The gap after each row puts the eight rows of a matrix in different banks.
template <int Rows, int Cols>
struct SharedTile {
  __device__ void start_loading(const Half* from, int stride) {
    for (int i = thread(); i < Rows * (Cols / kLineHalves); i += threads()) {
      const int row = i / (Cols / kLineHalves);
      const int line = i % (Cols / kLineHalves);
      ptx::cp_async(&lines[row][line], from + row * stride + line * kLineHalves);
    }
  }

  // sums[16][Cols] += a[16][16] * the tile's rows from 16 * k on
  __device__ void multiply(const unsigned (&a)[4], int k, float (&sums)[Cols / 8][4]) const {
#pragma unroll
    for (int n = 0; n < Cols / 8; n += 2) {
      unsigned b[4];
      ptx::ldmatrix_trans(b, &lines[16 * k + lane() % 16][n + lane() / 16]);
      ptx::mma(sums[n], a, b[0], b[1]);
      ptx::mma(sums[n + 1], a, b[2], b[3]);
    }
  }

  uint4 lines[Rows][Cols / kLineHalves + 1];
};

// One is loaded while the other is multiplied.
template <int Dim>
struct FusedShared {
  SharedTile<Dim, kStepTokens> keys;
  SharedTile<kStepTokens, Dim> values;
};

// One of a thread's two queries, of which it has every fourth pair of channels.
struct OwnQuery {
  // Those past the last repeat it, and are dropped at the end.
  __device__ OwnQuery(const QueryRows& queries, int which) {
    const int count = queries.count * queries.group;
    const int query =
        (static_cast<int>(blockIdx.x) * (threads() / kLanes) + warp()) * 16 + 8 * which + lane() / 4;
    is_real = query < count;
    index = is_real ? query : count - 1;
    row = index / queries.group;
    head = static_cast<int>(blockIdx.y) * queries.group + index % queries.group;
  }

  int index;
  int row;
  int head;
  bool is_real;
};

// Makes a step's logits the weights of its values, and returns by how much the earlier sums decay.
__device__ __forceinline__ float weigh_step(const QueryRows& queries, std::int64_t position, int which,
                                            const std::int64_t* starts, const float* boosts,
                                            float (&logits)[kStepTokens / 8][4], float& peak) {
  const float earlier = peak;
  const auto logit = [&](int block, int i) -> float& { return logits[4 * block + i / 2][2 * which + i % 2]; };
#pragma unroll
  for (int block = 0; block < kStepBlocks; ++block) {
    const std::int64_t distance = position - starts[block];
    if (!queries.sees(distance) || !queries.sees(distance - (kBlockTokens - 1))) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (!queries.sees(distance - (i / 2 * 8 + lane() % 4 * 2 + i % 2))) logit(block, i) = -INFINITY;
      }
    }
    float best = -INFINITY;
#pragma unroll
    for (int i = 0; i < 8; ++i) best = fmaxf(best, logit(block, i));
    peak = fmaxf(peak, best + boosts[block]);
  }
  peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, 1));
  peak = fmaxf(peak, __shfl_xor_sync(~0U, peak, 2));
#pragma unroll
  for (int block = 0; block < kStepBlocks; ++block) {
    const float shift = boosts[block] - peak;
#pragma unroll
    for (int i = 0; i < 8; ++i) logit(block, i) = __expf(logit(block, i) + shift);
  }
  return __expf(earlier - peak);
}

// The grid is [16 queries for each warp][KV head].
template <int Dim>
__global__ void __launch_bounds__(kThreads)
    attend_span(QueryRows queries, int entries, GatherScratch room, PartialAttention state) {
  auto& tiles = shared<FusedShared<Dim>>();
  const int tokens = entries * kBlockTokens;
  const Half* keys = room.keys + std::int64_t{blockIdx.y} * tokens * Dim;
  const Half* values = room.values + std::int64_t{blockIdx.y} * tokens * Dim;
  tiles.keys.start_loading(keys, tokens);

  unsigned placed[Dim / 16][4];
  float sums[Dim / 8][4];
  float totals[4];  // Each query's, twice, as an mma gives them.
  float peaks[2];
  std::int64_t positions[2];
#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const OwnQuery own(queries, which);
    const auto* words = reinterpret_cast<const unsigned*>(room.queries) +
                        (std::int64_t{blockIdx.y} * queries.count * queries.group + own.index) * (Dim / 2);
    const float* earlier = state.values.row(own.row) + own.head * queries.dim + lane() % 4 * 2;
#pragma unroll
    for (int n = 0; n < Dim / 8; ++n) {
      placed[n / 2][n % 2 * 2 + which] = words[4 * n + lane() % 4];
      sums[n][2 * which] = 8 * n < queries.dim ? earlier[8 * n] : 0;
      sums[n][2 * which + 1] = 8 * n < queries.dim ? earlier[8 * n + 1] : 0;
    }
    totals[2 * which] = totals[2 * which + 1] = state.total.row(own.row)[own.head];
    peaks[which] = state.peak.row(own.row)[own.head];
    positions[which] = queries.position(own.row);
  }

  for (int token = 0; token < tokens; token += kStepTokens) {
    ptx::cp_async_wait();
    __syncthreads();
    tiles.values.start_loading(values + token * Dim, Dim);
    float logits[kStepTokens / 8][4] = {};
#pragma unroll
    for (int k = 0; k < Dim / 16; ++k) tiles.keys.multiply(placed[k], k, logits);

    ptx::cp_async_wait();
    __syncthreads();
    if (token + kStepTokens < tokens) tiles.keys.start_loading(keys + token + kStepTokens, tokens);
    const int entry = static_cast<int>(blockIdx.y) * entries + token / kBlockTokens;
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const float decay = weigh_step(queries, positions[which], which, room.starts + entry,
                                     room.boosts + entry, logits, peaks[which]);
#pragma unroll
      for (int i = 2 * which; i < 2 * which + 2; ++i) {
        totals[i] *= decay;
#pragma unroll
        for (int n = 0; n < Dim / 8; ++n) sums[n][i] *= decay;
      }
    }
#pragma unroll
    for (int k = 0; k < kStepTokens / 16; ++k) {
      const auto pair = [&](int n, int i) {
        return to_halves(logits[2 * k + n][i], logits[2 * k + n][i + 1]);
      };
      const unsigned weights[4] = {pair(0, 0), pair(0, 2), pair(1, 0), pair(1, 2)};
      ptx::mma(totals, weights, kTwoOnes,
               kTwoOnes);  // As rounded, so that the weights that are used sum to one.
      tiles.values.multiply(weights, k, sums);
    }
  }

#pragma unroll
  for (int which = 0; which < 2; ++which) {
    const OwnQuery own(queries, which);
    if (!own.is_real) continue;
    float* out = state.values.row(own.row) + own.head * queries.dim + lane() % 4 * 2;
#pragma unroll
    for (int n = 0; n < Dim / 8; ++n) {
      if (8 * n >= queries.dim) continue;
      out[8 * n] = sums[n][2 * which];
      out[8 * n + 1] = sums[n][2 * which + 1];
    }
    if (lane() % 4 > 0) continue;
    state.peak.row(own.row)[own.head] = peaks[which];
    state.total.row(own.row)[own.head] = totals[2 * which];
  }
}

template <int Dim>
void launch_span(const Queue& queue, const Grid& grid, const Queries& queries, std::int64_t entries,
                 const GatherScratch& room, const PartialAttention& state) {
  launch<FusedShared<Dim>>(queue, grid, attend_span<Dim>, QueryRows(queries), static_cast<int>(entries), room,
                           state);
}

}  // namespace

void CudaDevice::attend_fused(const Queries& queries, const BlockSource& blocks,
                              const PartialAttention& state) {
  const auto room = scratch_as<GatherScratch>(queries.rows.rows, fused_heads(queries.heads));
  const std::int64_t warps = ceil_div(queries.rows.rows * queries.heads.group(), 16);
  const int block_warps =
      static_cast<int>(std::min<std::int64_t>(settings_.attention_warps, std::max<std::int64_t>(warps, 2)));
  const Grid grid{
      .x = ceil_div(warps, block_warps), .y = queries.heads.kv_heads, .threads = block_warps * kLanes};
  const auto attend_gathered_span = room.dim == 32   ? launch_span<32>
                                    : room.dim == 64 ? launch_span<64>
                                                     : launch_span<kMostFusedDim>;
  place_queries(compute_, queries, room);
  for (std::int64_t first = 0; first < blocks.count; first += GatherScratch::kBlocks) {
    const std::int64_t count = std::min(GatherScratch::kBlocks, blocks.count - first);
    const std::int64_t entries = round_up(count, kStepBlocks);
    gather_blocks(compute_, queries, blocks.sent(compute_, first, count), entries, room);
    attend_gathered_span(compute_, grid, queries, entries, room, state);
  }
}

}  // namespace longreach::kernels::cuda
