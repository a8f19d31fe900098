#pragma once

#include <cstdint>
#include <optional>

#include "engine/options.h"

namespace longreach {

// How a token that cannot attend to everything spends its attention.
struct Sparsity {
  std::int64_t window = 0;
  std::int64_t budget = 0;
  std::int64_t selection_life = 1;
};

// AttentionOptions with every length settled, in tokens.
struct AttentionSettings {
  AttentionMode mode = AttentionMode::kSparse;
  std::int64_t sinks = 0;
  std::int64_t dense_until = 0;
  std::int64_t trained_length = 0;
  Selection selection = Selection::kSketch;
  Sparsity within;  // From `dense_until` to the trained length. Its window is never the larger.
  Sparsity beyond;
  // From this page on, and beyond the trained length, one selection serves the rest of its page.
  std::optional<std::int64_t> lasting_from;

  // Dense pages have the larger window too, which only sets the order of their sums.
  const Sparsity& sparsity_of(std::int64_t page) const;
  // In decoded tokens.
  std::int64_t selection_life(std::int64_t page) const;
};

// Fills in the defaults for a model of this trained length, whose sketches take so many bytes a page. Throws
// std::invalid_argument.
AttentionSettings settle(const AttentionOptions& options, std::int64_t trained_length,
                         std::int64_t sketch_bytes = 1);

// Why tokens are computed. Text is ingested; questions and answers are scratch. A search runs a question only
// to see where it attends.
enum class Purpose { kIngest, kScratch, kSearch };

// What the tokens of one page attend to. The context's blocks are, in order: sinks, far blocks, the window.
struct Reach {
  std::int64_t sink_blocks = 0;
  std::int64_t window_block = 0;  // The first of the window, which starts a page.
  std::int64_t far_taken = 0;     // How many far blocks each KV head attends to.
  // If set, sinks and far blocks seem to lie in a page that starts this far before the query.
  std::optional<std::int64_t> fold;
  std::optional<std::int64_t> focus_fold;  // The same for the blocks of a focus, which is ignored without it.
  Selection selection = Selection::kSketch;
  bool selects_by_row = false;  // Whether each row of a chunk selects for itself, as a decoded token does.

  bool operator==(const Reach&) const = default;
  std::int64_t far_blocks() const { return window_block - sink_blocks; }
  bool prunes() const { return far_taken < far_blocks(); }
  bool selects() const { return prunes() && far_taken > 0; }
  // Whether the selection also stands for the blocks that it leaves out. Beyond the trained length those
  // would drown the rest.
  bool samples() const { return selects() && !fold && selection == Selection::kSketch; }
  bool takes_focus() const { return selects() && focus_fold; }
};

// A pure function of the page's position: never of the context's length, nor of free memory.
Reach reach_of(const AttentionSettings& settings, std::int64_t page, Purpose purpose);

// Whether tokens of that page attend as ingested ones do, and to the same blocks in any chunk.
bool attends_alike(const AttentionSettings& settings, std::int64_t page, Purpose purpose);

// A layer's sliding window, unless it hides nothing within the trained length. A layer that has one attends
// to just that, at true distances, whatever the Reach.
std::optional<std::int64_t> sliding_window_of(const AttentionSettings& settings,
                                              std::optional<std::int64_t> configured);

}  // namespace longreach
