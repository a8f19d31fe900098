#include "engine/repair.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

namespace longreach {
namespace {

using kernels::kPageTokens;

// A page is computed from those before it, so the earliest is repaired first.
std::optional<std::int64_t> first_damaged(const Sequence& sequence) {
  const auto page = std::ranges::find_if(sequence.pages, &memory::Page::damaged);
  if (page == sequence.pages.end()) return std::nullopt;
  return page - sequence.pages.begin();
}

void recompute(Engine::Parts& engine, const AttentionSettings& settings, const Sequence& sequence,
               std::int64_t page) {
  Sequence before = empty_sequence(engine);
  before.size = page * kPageTokens;
  before.pages.assign(sequence.pages.begin(), sequence.pages.begin() + page);
  forward(engine, settings, before, {*sequence.inputs[page]});
  seal_page(engine, before, sequence.pages[page]);
}

}  // namespace

kernels::ConstMatrix forward_repairing(Engine::Parts& engine, const AttentionSettings& settings,
                                       Sequence& sequence, const Chunk& chunk, const Observer& observer) {
  const std::vector<float> heat(chunk.heat.blocks.begin(), chunk.heat.blocks.end());
  std::set<std::int64_t> repaired;
  // A repair may meet damage in its turn. Each round mends a page or finds an earlier one, so this ends.
  for (std::optional<std::int64_t> page;;) {
    try {
      if (!page) return forward(engine, settings, sequence, chunk);
      recompute(engine, settings, sequence, *page);
      repaired.insert(*page);
    } catch (const storage::DamageError&) {
      const std::optional<std::int64_t> found = first_damaged(sequence);
      if (!found || found == page || !sequence.inputs[*found] || repaired.contains(*found)) throw;
      page = found;
      warn_of_damage(engine, observer);
      std::ranges::copy(heat, chunk.heat.blocks.begin());
      continue;
    }
    observer.progress({Stage::kRepair, {}, std::ssize(repaired) * kPageTokens, 0});
    page = first_damaged(sequence);
    // Any that is left and cannot be mended is an error only if the chunk needs it.
    if (page && (!sequence.inputs[*page] || repaired.contains(*page))) page.reset();
    if (!page) save(engine, sequence, observer);
  }
}

void warn_of_damage(Engine::Parts& engine, const Observer& observer) {
  if (std::exchange(engine.warned_of_damage, true)) return;
  observer.warn(
      fmt::format("Some pages in the store in {} are damaged or missing, and will be computed again. "
                  "If this recurs, check that disk.",
                  engine.folder.path().string()));
}

}  // namespace longreach
