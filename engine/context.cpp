#include "engine/context.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "engine/engine_parts.h"
#include "kernels/half.h"
#include "memory/error.h"

namespace longreach {
namespace {

using kernels::ConstMatrix;
using kernels::kPageTokens;
using Until = models::Decoder::Until;

// While decoding, the far blocks that matter change slowly, and scanning the sketches is the largest cost.
constexpr int kTokensPerSelection = 4;

bool is_finite(float x) { return std::isfinite(x); }

[[noreturn]] void throw_not_finite(std::int64_t position) {
  throw std::runtime_error(
      fmt::format("The model computed a value that is not finite, near token {}.\n"
                  "Its weights may be damaged: fetch the checkpoint again.",
                  position));
}

}  // namespace

struct Context::State {
  State(Engine::Parts& parts, const AttentionSettings& attention) : engine(parts), settings(attention) {
    sequence.tail = engine.device->allocate(engine.plan.layout.blocks_bytes());
    sequence.selections.resize(engine.config.layers.size());
  }

  // Calls visit(chunk, is the last) on each stretch of `tokens` that lies within one page. Each must be
  // appended.
  template <class Visit>
  void for_each_chunk(std::span<const Token> tokens, Stage stage, const Observer& observer,
                      const Visit& visit) {
    const std::int64_t count = std::ssize(tokens);
    if (sequence.size + count > engine.plan.pages * kPageTokens) {
      throw memory::CapacityError(
          fmt::format("A context of {} tokens is longer than the engine was planned for.\n"
                      "Make an engine for that length.",
                      sequence.size + count));
    }
    for (std::int64_t done = 0; done < count;) {
      observer.progress({stage, {}, done, stage == Stage::kIngest ? count : 0});
      const std::int64_t size = std::min(count - done, kPageTokens - sequence.size % kPageTokens);
      visit(tokens.subspan(done, size), done + size == count);
      done += size;
    }
  }

  // Returns the chunk's rows as the decoder left them. The sequence is unchanged if it throws.
  ConstMatrix append(std::span<const Token> chunk, Purpose purpose, Until until, const HeatProbe& heat = {}) {
    const bool decoding = chunk.size() == 1 && until == Until::kOutput;
    const int life = std::exchange(sequence.selection_life, 0);
    const bool reuse = decoding && life > 0;
    AttentionStep step(engine.means, sequence, reach_of(settings, std::ssize(sequence.pages), purpose), reuse,
                       heat);
    const kernels::Matrix rows = engine.decoder.embed(chunk);
    engine.decoder.forward(rows, step, until);
    download(rows);

    if ((sequence.size + rows.rows) % kPageTokens == 0) {
      seal_page();  // The far blocks change with the page, so no selection outlives it.
    } else if (decoding) {
      sequence.selection_life = (reuse ? life : kTokensPerSelection) - 1;
    }
    sequence.size += rows.rows;
    return rows;
  }

  void seal_page() {
    const memory::PageLayout& layout = engine.plan.layout;
    // Ingest stops once the last layer is stored, so no later result has shown whether that is finite.
    const std::int64_t last = layout.blocks_offset(std::ssize(layout.layers) - 1);
    std::vector<kernels::Half> stored((layout.blocks_bytes() - last) / sizeof(kernels::Half));
    copy_now(*engine.device, stored.data(), sequence.tail.data() + last, layout.blocks_bytes() - last);
    if (!std::ranges::all_of(stored, kernels::is_finite)) throw_not_finite(sequence.size);

    for (std::int64_t layer = 0; layer < std::ssize(layout.layers); ++layer) {
      engine.device->sketch(sequence.tail.data() + layout.blocks_offset(layer),
                            engine.config.layers[layer].heads,
                            engine.placed.sketches + layout.sketches_offset(layer));
    }
    sequence.pages.push_back(engine.tiers.add(sequence.tail.data(), engine.placed.sketches));
  }

  // Brings rows to the host, and checks them, so that a NaN is neither stored nor sampled from.
  std::span<const float> download(ConstMatrix rows) {
    std::vector<float>& host = engine.downloaded;
    host.resize((rows.rows - 1) * rows.stride + rows.cols);
    copy_now(*engine.device, host.data(), rows.data, host.size() * sizeof(float));
    for (std::int64_t r = 0; r < rows.rows; ++r) {
      const std::span<const float> row = std::span(host).subspan(r * rows.stride, rows.cols);
      if (!std::ranges::all_of(row, is_finite)) throw_not_finite(sequence.size + r);
    }
    return host;
  }

  std::span<const float> logits(ConstMatrix rows, std::int64_t row) {
    return download(engine.decoder.logits(rows.slice_rows(row, 1)));
  }

  Engine::Parts& engine;
  AttentionSettings settings;
  Sequence sequence;
};

Context::Context(Engine& engine, std::optional<AttentionMode> mode)
    : state_(std::make_unique<State>(engine.parts(), engine.parts().plan.settings)) {
  if (mode) state_->settings.mode = *mode;
}

Context::Context(const Context& other)
    : state_(std::make_unique<State>(other.state_->engine, other.state_->settings)) {
  const Sequence& from = other.state_->sequence;
  Sequence& to = state_->sequence;
  to = {from.size, from.pages, std::move(to.tail), from.selections, from.selection_life};
  copy_now(*state_->engine.device, to.tail.data(), from.tail.data(), from.tail.size());
}

Context::~Context() = default;

std::int64_t Context::size() const { return state_->sequence.size; }

void Context::ingest(std::span<const Token> tokens, const Observer& observer) {
  state_->for_each_chunk(tokens, Stage::kIngest, observer, [&](std::span<const Token> chunk, bool /*last*/) {
    state_->append(chunk, chunk.size() == kPageTokens ? Purpose::kIngest : Purpose::kScratch, Until::kStored);
  });
  state_->engine.tiers.flush();
  observer.progress({Stage::kIngest, {}, std::ssize(tokens), std::ssize(tokens)});
}

std::span<const float> Context::extend(std::span<const Token> tokens, const Observer& observer) {
  if (tokens.empty()) throw std::invalid_argument("Context::extend needs at least one token.");
  ConstMatrix rows;
  state_->for_each_chunk(tokens, Stage::kAnswer, observer, [&](std::span<const Token> chunk, bool last) {
    rows = state_->append(chunk, Purpose::kScratch, last ? Until::kOutput : Until::kStored);
  });
  return state_->logits(rows, rows.rows - 1);
}

void Context::predict(std::span<const Token> tokens,
                      const std::function<void(std::span<const float>)>& on_logits) {
  state_->for_each_chunk(tokens, Stage::kAnswer, {}, [&](std::span<const Token> chunk, bool /*last*/) {
    const ConstMatrix rows = state_->append(chunk, Purpose::kScratch, Until::kOutput);
    for (std::int64_t row = 0; row < rows.rows; ++row) on_logits(state_->logits(rows, row));
  });
}

std::vector<float> Context::search(std::span<const Token> tokens, std::span<const float> weights,
                                   const Observer& observer) {
  if (weights.size() != tokens.size() || !std::ranges::all_of(weights, is_finite)) {
    throw std::invalid_argument("Context::search needs one finite weight for each token.");
  }
  std::vector<float> heat(kernels::ceil_div(size() + std::ssize(tokens), kernels::kBlockTokens));
  state_->for_each_chunk(tokens, Stage::kAnswer, observer, [&](std::span<const Token> chunk, bool /*last*/) {
    state_->append(chunk, Purpose::kScratch, Until::kOutput,
                   {weights.subspan(chunk.data() - tokens.data(), chunk.size()), heat});
  });
  return heat;
}

}  // namespace longreach
