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

// Gives each row to the attention of its own sequence.
class RowAttention final : public models::Attention {
 public:
  explicit RowAttention(std::vector<AttentionStep> steps) : steps_(std::move(steps)) {}

  void store(std::int64_t layer, kernels::ConstMatrix keys, kernels::ConstMatrix values) override {
    for (std::int64_t row = 0; row < keys.rows; ++row)
      steps_[row].store(layer, keys.slice_rows(row, 1), values.slice_rows(row, 1));
  }

  void attend(std::int64_t layer, kernels::ConstMatrix queries, kernels::Matrix out) override {
    for (std::int64_t row = 0; row < queries.rows; ++row)
      steps_[row].attend(layer, queries.slice_rows(row, 1), out.slice_rows(row, 1));
  }

 private:
  std::vector<AttentionStep> steps_;
};

kernels::Matrix embed(Engine::Parts& engine, std::span<const Token> tokens) {
  if (!engine.eye) return engine.decoder.embed(tokens);
  std::vector<Token> text(tokens.begin(), tokens.end());
  for (Token& token : text) token = std::max(token, 0);
  const kernels::Matrix rows = engine.decoder.embed(text);
  engine.eye->show(tokens, rows);
  return rows;
}

}  // namespace

Sequence empty_sequence(Engine::Parts& engine) {
  Sequence sequence{.tail = engine.device->allocate(engine.plan.tail_layout.blocks_bytes())};
  sequence.selections.resize(engine.config.layers.size());
  return sequence;
}

kernels::ConstMatrix forward(Engine::Parts& engine, const AttentionSettings& settings, Sequence& sequence,
                             const Chunk& chunk) {
  AttentionStep step(engine.means, sequence, reach_of(settings, std::ssize(sequence.pages), chunk.purpose),
                     chunk.reuse_selection, chunk.heat);
  const kernels::Matrix rows = embed(engine, chunk.tokens);
  engine.decoder.forward(rows, step, chunk.until);
  return rows;
}

kernels::ConstMatrix forward_together(Engine::Parts& engine, std::span<const Decoding> batch) {
  std::vector<AttentionStep> steps;
  std::vector<Token> tokens;
  for (const auto& [settings, sequence, token] : batch) {
    steps.emplace_back(engine.means, sequence,
                       reach_of(settings, std::ssize(sequence.pages), Purpose::kScratch),
                       sequence.selection_life > 0, HeatProbe());
    tokens.push_back(token);
  }
  RowAttention attention(std::move(steps));
  const kernels::Matrix rows = engine.decoder.embed(tokens);
  engine.decoder.forward(rows, attention, models::Decoder::Until::kOutput);
  return rows;
}

memory::Page seal_page(Engine::Parts& engine, const Sequence& sequence, memory::Page page) {
  const memory::PageLayout& layout = engine.plan.tail_layout;
  const std::byte* blocks = sequence.tail.data();
  for (std::int64_t layer = 0; layer < std::ssize(layout.layers); ++layer) {
    engine.device->sketch(blocks + layout.blocks_offset(layer), engine.config.layers[layer].heads,
                          engine.placed.sketches + layout.sketches_offset(layer));
  }
  engine.device->find_not_finite(
      {sequence.tail.as<kernels::Half>(), layout.blocks_bytes() / sizeof(kernels::Half)},
      engine.placed.not_finite);
  std::int32_t found = 0;
  copy_now(*engine.device, &found, engine.placed.not_finite, sizeof found);
  if (found != 0) throw_not_finite(sequence.size);

  if (is_quantized(engine.plan.kv_type)) {
    for (std::int64_t layer = 0; layer < std::ssize(layout.layers); ++layer) {
      engine.device->quantize_blocks(
          blocks + layout.blocks_offset(layer), engine.config.layers[layer].heads, engine.plan.kv_type,
          engine.placed.quantized_blocks + engine.plan.layout.blocks_offset(layer));
    }
    blocks = engine.placed.quantized_blocks;
  }
  if (!page) return engine.tiers.add(blocks, engine.placed.sketches);
  engine.tiers.write(page, blocks, engine.placed.sketches);
  return page;
}

void save(Engine::Parts& engine, const Sequence& sequence, const Observer& observer) {
  engine.tiers.flush();
  if (sequence.chain) sequence.chain->flush(observer.warn);
}

void require_finite(std::span<const float> values, std::int64_t position) {
  if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) throw_not_finite(position);
}

std::span<const float> download(Engine::Parts& engine, kernels::ConstMatrix row, std::int64_t position) {
  std::vector<float>& host = engine.downloaded;
  host.resize(row.cols);
  copy_now(*engine.device, host.data(), row.data, host.size() * sizeof(float));
  require_finite(host, position);
  return host;
}

}  // namespace longreach
