#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/scheduler/channel_parser.h"
#include "engine/scheduler/engine_request.h"
#include "engine/scheduler/loop_detector.h"
#include "engine/scheduler/sampler.h"
#include "models/text/text_stream.h"

// From logits to text: sampling under a grammar, detokenizing, stop strings and reasoning.
namespace longreach {

// Cuts a text that comes in pieces before the first of some strings to be completed. How the text is split
// changes nothing. The strings must outlive it, and none is empty.
class StopStrings {
 public:
  explicit StopStrings(std::span<const std::string> stops) : stops_(stops) {}

  // The text that is now known to come before any of them.
  std::string push(std::string_view piece);
  // What was held back, at the end of the text.
  std::string finish();
  bool stopped() const { return stopped_; }

 private:
  std::span<const std::string> stops_;
  std::string held_;
  bool stopped_ = false;
};

// Takes a <think> block off the start of a text that comes in pieces, and any <response> or <answer> tags off
// what follows it. How the text is split changes nothing.
class ReasoningParser {
 public:
  explicit ReasoningParser(Reasoning start);

  // Adds what is now certain to the update's reasoning and text. A block that is cut off stays reasoning.
  void push(std::string_view piece, bool last, Update& update);

 private:
  enum class State : std::uint8_t { kOpening, kReasoning, kAfterReasoning, kTagged, kAnswer };

  // Goes to one state if the held text starts with the tag, and to the other once it is clear that it does
  // not.
  void branch(std::string_view tag, bool last, State tagged, State plain);
  // Goes to the next state after the tag.
  void pass(std::string_view tag, bool last, State next, std::string& text);

  State state_;
  bool skips_space_;
  std::string_view closing_tag_;  // Of a tagged answer.
  std::string held_;
};

ScoredToken score_token(std::span<const float> logits, Token taken, std::int64_t alternatives);

// One answer to a request. The model and the request must outlive it.
class Generation {
 public:
  // `choice` is added to the seed. `loops`, if any, may end the answer.
  Generation(const Model::Impl& model, const EngineRequest& request, std::int64_t choice = 0,
             std::optional<LoopDetector> loops = {});

  // Makes the repetition penalty cover these tokens, or as many of the last as the model was trained on: a
  // longer text has nearly every token that an answer could use. It may be called for each part of a prompt.
  void note_prompt(std::span<const Token> prompt);

  // Picks the next token, and returns what that adds to the answer.
  Update pick(std::span<const float> logits);
  // The same from the likeliest tokens, if they suit the next pick. Nothing, if they do not settle it.
  bool suits_likeliest() const;
  std::optional<Update> pick(const Likeliest& likeliest);

  // The last pick, which the context takes next unless the answer is over.
  const Token& token() const { return token_; }
  bool over() const { return over_; }
  // All that it has given as text, without markers.
  const std::string& answer() const { return answer_; }
  // Of the likeliest token at its first steps, whichever was drawn, if the request searches.
  const std::vector<float>& log_probabilities() const { return log_probabilities_; }

 private:
  Update append(Token token);
  std::string decode(Token token);
  bool is_judged() const;

  const Model::Impl& model_;
  const EngineRequest& request_;
  AnswerForm form_;
  Sampler sampler_;
  std::unique_ptr<GrammarMatcher> grammar_;
  models::TextStream stream_;
  std::optional<ChannelParser> channels_;
  StopStrings stops_;
  ReasoningParser parser_;
  std::optional<LoopDetector> loops_;
  std::string answer_;
  std::vector<float> log_probabilities_;
  Token token_ = 0;
  std::int64_t tokens_ = 0;
  bool over_ = false;
};

}  // namespace longreach
