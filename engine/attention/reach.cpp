#include "engine/attention/reach.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "kernels/blocks.h"
#include "kernels/tensor.h"

namespace longreach {
namespace {

using kernels::kBlockTokens;
using kernels::kPageBlocks;
using kernels::kPageTokens;

constexpr std::int64_t kMaxLength = std::int64_t{1} << 32;
// Ordinary prompts stay exact, and up to here dense attention costs little more than a sample.
constexpr std::int64_t kDenseUntil = 8 << 10;
// A sample covers the latest blocks as well as a window does, and only for the heads that care for them.
constexpr std::int64_t kSamplingWindow = 512;
constexpr std::int64_t kSamplingBudget = 3072;
// Beyond the trained length, scanning the sketches is the largest cost, and a fresh selection answers no
// better.
constexpr std::int64_t kFoldedLife = 4;
// More sketches than this stay on few cards, so most of each scan would cross PCIe.
constexpr std::int64_t kMostScannedOften = std::int64_t{8} << 30;
// A model tells like facts apart only over about a quarter of its trained length.
constexpr std::int64_t kEffectiveShare = 4;
// A search favours the window for its true distances, so it keeps little of that.
constexpr std::int64_t kSearchWindow = 512;

std::int64_t checked(const char* option, std::int64_t tokens, std::int64_t least, std::int64_t step) {
  if (tokens >= least && tokens <= kMaxLength && tokens % step == 0) return tokens;
  const std::int64_t nearest = std::clamp((tokens + step / 2) / step * step, least, kMaxLength);
  throw std::invalid_argument(fmt::format("{} must be {}from {} to {} tokens, not {}. Try {} {}.", option,
                                          step > 1 ? fmt::format("a multiple of {}, ", step) : "", least,
                                          kMaxLength, tokens, option, nearest));
}

}  // namespace

AttentionSettings settle(const AttentionOptions& options, std::int64_t trained_length,
                         std::int64_t sketch_bytes) {
  const std::int64_t trained =
      checked("--trained-length", options.trained_length.value_or(trained_length), 1, 1);
  // An eighth of the trained length, but 1024 for models of 4K too.
  const std::int64_t share = std::max(trained / 8, std::min<std::int64_t>(trained / 4, 1024));
  const auto pages_up_to = [&](std::int64_t most) {
    return std::clamp(share / kPageTokens * kPageTokens, kPageTokens, most);
  };
  const Sparsity beyond{
      .window = checked("--window", options.window.value_or(pages_up_to(4096)), kPageTokens, kPageTokens),
      .budget = checked("--budget", options.budget.value_or(pages_up_to(2048)), 0, kBlockTokens),
      .selection_life = checked(
          "--selection-life",
          options.selection_life.value_or(options.selection == Selection::kExact ? 1 : kFoldedLife), 1, 1),
  };
  Sparsity within{beyond.window, beyond.budget, options.selection_life.value_or(1)};
  if (!options.window && !options.budget) {
    within.window = std::min(beyond.window, kSamplingWindow);
    within.budget = std::min(beyond.window + beyond.budget - within.window, kSamplingBudget);
  }
  const AttentionSettings settings{
      .mode = options.mode,
      .sinks = checked("--sinks", options.sinks.value_or(kBlockTokens), 0, kBlockTokens),
      .dense_until =
          checked("--dense-until", options.dense_until.value_or(std::min(trained, kDenseUntil)), 0, 1),
      .trained_length = trained,
      .selection = options.selection,
      .within = within,
      .beyond = beyond,
      .lasting_from = options.selection_life || options.selection == Selection::kExact
                          ? std::nullopt
                          : std::optional(kMostScannedOften / sketch_bytes),
  };
  if (options.window && beyond.window + kPageTokens > trained) {
    throw std::invalid_argument(
        fmt::format("--window {} and the page being read exceed the trained length of {} tokens.\n"
                    "Give a smaller --window, or correct --trained-length.",
                    beyond.window, trained));
  }
  return settings;
}

const Sparsity& AttentionSettings::sparsity_of(std::int64_t page) const {
  const std::int64_t start = page * kPageTokens;
  return mode == AttentionMode::kSparse && dense_until <= start && start < trained_length ? within : beyond;
}

std::int64_t AttentionSettings::selection_life(std::int64_t page) const {
  const bool lasts = lasting_from && page >= *lasting_from && page * kPageTokens >= trained_length;
  return lasts ? kPageTokens : sparsity_of(page).selection_life;
}

Reach reach_of(const AttentionSettings& settings, std::int64_t page, Purpose purpose) {
  const std::int64_t start = page * kPageTokens;
  const bool trained = start < settings.trained_length;
  const Sparsity& sparsity = settings.sparsity_of(page);
  const bool dense = settings.mode == AttentionMode::kDense || start < settings.dense_until;
  const bool distant = !dense && start >= settings.trained_length / kEffectiveShare;
  const bool searches_far = distant && purpose == Purpose::kSearch;
  const std::int64_t window = searches_far ? std::min(sparsity.window, kSearchWindow) : sparsity.window;
  Reach reach;
  reach.window_block = std::max<std::int64_t>(0, page * kPageBlocks - window / kBlockTokens);
  reach.sink_blocks = std::min(settings.sinks / kBlockTokens, reach.window_block);
  if (dense) {
    reach.far_taken = reach.far_blocks();
  } else if (trained || purpose != Purpose::kIngest) {
    reach.far_taken = std::min(reach.far_blocks(), sparsity.budget / kBlockTokens);
  }
  if (!trained || searches_far) reach.fold = window + kPageTokens;
  if (distant) reach.focus_fold = window + kPageTokens;
  if (purpose != Purpose::kIngest) reach.selection = settings.selection;
  return reach;
}

bool attends_alike(const AttentionSettings& settings, std::int64_t page, Purpose purpose) {
  Reach reach = reach_of(settings, page, purpose);
  const Reach ingested = reach_of(settings, page, Purpose::kIngest);
  reach.selection = ingested.selection;  // It matters only where blocks are selected.
  return !reach.selects() && reach == ingested;
}

std::optional<std::int64_t> sliding_window_of(const AttentionSettings& settings,
                                              std::optional<std::int64_t> configured) {
  const std::int64_t unfolded = kernels::round_up(settings.trained_length, kPageTokens);
  return configured && *configured < unfolded ? configured : std::nullopt;
}

}  // namespace longreach
