#pragma once

#include <cstdint>
#include <optional>

#include "engine/api/generate.h"

namespace longreach {

// A request that is carried out on every section of a text. The model and the prompt must outlive it.
struct Survey {
  const Model::Impl& model;
  const Prompt& prompt;
  Query query;
  ReaderOptions options;
  std::int64_t trained_length = 0;
  std::optional<std::int64_t> context_room;  // What the context limit leaves for an answer.
  std::shared_ptr<const Encoders> encoders;
};

// Without a trained length, its needs are the most for any. Throws std::invalid_argument without documents,
// or if nothing may be reread, and std::runtime_error if the context limit leaves no room for an answer.
Survey survey_on(const Transcript& transcript, Query query, std::optional<std::int64_t> trained_length);

// "How many times did it fail?" is a lookup in prose, which may state the number, and a count in a log.
void settle_intent(const Prompt& prompt, Query& query);

// Unless the user has said, it is for a request on the whole of a text that passages would not cover. A model
// that sees it all can summarise it at once.
bool takes_survey(const Prompt& prompt, const Query& query, std::optional<bool> whole,
                  const std::optional<Retrieval>& retrieval);

struct SurveyNeeds {
  std::int64_t sections = 0;
  std::int64_t section_tokens = 0;  // Of the context for one of them.
  std::int64_t scratch_tokens = 0;  // Of the longest context.
  std::int64_t ram_bytes = 0;
};

SurveyNeeds needs_of(const Survey& survey);

struct Surveyed {
  Answer answer;
  std::vector<Excerpt> excerpts;  // Its sources, with their messages.
};

Surveyed run_survey(const Survey& survey, Runner& runner, const OnText& on_text, const Observer& observer);

}  // namespace longreach
