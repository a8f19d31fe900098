#include "engine/forward.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "kernels/half.h"

namespace longreach {
namespace {

[[noreturn]] void throw_not_finite(std::int64_t position) {
  throw std::runtime_error(
      fmt::format("The model computed a value that is not finite, near token {}.\n"
                  "Its weights may be damaged: fetch the checkpoint again.",
                  position));
}

}  // namespace

Sequence empty_sequence(Engine::Parts& engine) {
  Sequence sequence{.tail = engine.device->allocate(engine.plan.layout.blocks_bytes())};
  sequence.selections.resize(engine.config.layers.size());
  return sequence;
}

kernels::ConstMatrix forward(Engine::Parts& engine, const AttentionSettings& settings, Sequence& sequence,
                             const Chunk& chunk) {
  AttentionStep step(engine.means, sequence, reach_of(settings, std::ssize(sequence.pages), chunk.purpose),
                     chunk.reuse_selection, chunk.heat);
  const kernels::Matrix rows = engine.decoder.embed(chunk.tokens);
  engine.decoder.forward(rows, step, chunk.until);
  download(engine, rows, sequence.size);
  return rows;
}

memory::Page seal_page(Engine::Parts& engine, const Sequence& sequence, memory::Page page) {
  const memory::PageLayout& layout = engine.plan.layout;
  const std::byte* blocks = sequence.tail.data();
  // Ingest stops once the last layer is stored, so no later result has shown whether that is finite.
  const std::int64_t last = layout.blocks_offset(std::ssize(layout.layers) - 1);
  std::vector<kernels::Half> stored((layout.blocks_bytes() - last) / sizeof(kernels::Half));
  copy_now(*engine.device, stored.data(), blocks + last, layout.blocks_bytes() - last);
  if (!std::ranges::all_of(stored, kernels::is_finite)) throw_not_finite(sequence.size);

  for (std::int64_t layer = 0; layer < std::ssize(layout.layers); ++layer) {
    engine.device->sketch(blocks + layout.blocks_offset(layer), engine.config.layers[layer].heads,
                          engine.placed.sketches + layout.sketches_offset(layer));
  }
  if (!page) return engine.tiers.add(blocks, engine.placed.sketches);
  engine.tiers.write(page, blocks, engine.placed.sketches);
  return page;
}

void save(Engine::Parts& engine, const Sequence& sequence, const Observer& observer) {
  engine.tiers.flush();
  if (sequence.chain) sequence.chain->flush(observer.warn);
}

std::span<const float> download(Engine::Parts& engine, kernels::ConstMatrix rows, std::int64_t position) {
  std::vector<float>& host = engine.downloaded;
  host.resize((rows.rows - 1) * rows.stride + rows.cols);
  copy_now(*engine.device, host.data(), rows.data, host.size() * sizeof(float));
  for (std::int64_t r = 0; r < rows.rows; ++r) {
    const std::span<const float> row = std::span(host).subspan(r * rows.stride, rows.cols);
    if (!std::ranges::all_of(row, [](float x) { return std::isfinite(x); })) throw_not_finite(position + r);
  }
  return host;
}

}  // namespace longreach
