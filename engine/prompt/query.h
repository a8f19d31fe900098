#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/prompt/chat_format.h"
#include "engine/prompt/prompt.h"

// A question on a long prompt, and the short prompt in which retrieved passages stand for the long one.
namespace longreach {

inline const std::string kBreak = "\n\n";
inline constexpr const char* kOldQuestionHeading = "The user said earlier:\n";
inline constexpr const char* kOldAnswerHeading = "You said earlier:\n";

std::string document_heading(std::string_view title);

// What is to be read again.
struct Rereading {
  std::vector<Extent> passages;  // In the order of the text.
  std::vector<Extent> order;     // As they are read, with the sentences that come twice.
  Extent subject;                // What a follow-up points back to. It may be empty.
  // No recent turn is read with it. A question for a line leans on none, and after one like it a small model
  // would repeat its answer.
  bool stands_alone = false;
};

// The same as text, ready for a question to follow.
struct PassageText {
  std::string text;
  std::string subject;
  bool stands_alone = false;
  bool ends_with_picture = false;
};

// Makes a whole prompt around them.
using Layout = std::function<Segments(const PassageText&)>;

// The passages go before the question, which is message `asking` of `kept`. A short `system` prompt is said
// again between the two. The model must outlive the result.
Layout chat_layout(const Model::Impl& model, Chat kept, std::size_t asking, std::string system,
                   bool continued);

// Its extents lie in one prompt, and are in order.
struct Query {
  bool follows_up() const { return topic != question; }
  PromptMap map(const Prompt& prompt) const;
  std::vector<Token> short_prompt(const Model::Impl& model, const Prompt& prompt,
                                  const Rereading& rereading) const;

  std::string question;
  std::string topic;             // The words to search for.
  std::int64_t end = 0;          // Of the text that the question follows.
  std::vector<Extent> searched;  // The spans that may be sources.
  std::vector<Extent> hidden;    // These two are as in PromptMap.
  std::vector<Extent> turns;
  std::vector<Extent> attached;     // The pictures that came with it, or that it names.
  bool keeps_its_pictures = false;  // Those that it asks of are in a message that is reread whole.
  bool several_documents = false;   // Then passages have headings.
  Question probe;                   // It is run after the text, for its attention scores.
  Layout layout;
};

}  // namespace longreach
