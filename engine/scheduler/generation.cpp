#include "engine/scheduler/generation.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/log_softmax.h"

namespace longreach {
namespace {

constexpr std::string_view kWhiteSpace = " \t\r\n";

// An answer gives its fact early, and then goes on in its own words.
constexpr std::size_t kJudgedTokens = 48;

SamplingOptions with_seed_of(std::int64_t choice, SamplingOptions sampling) {
  sampling.seed += choice;
  return sampling;
}

}  // namespace

std::string StopStrings::push(std::string_view piece) {
  if (stopped_) return {};
  held_ += piece;
  std::pair first{std::string::npos, std::string::npos};  // Its end and its start.
  std::size_t unsure = 0;
  for (const std::string& stop : stops_) {
    if (const std::size_t at = held_.find(stop); at != std::string::npos)
      first = std::min(first, {at + stop.size(), at});
    unsure = std::max(unsure, overlap_of(held_, stop));
  }
  stopped_ = first.first != std::string::npos;
  std::string sure = held_.substr(0, stopped_ ? first.second : held_.size() - unsure);
  held_.erase(0, stopped_ ? held_.size() : sure.size());
  return sure;
}

std::string StopStrings::finish() { return std::exchange(held_, {}); }

ReasoningParser::ReasoningParser(Reasoning start)
    : state_(start == Reasoning::kNever   ? State::kAnswer
             : start == Reasoning::kBegun ? State::kReasoning
                                          : State::kOpening),
      skips_space_(start == Reasoning::kBegun) {}

void ReasoningParser::branch(std::string_view tag, bool last, State tagged, State plain) {
  const std::size_t start = std::min(held_.find_first_not_of(kWhiteSpace), held_.size());
  const std::string_view text = std::string_view(held_).substr(start);
  if (text.starts_with(tag)) {
    held_.erase(0, start + tag.size());
    skips_space_ = true;
    state_ = tagged;
  } else if (last || !tag.starts_with(text)) {
    state_ = plain;
  }
}

void ReasoningParser::pass(std::string_view tag, bool last, State next, std::string& text) {
  if (!pass_until(tag, last, held_, text)) return;
  held_.erase(0, held_.find(tag) + tag.size());
  skips_space_ = state_ == State::kReasoning;
  state_ = next;
}

void ReasoningParser::push(std::string_view piece, bool last, Update& update) {
  const bool idle = !last && only_adds_space(held_, piece);
  held_ += piece;
  if (idle) return;
  for (std::optional<State> before; std::exchange(before, state_) != state_;) {
    if (skips_space_) skips_space_ = held_.erase(0, held_.find_first_not_of(kWhiteSpace)).empty();
    switch (state_) {
      case State::kOpening:
        branch("<think>", last, State::kReasoning, State::kAnswer);
        break;
      case State::kReasoning:
        pass("</think>", last, State::kAfterReasoning, update.reasoning);
        break;
      case State::kAfterReasoning:
        closing_tag_ = held_.starts_with("<a") ? "</answer>" : "</response>";
        branch(held_.starts_with("<a") ? "<answer>" : "<response>", last, State::kTagged, State::kAnswer);
        break;
      case State::kTagged:
        pass(closing_tag_, last, State::kAnswer, update.text);
        break;
      case State::kAnswer:
        update.text += std::exchange(held_, {});
    }
  }
}

ScoredToken score_token(std::span<const float> logits, Token taken, std::int64_t alternatives) {
  const LogSoftmax chances(logits);
  const auto odds_of = [&](Token token) { return Odds{token, static_cast<float>(chances[token])}; };

  std::vector<Token> tokens(std::min(alternatives, std::ssize(logits)));
  std::ranges::partial_sort_copy(
      std::views::iota(Token{0}, static_cast<Token>(logits.size())), tokens,
      [&](Token a, Token b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; });
  ScoredToken scored{odds_of(taken)};
  scored.likeliest.reserve(tokens.size());
  std::ranges::transform(tokens, std::back_inserter(scored.likeliest), odds_of);
  return scored;
}

Generation::Generation(const Model::Impl& model, const EngineRequest& request, std::int64_t choice,
                       std::optional<LoopDetector> loops)
    : model_(model),
      request_(request),
      form_(answer_form_of(model)),
      sampler_(with_seed_of(choice, request.params.sampling), model.config.sampling),
      stream_(model.tokenizer, request.continues_text ? models::TextStream::Start::kContinuation
                                                      : models::TextStream::Start::kNewText),
      stops_(request.params.stops),
      parser_(request.params.split_reasoning && !form_.marks_reasoning ? request.reasoning
                                                                       : Reasoning::kNever),
      loops_(std::move(loops)) {
  const bool may_reason = request.reasoning != Reasoning::kNever;
  if (may_reason && form_.marks_reasoning)
    channels_.emplace(form_.reasoning, request.reasoning, request.params.mark_calls);
  // A text that is continued is no turn.
  if (request.continues_text && !may_reason && !request.params.mark_calls) form_.markers.clear();
  if (const SamplingOptions& sampling = request.params.sampling; sampling.grammar)
    grammar_ =
        std::make_unique<GrammarMatcher>(model, *sampling.grammar, sampling.stop_tokens, request.reasoning,
                                         !request.continues_text && model.tokenizer.strips_leading_space());
}

void Generation::note_prompt(std::span<const Token> prompt) {
  sampler_.note_prompt(prompt.last(std::min(std::ssize(prompt), model_.config.trained_length)));
}

bool Generation::is_judged() const { return request_.retrieval && log_probabilities_.size() < kJudgedTokens; }

Update Generation::pick(std::span<const float> logits) {
  Update update = append(sampler_.pick(logits, grammar_.get()));
  if (is_judged() && !answer_.empty())
    log_probabilities_.push_back(
        static_cast<float>(LogSoftmax(logits)[std::ranges::max_element(logits) - logits.begin()]));
  if (const auto count = request_.params.alternatives)
    update.tokens.push_back(score_token(logits, token_, *count));
  return update;
}

bool Generation::suits_likeliest() const {
  return !is_judged() && !request_.params.alternatives && sampler_.suits_likeliest();
}

std::optional<Update> Generation::pick(const Likeliest& likeliest) {
  const std::optional<Token> token = sampler_.pick(likeliest, grammar_.get());
  return token ? std::optional(append(*token)) : std::nullopt;
}

std::string Generation::decode(Token token) {
  const auto marker = form_.markers.find(token);
  // Half a character must not be carried past a marker, into a call or an answer.
  return marker != form_.markers.end() ? stream_.finish() + marker->second : stream_.push(token);
}

Update Generation::append(Token token) {
  const SamplingOptions& sampling = request_.params.sampling;
  token_ = token;
  // The caller's own stop tokens end even an endless answer, and so does the end of a grammar.
  const bool stops = std::ranges::count(sampling.stop_tokens, token_) > 0 ||
                     ((!sampling.endless || grammar_) && std::ranges::count(form_.stop_tokens, token_) > 0);
  if (grammar_ && !stops) grammar_->accept(token_);
  const bool ended = stops || (grammar_ && grammar_->is_exhausted());
  const bool cut = !ended && ++tokens_ == sampling.max_tokens;
  std::string piece = stops ? "" : decode(token_);
  if (ended || cut) piece += stream_.finish();
  Update update;
  if (channels_) {
    channels_->push(piece, ended || cut, update);
    piece = std::exchange(update.text, {});
  }
  piece = stops_.push(request_.params.mark_calls ? piece : without_markers(piece));

  if (loops_) loops_->push(update.reasoning + piece);
  if (ended || stops_.stopped()) {
    update.finish = Finish::kStop;
  } else if ((loops_ && (cut ? loops_->suspicious() : loops_->looping())) ||
             (request_.is_stuck && !cut && request_.is_stuck(answer_ + piece))) {
    update.finish = Finish::kRepetition;
  } else if (cut) {
    update.finish = Finish::kLength;
  }
  over_ = update.finish.has_value();
  parser_.push(over_ ? piece + stops_.finish() : piece, over_, update);
  answer_ += without_markers(update.text);
  return update;
}

}  // namespace longreach
