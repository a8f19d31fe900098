#include "engine/retrieval/retrieval_heads.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/executor/engine_impl.h"
#include "engine/prompt/prompt.h"
#include "engine/retrieval/ranking.h"

namespace longreach {
namespace {

using kernels::kBlockTokens;

// Raise it with any change to how they are chosen.
constexpr int kHeadsVersion = 1;
constexpr std::size_t kOneHeadIn = 20;
constexpr std::int64_t kFactTokens = 768;

// A question shares few words with its fact, so that heads which only copy do not win.
struct Trial {
  std::string_view fact;
  std::string_view question;
};

constexpr std::array<Trial, 8> kTrials{{
    {"{} spent the winter repairing clocks in a cellar.", "What work did {} do?"},
    {"The storm tore the roof off the barn that {} had built.", "What damage did {} suffer?"},
    {"{} was born on an island off the northern coast.", "Where does {} come from?"},
    {"After supper {} played the cello for the guests.", "Which instrument does {} play?"},
    {"{} paid forty crowns for a lame horse.", "How much did the animal cost {}?"},
    {"A fever kept {} away from the wedding.", "Why was {} absent?"},
    {"{} has two daughters, who both became surgeons.", "What do the children of {} do?"},
    {"In the spring of 1907 {} sailed for Brazil.", "When did {} emigrate?"},
}};
constexpr std::array<std::string_view, 7> kPeople{"Marta", "Oskar",  "Ines", "Tobias",
                                                  "Leila", "Viktor", "Hana"};

// For each head, how much more a fact draws its attention when that is asked for than when another is.
Scores try_heads(Engine& engine, const HeadGroups& each, const Observer& observer) {
  const Model::Impl& model = engine.impl().model;
  std::vector<Token> tokens = encode_prompt(model, frame_of(model.chat, {}, kFixedDate).opening).tokens;
  struct Asked {
    std::vector<Token> question;
    Extent blocks;
  };
  std::vector<Asked> asked;
  for (std::size_t i = 0; i < kTrials.size() * kPeople.size(); ++i) {
    const auto& [fact, question] = kTrials[i % kTrials.size()];
    const auto words = [&](std::string_view form) {
      return model.tokenizer.encode(" " + fmt::format(fmt::runtime(form), kPeople[i % kPeople.size()]));
    };
    const std::vector<Token> own = words(fact);
    const auto end = static_cast<std::int64_t>(tokens.size() + own.size());
    if (end > kFactTokens) break;
    // The first block is a sink.
    if (i % 5 == 0 && std::ssize(tokens) >= kBlockTokens)
      asked.push_back({words(question), {std::ssize(tokens) / kBlockTokens, (end - 1) / kBlockTokens + 1}});
    tokens.insert(tokens.end(), own.begin(), own.end());
  }

  Scores scores(each.count);
  if (asked.empty()) return scores;
  Context context(engine, AttentionMode::kDense);
  context.extend(tokens, observer);
  for (const Asked& one : asked) {
    if (context.size() + std::ssize(one.question) > kHeadTrialTokens) break;
    const std::vector<float> weights(one.question.size(), 1 / static_cast<float>(one.question.size()));
    const std::vector<float> heat = context.search_by(each, one.question, weights, observer);
    for (const Asked& other : asked) {
      const float sign = &other == &one ? 1 : -1 / static_cast<float>(asked.size() - 1);
      for (std::int64_t at = other.blocks.begin * each.count; at < other.blocks.end * each.count; ++at)
        scores[at % each.count] += sign * std::sqrt(heat[at]);
    }
  }
  return scores;
}

HeadGroups one_group_each(const models::DecoderConfig& config) {
  HeadGroups each{0};
  for (const models::LayerConfig& layer : config.layers) {
    // A rolling buffer may hold all of a trial's text, but only the end of a real one.
    const bool counts = !layer.attention.rolls || (each.count == 0 && &layer == &config.layers.back());
    for (std::int32_t& group : each.of.emplace_back(layer.attention.heads.kv_heads))
      group = counts ? each.count++ : HeadGroups::kNone;
  }
  return each;
}

}  // namespace

storage::RowsShape RetrievalHeads::shape() const {
  const Engine::Impl& engine = engine_.impl();
  const storage::Digest model =
      storage::Hasher().add(kHeadsVersion).add(fingerprint(engine, engine.plan.settings)).digest();
  return {{model.high, model.low}, 1, one_group_each(engine.config).count * std::int64_t{sizeof(float)}};
}

const HeadGroups& RetrievalHeads::get(const Observer& observer) {
  if (chosen_) return *chosen_;
  Engine::Impl& engine = engine_.impl();
  HeadGroups groups = one_group_each(engine.config);
  const storage::Folder* store = engine.plan.keeps ? &engine.executor.workers().folder() : nullptr;
  Scores scores(groups.count);
  if (store == nullptr || !read_tile(*store, shape(), 0, std::as_writable_bytes(std::span(scores)))) {
    scores = try_heads(engine_, groups, observer);
    if (store != nullptr) write_tile(*store, shape(), 0, std::as_bytes(std::span(scores)));
  }
  const std::vector<std::size_t> best = best_of(scores, kernels::ceil_div(scores.size(), kOneHeadIn));
  for (std::vector<std::int32_t>& layer : groups.of) {
    for (std::int32_t& group : layer) group = std::ranges::count(best, group) > 0 ? 0 : HeadGroups::kNone;
  }
  groups.count = 1;
  return chosen_.emplace(std::move(groups));
}

}  // namespace longreach
