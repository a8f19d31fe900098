#include "kernels/cuda/device.h"
#include "kernels/cuda/sketch.cuh"

// Making and scanning sketches.
namespace longreach::kernels::cuda {
namespace {

struct EncodeShared {
  float mean[kMaxHeadDim];
  float keys[kWarps][kMaxHeadDim];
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
  for (int c = thread(); c < dim; c += kThreads) {
    float mean = 0;
#pragma unroll 32
    for (int offset = 0; offset < kPageTokens; ++offset) mean += key_at(offset, c) / kPageTokens;
    room.mean[c] = mean;
    if (blockIdx.x == 0) sketch.mean[c] = mean;
  }
  __syncthreads();

  for (int token = warp(); token < kLanes; token += kWarps) {
    const int offset = static_cast<int>(blockIdx.x) * kLanes + token;
    float* key = room.keys[warp()];
    if (token >= kWarps) __syncwarp();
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

// The grid is [page][KV head][eight of the group's queries]. A page's sketches are listed, or else in its
// table.
__global__ void __launch_bounds__(kThreads)
    scan(QueryRows queries, const std::byte* const* listed, const BlockTable* tables, std::int64_t item,
         std::int64_t first_page, Matrix scores) {
  const std::int64_t page = first_page + blockIdx.x;
  scan_page(queries, listed != nullptr ? listed[blockIdx.x] : tables[page][item], page,
            static_cast<int>(blockIdx.y), static_cast<int>(blockIdx.z), scores, shared<ScanShared>());
}

Grid scan_grid(const Queries& queries, std::int64_t pages) {
  return {pages, queries.heads.kv_heads, ceil_div(queries.heads.group() * queries.rows.rows, kScanQueries)};
}

}  // namespace

void CudaDevice::sketch(const std::byte* blocks, const HeadShape& heads, std::byte* sketches) {
  launch<EncodeShared>(compute_, {kPageBlocks, heads.kv_heads}, encode, blocks, static_cast<int>(heads.dim),
                       sketches);
}

void CudaDevice::score_blocks(const Queries& queries, const SketchRun& sketches, Matrix scores) {
  const std::span<const std::byte*> list = compute_.list<const std::byte*>(std::ssize(sketches.pages));
  std::ranges::copy(sketches.pages, list.begin());
  launch<ScanShared>(compute_, scan_grid(queries, std::ssize(list)), scan, QueryRows(queries), list.data(),
                     nullptr, 0, sketches.first_page, scores);
}

void CudaDevice::score_blocks(const Queries& queries, const PagedChunk& chunk, const PagedLayer& layer,
                              Matrix scores) {
  launch<ScanShared>(compute_, scan_grid(queries, chunk.far_pages()), scan, QueryRows(queries), nullptr,
                     chunk.pages, layer.first_item, chunk.first_far_page(), scores);
}

}  // namespace longreach::kernels::cuda
