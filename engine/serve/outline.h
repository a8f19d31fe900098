#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/answer/answerer.h"
#include "engine/prompt/passage_text.h"
#include "engine/service.h"

namespace longreach::serve {

// A long prompt as a question on a text. The extents lie in the joined segments of the prompt.
struct Outline {
  struct Origin {
    std::int64_t message = 0;
    std::int64_t line = 1;              // On which the extent starts.
    std::string heading;                // Over its passages.
    std::optional<std::int64_t> image;  // As in Excerpt.
  };

  Excerpt excerpt(std::string_view text, const Extent& passage) const;
  // The short prompt in which these passages stand for all that is searched.
  Segments reread(const Model::Parts& model, std::string_view text, const Rereading& rereading) const;

  std::vector<Extent> searched;  // There is at least one.
  std::vector<Origin> origins;   // Of each.
  std::vector<Extent> hidden;
  std::string topic;
  Question probe;  // It is run after the last searched extent, for its heat.
  std::function<Segments(const PassageText& passages, std::string_view subject, bool stands_alone)> frame;
  bool follows_up = false;
  std::vector<Extent> attached;     // As in Inquiry.
  bool keeps_its_pictures = false;  // Those that it asks of are in a message that is reread whole.
  std::vector<Extent> turns;        // As in PromptMap.
};

// Both give nothing if there is no question, or nothing to search. `text` is the prompt's segments, joined.
// The model must outlive the result.
std::optional<Outline> outline_chat(const Model::Parts& model, const Chat& chat, const Segments& rendered,
                                    std::string_view text, std::int64_t trained_length,
                                    bool continued = false);
// The user's text starts at byte `start`, and is `markup` if it may spell control tokens.
std::optional<Outline> outline_text(const Model::Parts& model, std::string_view text,
                                    const models::Encoding& encoding, std::int64_t start, bool markup);

}  // namespace longreach::serve
