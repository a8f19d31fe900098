#include "kernels/cuda/device.h"
#include "kernels/cuda/head.cuh"
#include "kernels/reference/sketch.h"

// Making and scanning sketches, in the reference's format.
namespace longreach::kernels::cuda {
namespace {

using reference::kCodeCentre;
using reference::kCodeStep;

constexpr int kWordChannels = reference::kWordChannels;

// The parts of one head's sketch, within one layer of a page.
struct Sketch {
  __device__ Sketch(const std::byte* layer, std::int64_t head, int dim)
      : mean(reinterpret_cast<float*>(const_cast<std::byte*>(layer) + head * sketch_bytes(dim))),
        scales(reinterpret_cast<__half*>(mean + dim)),
        codes(reinterpret_cast<unsigned*>(scales + kPageTokens)),
        words(dim / kWordChannels) {}

  __device__ unsigned& code_word(int offset, int word) const {
    return codes[(offset / kLanes * words + word) * kLanes + offset % kLanes];
  }

  float* mean;
  __half* scales;
  unsigned* codes;
  int words;
};

// reference::scramble by one warp, on shared memory. The lanes may read and write any channel before and
// after.
__device__ __forceinline__ void scramble(float* channels, int dim) {
  const int run = dim & -dim;
  const float scale = 1 / sqrtf(static_cast<float>(run));
  for (int gap = 1; gap < run; gap *= 2) {
    __syncwarp();
    for (int i = lane(); i < dim / 2; i += kLanes) {
      const int c = 2 * i - (i & (gap - 1));
      float low = channels[c];
      float high = channels[c + gap];
      if (gap == 1) {
        low *= reference::flips_sign(c) ? -scale : scale;
        high *= reference::flips_sign(c + 1) ? -scale : scale;
      }
      channels[c] = low + high;
      channels[c + gap] = low - high;
    }
  }
  __syncwarp();
}

struct EncodeShared {
  float mean[kMaxHeadDim];
  float keys[kBlockTokens][kMaxHeadDim];
};

// The grid is [block of the page][KV head], with a warp for each token in turn. Each finds the mean by
// itself.
__global__ void __launch_bounds__(kThreads) encode(const std::byte* blocks, int dim, std::byte* sketches) {
  auto& room = shared<EncodeShared>();
  const Sketch sketch(sketches, blockIdx.y, dim);
  const auto key_at = [&](int offset, int c) {
    const auto* keys = reinterpret_cast<const __half*>(block_of(blocks, blockIdx.y, offset, dim));
    return __half2float(keys[c * kLanes + offset % kLanes]);
  };
  if (thread() < dim) {
    float mean = 0;
#pragma unroll 32
    for (int offset = 0; offset < kPageTokens; ++offset) mean += key_at(offset, thread()) / kPageTokens;
    room.mean[thread()] = mean;
    if (blockIdx.x == 0) sketch.mean[thread()] = mean;
  }
  __syncthreads();

  for (int token = warp(); token < kLanes; token += kWarps) {
    const int offset = static_cast<int>(blockIdx.x) * kLanes + token;
    float* key = room.keys[token];
    for (int c = lane(); c < dim; c += kLanes) key[c] = key_at(offset, c) - room.mean[c];
    scramble(key, dim);
    float squares = 0;
    for (int c = lane(); c < dim; c += kLanes) squares += key[c] * key[c];
    squares = over_warp(squares, Sum());
    const float step = kCodeStep * sqrtf(squares / static_cast<float>(dim));

    float agreement = 0;
    if (lane() < sketch.words) {
      unsigned word = 0;
      for (int c = 0; c < kWordChannels; ++c) {
        const float x = key[lane() * kWordChannels + c];
        const unsigned code = (x >= -step ? 1 : 0) + (x >= 0 ? 1 : 0) + (x >= step ? 1 : 0);
        word |= code << reference::code_shift(c);
        agreement += x * (static_cast<float>(code) - kCodeCentre);
      }
      sketch.code_word(offset, lane()) = word;
    }
    agreement = over_warp(agreement, Sum());
    if (lane() == 0) sketch.scales[offset] = __float2half_rn(agreement > 0 ? squares / agreement : 0);
  }
}

// The queries that share one reading of a sketch. One warp prepares each.
constexpr int kQueries = kWarps;

struct ScanShared {
  int4 rounded[kQueries][kMaxHeadDim / kWordChannels];  // The scrambled queries, in int8.
  float scrambled[kQueries][kMaxHeadDim];
  float unit[kQueries];     // What one of `rounded` is worth.
  float centre[kQueries];   // What the codes' centre adds to a dot product with `rounded`.
  float of_mean[kQueries];  // The logit of the page's mean key.
};

__device__ __forceinline__ void prepare_query(const QueryRows& queries, int row, int head, std::int64_t page,
                                              const float* mean, ScanShared& room) {
  const int dim = queries.dim;
  float* query = room.scrambled[warp()];
  float of_mean = 0;
  for (int i = lane(); i < dim / 2; i += kLanes) {
    const float2 pair = queries.pair(row, head, page, i);
    query[i] = pair.x;
    query[dim / 2 + i] = pair.y;
    of_mean += pair.x * mean[i] + pair.y * mean[dim / 2 + i];
  }
  scramble(query, dim);
  float largest = FLT_MIN * 127;
  for (int c = lane(); c < dim; c += kLanes) largest = fmaxf(largest, fabsf(query[c]));
  const float unit = over_warp(largest, Max()) / 127;
  int sum = 0;
  for (int c = lane(); c < dim; c += kLanes) {
    const int rounded = __float2int_rn(query[c] / unit);
    reinterpret_cast<std::int8_t*>(room.rounded[warp()])[c] = static_cast<std::int8_t>(rounded);
    sum += rounded;
  }
  sum = over_warp(sum, Sum());
  of_mean = over_warp(of_mean, Sum());
  if (lane() > 0) return;
  room.unit[warp()] = unit;
  room.centre[warp()] = kCodeCentre * static_cast<float>(sum);
  room.of_mean[warp()] = of_mean;
}

// The grid is [page][KV head][eight of the group's queries], with a thread for each key.
__global__ void __launch_bounds__(kThreads)
    scan(QueryRows queries, const std::byte* const* pages, std::int64_t first_page, Matrix scores) {
  auto& room = shared<ScanShared>();
  const Sketch sketch(pages[blockIdx.x], blockIdx.y, queries.dim);
  const std::int64_t page = first_page + blockIdx.x;
  const int of_group = queries.group * queries.count;
  const int done = static_cast<int>(blockIdx.z) * kQueries;
  const int count = of_group - done < kQueries ? of_group - done : kQueries;
  const int first = static_cast<int>(blockIdx.y) * of_group + done;  // Among the rows of `scores`.
  if (warp() < count) {
    const int query = first + warp();
    prepare_query(queries, query % queries.count, query / queries.count, page, sketch.mean, room);
  }
  __syncthreads();

  int dots[kQueries] = {};
#pragma unroll 4
  for (int word = 0; word < sketch.words; ++word) {
    const unsigned codes = sketch.code_word(thread(), word);
    const auto quad = [codes](int k) { return static_cast<int>((codes >> 2 * k) & 0x03030303U); };
#pragma unroll
    for (int q = 0; q < kQueries; ++q) {
      if (q >= count) continue;
      const int4 x = room.rounded[q][word];
      dots[q] =
          __dp4a(quad(3), x.w, __dp4a(quad(2), x.z, __dp4a(quad(1), x.y, __dp4a(quad(0), x.x, dots[q]))));
    }
  }
  const float scale = __half2float(sketch.scales[thread()]);
#pragma unroll
  for (int q = 0; q < kQueries; ++q) {
    if (q >= count) continue;
    const float best = over_warp((static_cast<float>(dots[q]) - room.centre[q]) * scale, Max());
    if (lane() == 0)
      scores.row(first + q)[page * kPageBlocks + warp()] = room.of_mean[q] + best * room.unit[q];
  }
}

}  // namespace

void CudaDevice::sketch(const std::byte* blocks, const HeadShape& heads, std::byte* sketches) {
  launch<EncodeShared>(compute_, {kPageBlocks, heads.kv_heads}, encode, blocks, static_cast<int>(heads.dim),
                       sketches);
}

void CudaDevice::score_blocks(const Queries& queries, const SketchRun& sketches, Matrix scores) {
  const std::span<const std::byte*> list = compute_.list<const std::byte*>(std::ssize(sketches.pages));
  std::ranges::copy(sketches.pages, list.begin());
  const Grid grid{std::ssize(list), queries.heads.kv_heads,
                  ceil_div(queries.heads.group() * queries.rows.rows, kQueries)};
  launch<ScanShared>(compute_, grid, scan, QueryRows(queries), list.data(), sketches.first_page, scores);
}

}  // namespace longreach::kernels::cuda
