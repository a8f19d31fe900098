#pragma once

#include <cstdint>
#include <span>

#include "kernels/attention.h"
#include "kernels/sampling.h"

// What a chunk attends to, in a form that both the host and a kernel can follow. Where a sequence is wholly
// on a device, that finds the blocks by itself, and the host neither lists them nor learns which were
// selected.
namespace longreach::kernels {

// The addresses of a page's items. Those of a layer are its sketches, and then its blocks as [KV
// head][block].
using BlockTable = const std::byte* const*;

inline constexpr std::int64_t kNoFold = -1;

// Some blocks for each KV head: consecutive ones, and then some that were picked among those that follow.
struct BlockRun {
  static constexpr BlockRun between(std::int64_t first, std::int64_t end, std::int64_t fold = kNoFold) {
    const std::int64_t count = end > first ? end - first : 0;
    return {.count = count, .first = first, .consecutive = count, .fold = fold};
  }

  constexpr BlockRun slice(std::int64_t entry, std::int64_t entries) const {
    BlockRun part = *this;
    part.skipped += entry;
    part.count = entries;
    return part;
  }

  // Without its address.
  constexpr BlockRef at(std::int64_t kv_head, std::int64_t entry) const {
    entry += skipped;
    if (entry < consecutive) return {nullptr, first + entry, 0};
    const SelectedBlock pick = picks[kv_head * picks_stride + entry - consecutive];
    return {nullptr, first + consecutive + pick.column, pick.boost};
  }

  std::optional<std::int64_t> folding() const { return fold != kNoFold ? std::optional(fold) : std::nullopt; }
  constexpr std::int64_t tiles() const { return ceil_div(count, kTileBlocks); }

  std::int64_t count = 0;
  std::int64_t skipped = 0;
  std::int64_t first = 0;
  std::int64_t consecutive = 0;
  const SelectedBlock* picks = nullptr;
  std::int64_t picks_stride = 0;  // From one KV head's to the next's.
  std::int64_t fold = kNoFold;    // As in Queries.
  // Whether all lie in the sequence's own memory: its tail, or a rolling buffer. Otherwise none does.
  bool in_tail = false;
};

struct PagedLayer {
  HeadShape heads;
  Rope rope;
  DType type = DType::kF16;         // Of the full pages.
  std::int64_t sliding_window = 0;  // 0 is none.
  std::int64_t seed = 0;            // Of its samples.
  // Where its part starts in a BlockTable, in a tail and among a sequence's selections.
  std::int64_t first_item = 0;
  std::int64_t tail_offset = 0;
  std::int64_t selection_offset = 0;
  // If set, it has no part in pages. It keeps so many in a *rolling buffer*, at `tail_offset` in the
  // sequence's.
  std::int64_t rolling_pages = 0;
  const float* sink_logits = nullptr;

  constexpr std::int64_t page_bytes() const { return heads.kv_heads * kPageBlocks * block_bytes(heads.dim); }
  // Whole pages, which keeps the tiles, and so the bits, the same however a page's tokens are batched.
  constexpr std::int64_t window_pages() const { return ceil_div(sliding_window - 1, kPageTokens); }
};

// A chunk attends to these runs, in this order. Only the last depends on a selection.
enum class Run { kFocus, kFocusInTail, kWindow, kTail, kOld, kFar };
inline constexpr int kRuns = 6;

// Rows of one sequence that lie in one page, and share a selection. The context's blocks are, in order:
// sinks, far blocks, the window.
struct PagedChunk {
  constexpr std::int64_t page() const { return position / kPageTokens; }
  constexpr std::int64_t first_far_page() const { return sink_blocks / kPageBlocks; }
  constexpr std::int64_t far_pages() const { return window_block / kPageBlocks - first_far_page(); }
  constexpr bool selects(const PagedLayer& layer) const {
    return layer.sliding_window == 0 && far_taken > 0 && far_taken < window_block - sink_blocks;
  }

  // The layer's part of a page that lies in the sequence's own memory.
  constexpr std::byte* own_page(const PagedLayer& layer, std::int64_t index) const {
    if (layer.rolling_pages == 0) return tail + layer.tail_offset;
    return rolling + layer.tail_offset + index % layer.rolling_pages * layer.page_bytes();
  }

  // `selection` is the layer's, as [KV head][entry], and counts from the first far block.
  constexpr BlockRun run(Run kind, const PagedLayer& layer, const SelectedBlock* selection) const {
    const bool slides = layer.sliding_window > 0;
    const std::int64_t behind = slides ? layer.window_pages() : page();
    const std::int64_t start = behind < page() ? (page() - behind) * kPageBlocks : 0;
    const std::int64_t tail_block = page() * kPageBlocks;
    BlockRun blocks;
    if (kind == Run::kFocus || kind == Run::kFocusInTail) {
      if (!slides) blocks = {.count = focus_blocks - focus_in_tail, .picks = focus, .fold = focus_fold};
      if (!slides && kind == Run::kFocusInTail) blocks = blocks.slice(blocks.count, focus_in_tail);
    } else if (kind == Run::kWindow) {
      blocks = BlockRun::between(start > window_block ? start : window_block, tail_block);
    } else if (kind == Run::kTail) {
      blocks = BlockRun::between(tail_block, ceil_div(position + rows, kBlockTokens));
    } else if (kind == Run::kOld && slides) {
      blocks = BlockRun::between(start, window_block);
    } else if (kind == Run::kOld) {
      // A sample depends on the attention to the sinks. Other selections share a run with them.
      blocks = BlockRun::between(0,
                                 !selects(layer) ? sink_blocks + far_taken
                                 : samples       ? sink_blocks
                                                 : 0,
                                 fold);
    } else if (selects(layer)) {
      blocks = BlockRun::between(samples ? sink_blocks : 0, sink_blocks, fold);
      blocks.count += far_taken;
      blocks.picks = selection;
      blocks.picks_stride = far_taken;
    }
    blocks.in_tail = kind == Run::kFocusInTail || kind == Run::kTail || layer.rolling_pages > 0;
    return blocks;
  }

  // Those of all the runs before the last.
  constexpr std::int64_t near_tiles(const PagedLayer& layer) const {
    std::int64_t tiles = 0;
    for (int kind = 0; kind < kRuns - 1; ++kind) tiles += run(static_cast<Run>(kind), layer, nullptr).tiles();
    return tiles;
  }

  std::int64_t position = 0;
  std::int64_t rows = 1;
  std::int64_t first_row = 0;  // In its batch.

  std::int64_t sink_blocks = 0;
  std::int64_t window_block = 0;
  std::int64_t far_taken = 0;
  std::int64_t fold = kNoFold;  // Of the sinks and the far blocks.
  bool samples = false;         // Whether a selection is a sample (sampling.h).
  bool selects_anew = true;

  // Blocks that every KV head attends to besides, in rising order. The last few may lie in the tail, but only
  // if they are full, since a launch stores a key while it reads them.
  const SelectedBlock* focus = nullptr;
  std::int64_t focus_blocks = 0;
  std::int64_t focus_in_tail = 0;
  std::int64_t focus_fold = kNoFold;

  const BlockTable* pages = nullptr;
  std::byte* tail = nullptr;
  std::byte* rolling = nullptr;
  SelectedBlock* selections = nullptr;
};

// A run with the means to find its blocks, all in device memory.
struct PagedBlocks {
  constexpr PagedBlocks() = default;
  constexpr PagedBlocks(const PagedChunk& chunk, const PagedLayer& layer, const BlockRun& blocks)
      : run(blocks),
        pages(chunk.pages),
        tail(chunk.own_page(layer, 0)),
        tail_pages(layer.rolling_pages > 0 ? static_cast<int>(layer.rolling_pages) : 1),
        page_items(static_cast<int>(layer.heads.kv_heads * kPageBlocks)),
        first_block_item(layer.first_item + 1),
        dim(layer.heads.dim),
        type(blocks.in_tail ? DType::kF16 : layer.type) {}

  constexpr BlockRef at(std::int64_t kv_head, std::int64_t entry) const {
    BlockRef block = run.at(kv_head, entry);
    const std::int64_t item = kv_head * kPageBlocks + block.index % kPageBlocks;
    const int page = static_cast<int>(block.index / kPageBlocks);
    block.data = run.in_tail ? tail + (page % tail_pages * page_items + item) * block_bytes(dim)
                             : pages[page][first_block_item + item];
    return block;
  }

  BlockRun run;
  const BlockTable* pages = nullptr;
  const std::byte* tail = nullptr;
  int tail_pages = 1;
  int page_items = 0;
  std::int64_t first_block_item = 0;
  std::int64_t dim = 0;
  DType type = DType::kF16;
};

// Chunks of one row each, and the device memory that they work in.
struct DecodeBatch {
  // The most tiles of one launch, were every chunk as long as the longest. It bounds a device's scratch
  // memory.
  static constexpr std::int64_t kMostTiles = 4096;

  std::span<const PagedChunk> chunks;
  const PagedChunk* on_device = nullptr;  // A copy of those.
  PartialAttention state;                 // A row for each chunk.
  float* log_totals = nullptr;            // [chunk][query head]
  Matrix scores;                          // [chunk and query head][block before the window]
};

// The operations of a device that follows block tables. They give the bits of those that take lists.
class PagedAttention {
 public:
  // Queues a copy of a few bytes of the host, which are read before it returns.
  virtual void upload(void* to, std::span<const std::byte> bytes) = 0;

  virtual void attend(const Queries& queries, const PagedBlocks& blocks, const PartialAttention& state) = 0;
  // For the pages that hold the chunk's far blocks.
  virtual void score_blocks(const Queries& queries, const PagedChunk& chunk, const PagedLayer& layer,
                            Matrix scores) = 0;

  // One layer for the whole batch: it stores each chunk's key and value, if there are any, attends to its
  // runs, selects where the chunk asks for that, and normalises. Only the chunks' pages, counts and flags
  // shape its launches.
  virtual void decode(const DecodeBatch& batch, const PagedLayer& layer, ConstMatrix queries,
                      ConstMatrix keys, ConstMatrix values, Matrix out) = 0;

 protected:
  ~PagedAttention() = default;
};

}  // namespace longreach::kernels
