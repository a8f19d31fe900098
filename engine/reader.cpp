#include "engine/reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "engine/context.h"
#include "engine/corpus_parts.h"
#include "engine/engine_parts.h"
#include "engine/sampler.h"
#include "engine/search/chains.h"
#include "engine/search/concordance.h"
#include "engine/search/matching.h"
#include "engine/search/quotes.h"
#include "engine/search/ranking.h"
#include "engine/search/support.h"
#include "engine/thesaurus.h"
#include "models/text/text_stream.h"

namespace longreach {
namespace {

// On the tuning texts, this parts most unanswerable questions from most rightly answered ones.
constexpr float kLeastSupport = 0.67F;
// The sentences that are read twice may add the budget, divided by this.
constexpr std::int64_t kQuotesDivisor = 10;

}  // namespace

struct Reader::State {
  Engine& engine;
  const Corpus::Parts& corpus;
  const AttentionSettings& settings = engine.parts().plan.settings;
  Context documents{engine, corpus.options.attention};
  std::int64_t cached_tokens = 0;
  const Thesaurus thesaurus{engine.parts(), corpus.model.tokenizer};

  struct Found {
    std::vector<Sense> senses;
    std::vector<std::int64_t> places;  // The tokens that the question points to, best first.
  };

  Found search(std::string_view text, const Question& question, const Observer& observer) const {
    const PromptMap map = corpus.map();
    const std::vector<float> weights =
        heat_weights(std::ssize(question.tokens), question.first, question.end);
    std::vector<float> heat = Context(documents).search(question.tokens, weights, observer);
    heat.resize(documents.size() / kernels::kBlockTokens);  // The other blocks hold the question.

    Found found{find_senses(map, text, [&](std::string_view word) { return thesaurus.synonyms(word); })};
    const std::vector<float> said = score_senses(map, found.senses);
    found.places = rank_places(map, {match_words(map, text), best_tokens(said), std::move(heat),
                                     reach_at(documents.size()).window_block});
    drop_weak_places(found.places, found.senses, said);
    const auto starts = std::span(found.places).first(std::min(std::ssize(found.places), kSurePlaces));
    insert_chain(found.places, follow_chain(map, found.senses, starts));
    return found;
  }

  Reach reach_at(std::int64_t position) const {
    AttentionSettings own = settings;
    own.mode = corpus.options.attention.value_or(settings.mode);
    return reach_of(own, position / kernels::kPageTokens, Purpose::kScratch);
  }

  bool rereads(std::int64_t prompt_tokens) const {
    if (corpus.extents.empty()) return false;
    if (corpus.options.reread) return *corpus.options.reread > 0;
    const auto misses_the_start = [&](const std::optional<std::int64_t>& window) {
      return window && *window < prompt_tokens;
    };
    return reach_at(prompt_tokens - 1).prunes() ||
           std::ranges::all_of(engine.parts().placed.attention.sliding_windows, misses_the_start);
  }

  bool focuses(std::int64_t prompt_tokens) const {
    return corpus.options.focus && !corpus.extents.empty() && reach_at(prompt_tokens - 1).heeds_focus();
  }

  void generate(Context& context, std::span<const Token> prompt, std::int64_t limit, Answer& answer,
                const std::function<void(std::string_view)>& on_text, const Observer& observer) const {
    const auto emit = [&](const std::string& text) {
      answer.text += text;
      if (!text.empty()) on_text(text);
    };
    const std::vector<Token>& stops = corpus.model.stop_tokens;
    Sampler sampler(corpus.options.sampling, corpus.model.config.sampling);
    models::TextStream stream(corpus.model.tokenizer);
    Token token = sampler.pick(context.extend(prompt, observer));
    while (!(answer.complete = std::ranges::find(stops, token) != stops.end())) {
      emit(stream.push(token));
      if (++answer.generated_tokens == limit) break;
      token = sampler.pick(context.extend({&token, 1}, observer));
    }
    emit(stream.finish());
  }
};

std::int64_t reread_tokens(const Engine& engine, const ReaderOptions& options) {
  return reread_budget(engine.parts().config, options, engine.parts().plan.settings.trained_length);
}

Reader::Reader(Engine& engine, const Corpus& corpus, const Observer& observer)
    : state_(new State{engine, corpus.parts()}) {
  const std::int64_t trained = state_->settings.trained_length;
  const std::optional<std::int64_t>& reread = corpus.parts().options.reread;
  if (reread && std::min(*reread, corpus.tokens()) >= trained) {
    throw std::invalid_argument(
        fmt::format("--reread {} does not fit in the trained length of {} tokens.\nTry --reread {}.", *reread,
                    trained, trained / 2));
  }
  if (!reread && corpus.tokens() > trained && !state_->rereads(corpus.tokens())) {
    observer.warn(
        fmt::format("The text is past the trained length of {} tokens, and nothing is pruned, so nothing "
                    "will be reread. Add --reread {} for surer answers, with sources.",
                    trained, reread_tokens(engine, corpus.parts().options)));
  }
  state_->cached_tokens =
      state_->documents.keep(corpus.parts().encoding.tokens, corpus.parts().input(), observer);
}

Reader::~Reader() = default;

Answer Reader::ask(std::string_view question, const std::function<void(std::string_view)>& on_text,
                   const Observer& observer) {
  const Corpus::Parts& corpus = state_->corpus;
  const Question encoded = corpus.encode_question(question);
  const std::int64_t limit = corpus.answer_limit(encoded);
  Answer answer{.context_tokens = state_->documents.size() + std::ssize(encoded.tokens),
                .cached_tokens = state_->cached_tokens};
  if (!state_->rereads(answer.context_tokens)) {
    std::vector<std::int64_t> places;
    if (state_->focuses(answer.context_tokens)) places = state_->search(question, encoded, observer).places;
    Context context(state_->documents);
    context.focus(places);
    state_->generate(context, encoded.tokens, limit, answer, on_text, observer);
    return answer;
  }
  const auto [senses, ranked] = state_->search(question, encoded, observer);
  const std::int64_t budget = reread_tokens(state_->engine, corpus.options);
  const std::vector<Extent> passages = choose_passages(corpus.map(), ranked, budget);
  for (const Extent& passage : passages) answer.sources.push_back(corpus.source_of(passage));
  std::vector<Extent> reading = reading_order(corpus.map(), passages, ranked);
  // A small model answers from what it read last, so the likeliest sentences come once more.
  std::ranges::copy(find_quotes(corpus.map(), senses, reading, budget / kQuotesDivisor),
                    std::back_inserter(reading));
  const std::vector<Token> prompt = corpus.reread_tokens(reading, question);
  if (std::ssize(prompt) > state_->settings.trained_length) {
    observer.warn(
        fmt::format("The question and its passages take {} tokens, past the trained length of {}. A shorter "
                    "question or a smaller --reread gives a surer answer.",
                    prompt.size(), state_->settings.trained_length));
  }
  Context context(state_->engine, AttentionMode::kDense);
  state_->generate(context, prompt, limit, answer, on_text, observer);
  answer.support = measure_support(corpus.map(), senses, passages, answer.text);
  answer.doubtful = *answer.support < kLeastSupport;
  return answer;
}

}  // namespace longreach
