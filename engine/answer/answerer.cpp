#include "engine/answer/answerer.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/prompt/message.h"
#include "engine/search/chains.h"
#include "engine/search/concordance.h"
#include "engine/search/edges.h"
#include "engine/search/heat_profile.h"
#include "engine/search/matching.h"
#include "engine/search/ranking.h"
#include "engine/search/support.h"

namespace longreach {
namespace {

using kernels::kBlockTokens;

// On the tuning texts, this parts most unanswerable questions from most rightly answered ones.
constexpr float kLeastSupport = 0.67F;

std::int64_t query_heads(const models::DecoderConfig& config) {
  std::int64_t heads = 0;
  for (const models::LayerConfig& layer : config.layers) heads += layer.attention.heads.query_heads;
  return heads;
}

void cool_hidden_blocks(const PromptMap& map, std::span<float> heat) {
  for (const Extent& hidden : map.hidden) {
    const std::int64_t end =
        std::min(kernels::ceil_div(map.token_at(hidden.end), kBlockTokens), std::ssize(heat));
    for (std::int64_t block = map.token_at(hidden.begin) / kBlockTokens; block < end; ++block)
      heat[block] = 0;
  }
}

// An answer may quote what the user gave, of all that the model reads. Old answers are left out, or one loop
// would excuse the next.
std::optional<LoopDetector> loop_detector_for(const Transcript& transcript, std::span<const Extent> read,
                                              std::string_view question) {
  if (transcript.options.allow_loops) return std::nullopt;
  std::vector<std::string_view> quotable{question};
  for (const Extent& extent : read) {
    const Transcript::Piece& piece = transcript.pieces[first_ending_after(transcript.extents, extent.begin)];
    if (piece.kind != Step::Kind::kTurn || piece.starts_step) quotable.push_back(extent.of(transcript.text));
  }
  return LoopDetector(std::move(quotable));
}

}  // namespace

Answerer::Answerer(Engine& engine, const Model::Parts& model, std::optional<AttentionMode> mode)
    : engine_(engine),
      settings_(engine.parts().plan.settings),
      thesaurus_(engine.parts(), model.tokenizer),
      picker_(engine, model) {
  settings_.mode = mode.value_or(settings_.mode);
}

Reach Answerer::reach_at(std::int64_t position) const {
  return reach_of(settings_, position / kernels::kPageTokens, Purpose::kScratch);
}

bool Answerer::slides_past(std::int64_t prompt_tokens) const {
  return std::ranges::all_of(engine_.parts().config.layers, [&](const models::LayerConfig& layer) {
    return sliding_window_of(settings_, layer.attention.sliding_window).value_or(prompt_tokens) <
           prompt_tokens;
  });
}

bool Answerer::prunes(std::int64_t prompt_tokens) const {
  return reach_at(prompt_tokens - 1).prunes() || slides_past(prompt_tokens);
}

bool Answerer::loses_the_start(std::int64_t prompt_tokens) const {
  return prompt_tokens > settings_.trained_length || slides_past(prompt_tokens);
}

bool Answerer::heeds_focus(std::int64_t prompt_tokens) const {
  return reach_at(prompt_tokens - 1).heeds_focus();
}

Findings Answerer::search(const PromptMap& map, const Context& text, std::string_view topic,
                          const Question& question, std::optional<std::span<const Extent>> attached,
                          const Observer& observer) const {
  Findings found{find_senses(map, topic, [&](std::string_view word) { return thesaurus_.synonyms(word); })};
  if (attached) found.choice = picker_.choose(map, *attached, topic, found.senses, observer);
  if (!found.choice.pictures.empty() && found.choice.text_tokens == 0) return found;

  const std::vector<float> weights = heat_weights(std::ssize(question.tokens), question.first, question.end);
  std::vector<float> heat = Context(text).search(question.tokens, weights, observer);
  heat.resize(text.size() / kBlockTokens);  // The other blocks hold the question.
  cool_hidden_blocks(map, heat);

  const std::vector<float> said = score_senses(map, found.senses);
  const Leads leads{match_words(map, topic), best_tokens(said), std::move(heat),
                    reach_at(text.size()).window_block};
  found.heat = profile_heat(map, leads);
  found.edge = find_edge(map, topic);
  found.spread_thin =
      !found.edge && is_spread_thin(leads, query_heads(engine_.parts().config), found.senses, said);
  found.places = rank_places(map, leads);
  drop_weak_places(found.places, found.senses, said);
  const auto starts = std::span(found.places).first(std::min(std::ssize(found.places), kSurePlaces));
  insert_chain(found.places, follow_chain(map, found.senses, starts));
  return found;
}

void Answerer::answer(const Transcript& transcript, const Context& text, const Inquiry& inquiry,
                      Answer& answer, const OnText& on_text, const Observer& observer) const {
  const Question question = transcript.encode_question(inquiry.question);
  const PromptMap map{transcript.text, transcript.encoding.offsets, inquiry.searched, inquiry.hidden,
                      inquiry.turns};
  SamplingOptions sampling = transcript.options.sampling;
  sampling.max_tokens = transcript.answer_limit(question);
  sampling.seed = inquiry.seed;
  // The checkpoint's would penalise every word that an answer copies from the text.
  sampling.repetition_penalty = sampling.repetition_penalty.value_or(1);
  answer.limit = transcript.limit_behind(sampling.max_tokens);
  Generation generation(transcript.model, sampling);
  answer.context_tokens = transcript.tokens() + std::ssize(question.tokens);
  const bool focuses =
      transcript.options.focus && !map.documents.empty() && heeds_focus(answer.context_tokens);
  const Findings found = inquiry.reread
                             ? search(map, text, inquiry.topic, question, inquiry.attached, observer)
                         : focuses ? search(map, text, inquiry.topic, question, std::nullopt, observer)
                                   : Findings();
  answer.heat = found.heat;
  answer.spread_thin = found.spread_thin || (inquiry.reread && asks_of_the_whole(inquiry.question));
  if (!inquiry.reread) {
    Context context(text);
    context.focus(found.places);
    generation.note_prompt(transcript.encoding.tokens);
    generation.detect_loops(loop_detector_for(transcript, transcript.extents, inquiry.question));
    return generation.run(context, question.tokens, answer, on_text, observer);
  }

  const bool looks = !found.choice.pictures.empty();
  if (looks) {
    answer.heat.clear();  // It did not choose them.
    answer.spread_thin = asks_of_the_whole(inquiry.question) && inquiry.attached.empty();
  }
  const auto [passages, order, subject, stands_alone] = choose_rereading(
      map, found, reread_tokens(engine_, transcript.options), inquiry.topic != inquiry.question);
  for (const Extent& passage : passages) answer.sources.push_back(transcript.source_of(passage));
  const std::span<const Turn> recent = stands_alone ? std::span<const Turn>() : inquiry.recent;
  const std::vector<Token> prompt = transcript.reread_prompt(order, inquiry.question, recent, subject);
  if (std::ssize(prompt) > settings_.trained_length) {
    observer.warn(
        fmt::format("The question and its passages take {} tokens, past the trained length of {}. A shorter "
                    "question or a smaller --reread gives a surer answer.",
                    prompt.size(), settings_.trained_length));
  }
  Context context(engine_, AttentionMode::kDense);
  generation.detect_loops(loop_detector_for(transcript, passages, inquiry.question));
  generation.run(context, prompt, answer, on_text, observer);
  // Those were not found by the question's own words.
  if (looks || found.edge || subject.begin < subject.end) return;
  answer.support = measure_support(map, found.senses, passages, answer.text);
  answer.doubtful = *answer.support < kLeastSupport;
}

}  // namespace longreach
