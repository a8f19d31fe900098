#include "kernels/reference/sketch.h"

#include <cmath>
#include <limits>

#include "kernels/cpu/device.h"
#include "kernels/reference/head.h"

LONGREACH_BEGIN_ISA
namespace {

using reference::kCodeCentre;
using reference::kWordChannels;
using reference::SketchView;

// Pages that one task scans: about 150 KiB at 64 channels, which stays in the cache for all of its queries.
constexpr std::int64_t kTaskPages = 32;

// Encodes kLanes keys, from token `offset` of the page on.
void encode_keys(MatrixView<const Half> block, std::int64_t offset, const SketchView& sketch) {
  const std::int64_t dim = block.rows;
  const std::int64_t token = offset % kBlockTokens;
  Floats keys[kMaxHeadDim];
  Floats squares{};
  for (std::int64_t c = 0; c < dim; ++c) {
    keys[c] = load_halves(block.row(c) + token) - sketch.mean()[c];
    squares = fma(keys[c], keys[c], squares);
  }
  reference::scramble(keys, dim);
  const Floats step = reference::kCodeStep * sqrt(squares / static_cast<float>(dim));
  Floats agreement{};
  for (std::int64_t first = 0; first < dim; first += kWordChannels) {
    Ints words{};
    LONGREACH_UNROLLED_FOR(int c = 0; c < kWordChannels; ++c) {
      const Floats x = keys[first + c];
      const Ints code = -((x >= -step) + (x >= 0.0F) + (x >= step));  // A true comparison is -1.
      words |= code << reference::code_shift(c);
      agreement = fma(x, to_floats(code) - kCodeCentre, agreement);
    }
    store(sketch.codes(offset / kBlockTokens).row(first / kWordChannels) + token, words);
  }
  store_halves(sketch.scales() + offset, agreement > 0.0F ? squares / agreement : Floats{});
}

// Up to kLanes queries of one KV head, one in each lane, as they meet one page.
class QueryLanes {
 public:
  // `first` is a row of the scores.
  QueryLanes(const Queries& queries, std::int64_t first, std::int64_t count)
      : queries_(queries), dim_(queries.heads.dim) {
    std::fill_n(turned_, dim_, Floats{});
    for (std::int64_t lane = 0; lane < count; ++lane) {
      const std::int64_t row = (first + lane) % queries.rows.rows;
      reference::HeadVector query;
      reference::rotate(queries.rows.row(row) + (first + lane) / queries.rows.rows * dim_,
                        queries.rope.by_token.row(queries.distance(row, 0) % kPageTokens), dim_,
                        query.data());
      for (std::int64_t c = 0; c < dim_; ++c) turned_[c][lane] = query[c];
    }
  }

  // The rest of reference::place_query, which is the same for all the lanes.
  void place(std::int64_t page) {
    const float* angles = queries_.rope.by_page.row(queries_.distance(0, page) / kPageTokens);
    const float scale = 1 / std::sqrt(static_cast<float>(dim_));
    for (std::int64_t c = 0, half = dim_ / 2; c < half; ++c) {
      placed_[c] = (turned_[c] * angles[c] - turned_[half + c] * angles[half + c]) * scale;
      placed_[half + c] = (turned_[half + c] * angles[c] + turned_[c] * angles[half + c]) * scale;
    }
    quantize();
  }

  // Writes the scores of the page's blocks, a row for each query.
  template <int Rows>
  void scan(const SketchView& sketch, const SketchView& next, Matrix scores) const {
    Floats shared[4] = {};
    for (std::int64_t c = 0; c < dim_; c += 4) {
      LONGREACH_UNROLLED_FOR(int i = 0; i < 4; ++i)
        shared[i] = fma(placed_[c + i], splat(sketch.mean()[c + i]), shared[i]);
    }
    const Floats base = (shared[0] + shared[1]) + (shared[2] + shared[3]);
    const std::int64_t block_share = sketch_bytes(dim_) / kPageBlocks;
    for (std::int64_t block = 0; block < kPageBlocks; ++block) {
      for (std::int64_t at = 0; at < block_share; at += 64) {
        __builtin_prefetch(reinterpret_cast<const std::byte*>(next.mean()) + block * block_share + at, 0, 2);
      }
      Floats best[Rows];
      score_tokens<0>(sketch, block, best);
      const Floats own = base + load(scale_) * max_of_each(best);
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) scores.row(r)[block] = own[r];
    }
  }

 private:
  void quantize() {
    Floats scrambled[kMaxHeadDim];
    std::copy_n(placed_, dim_, scrambled);
    reference::scramble(scrambled, dim_);
    Floats peak = splat(1e-30F);
    for (std::int64_t c = 0; c < dim_; ++c) peak = max(peak, abs(scrambled[c]));
    // Half of the channels, each times a code of up to 3, must sum within 16 bits for dot_bytes.
    const auto range = static_cast<float>(std::min<std::int64_t>(127, 32767 / (3 * dim_ / 2)));
    const Floats inverse = range / peak;
    Ints total{};
    for (std::int64_t c = 0; c < dim_; c += 4) {
      Ints bytes{};
      LONGREACH_UNROLLED_FOR(int i = 0; i < 4; ++i) {
        const Ints level = round_to_ints(scrambled[c + i] * inverse);
        bytes |= (level & 0xFF) << (8 * i);
        total += level;
      }
      store(bytes_[c / 4], bytes);
    }
    store(scale_, peak / range);
    store(centre_, to_floats(total) * kCodeCentre);
  }

  // For each query from `First` on, a vector whose greatest lane is the estimate for the block's best token.
  template <int First, int Rows>
  [[gnu::always_inline]] void score_tokens(const SketchView& sketch, std::int64_t block,
                                           Floats (&best)[Rows]) const {
    // Half of the registers hold sums.
    constexpr int kCount = std::min(Rows - First, kLanes / kTileVectors);
    const MatrixView<const std::uint32_t> codes = sketch.codes(block);
    LONGREACH_UNROLLED_FOR(int r = First; r < First + kCount; ++r)
      best[r] = splat(std::numeric_limits<float>::lowest());
    for (std::int64_t token = 0; token < kBlockTokens; token += kPanelWidth) {
      Ints sums[kCount][kTileVectors] = {};
      add_products(codes.slice_cols(token, kPanelWidth), First, sums);
      LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) {
        const Floats scales = load_halves(sketch.scales() + block * kBlockTokens + token + v * kLanes);
        LONGREACH_UNROLLED_FOR(int r = First; r < First + kCount; ++r)
          best[r] = max(best[r], (to_floats(byte_total(sums[r - First][v])) - splat(centre_[r])) * scales);
      }
    }
    if constexpr (First + kCount < Rows) score_tokens<First + kCount>(sketch, block, best);
  }

  template <int Rows>
  [[gnu::always_inline]] void add_products(MatrixView<const std::uint32_t> codes, int first,
                                           Ints (&sums)[Rows][kTileVectors]) const {
    for (std::int64_t word = 0; word < codes.rows; ++word) {
      LONGREACH_UNROLLED_FOR(int quad = 0; quad < 4; ++quad) {
        Ints fours[kTileVectors];
        LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v)
          fours[v] = (load<Ints>(codes.row(word) + v * kLanes) >> (2 * quad)) & 0x03030303;
        LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
          const Ints x = splat_word(&bytes_[word * 4 + quad][first + r]);
          LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v)
            sums[r][v] = dot_bytes(sums[r][v], fours[v], x);
        }
      }
    }
  }

  Floats turned_[kMaxHeadDim];  // Rotated by their offset in their page.
  Floats placed_[kMaxHeadDim];
  std::int32_t bytes_[kMaxHeadDim / 4][kLanes];  // Four scrambled channels in int8.
  float scale_[kLanes];
  float centre_[kLanes];
  const Queries& queries_;
  std::int64_t dim_;
};

}  // namespace

void CpuDevice::sketch(const std::byte* blocks, const HeadShape& heads, std::byte* sketches) {
  const std::int64_t dim = heads.dim;
  pool_.for_each(heads.kv_heads, [&](std::int64_t head, int /*thread*/) {
    const SketchView sketch(sketches, head, dim);
    const auto keys_at = [&](std::int64_t offset) {
      return reference::block_keys(block_of(blocks, head, offset, dim), dim);
    };
    for (std::int64_t c = 0; c < dim; ++c) {
      Floats sums{};
      for (std::int64_t offset = 0; offset < kPageTokens; offset += kLanes)
        sums += load_halves(keys_at(offset).row(c) + offset % kBlockTokens);
      sketch.mean()[c] = sum_of(sums) / kPageTokens;
    }
    for (std::int64_t offset = 0; offset < kPageTokens; offset += kLanes)
      encode_keys(keys_at(offset), offset, sketch);
  });
}

void CpuDevice::score_blocks(const Queries& queries, const SketchRun& sketches, Matrix scores) {
  const HeadShape& heads = queries.heads;
  const std::int64_t head_rows = queries.rows.rows * heads.group();
  const std::int64_t pages = std::ssize(sketches.pages);
  // Unless they are folded, queries are placed anew for each page, and long tasks save nothing.
  const std::int64_t task_pages = queries.fold ? kTaskPages : kTaskPages / 4;
  pool_.for_each(ceil_div(pages, task_pages) * heads.kv_heads, [&](std::int64_t task, int /*thread*/) {
    const std::int64_t kv_head = task % heads.kv_heads;
    const std::int64_t begin = task / heads.kv_heads * task_pages;
    const std::int64_t end = std::min(begin + task_pages, pages);
    for (std::int64_t row = 0; row < head_rows; row += kLanes) {
      const std::int64_t first = kv_head * head_rows + row;
      const std::int64_t count = std::min<std::int64_t>(kLanes, head_rows - row);
      QueryLanes lanes(queries, first, count);
      for (std::int64_t i = begin; i < end; ++i) {
        const std::int64_t page = sketches.first_page + i;
        if (i == begin || !queries.fold) lanes.place(page);
        with_rows<kLanes>(count, [&](auto rows) {
          lanes.scan<rows>({sketches.pages[i], kv_head, heads.dim},
                           {sketches.pages[std::min(i + 1, end - 1)], kv_head, heads.dim},
                           scores.slice_rows(first, count).slice_cols(page * kPageBlocks, kPageBlocks));
        });
      }
    }
  });
}

LONGREACH_END_ISA
