#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/prompt/chat_format.h"
#include "engine/prompt/message.h"
#include "engine/prompt/prompt.h"

// A question on a long prompt, and the short prompt in which retrieved passages stand for the long one.
namespace longreach {

inline const std::string kBreak = "\n\n";
inline constexpr const char* kOldQuestionHeading = "The user said earlier:\n";
inline constexpr const char* kOldAnswerHeading = "You said earlier:\n";

std::string document_heading(std::string_view title);

// A stretch of one span that is read again.
struct Passage {
  Extent extent;
  Extent heading;               // Of its section, if it does not start with that. It may be empty.
  std::optional<double> score;  // As in Source.
};

// Passages as text, ready for a question to follow.
struct PassageText {
  std::string text;
  bool instructs = false;  // Whether the model is to be told to answer from it.
};

// From the first document's heading that is written, each change of that is. A lone picture gets none, and is
// shown as the model's authors show one.
PassageText join_passages(const Model::Impl& model, const Prompt& prompt, std::span<const Passage> passages,
                          bool several_documents);

// Makes a whole prompt around them.
using Layout = std::function<Segments(const PassageText&)>;

// The passages go before the question, which is message `asking` of `kept`. A short `system` prompt is said
// again between the two. The model must outlive the result.
Layout chat_layout(const Model::Impl& model, Chat kept, std::size_t asking, std::string system,
                   bool continued);

// Its extents lie in one prompt, and are in order.
struct Query {
  bool follows_up() const { return topic.intent == Intent::kFollowUp; }
  PromptMap map(const Prompt& prompt) const;
  // Both take passages in the order in which they are to be read, and a quote to follow them. The first is a
  // whole prompt. The second follows the text, and says them again before the question.
  std::vector<Token> short_prompt(const Model::Impl& model, const Prompt& prompt,
                                  std::span<const Passage> passages, std::string_view quote = {}) const;
  std::vector<Token> restating(const Model::Impl& model, const Prompt& prompt,
                               std::span<const Passage> passages, std::string_view quote = {}) const;

  std::string question;
  Topic topic;
  std::int64_t end = 0;             // Of the text that the question follows.
  std::vector<Extent> searched;     // The spans that may be sources.
  std::vector<Extent> attached;     // The pictures that came with it, or that it names.
  bool keeps_its_pictures = false;  // Those that it asks of are in a message that is reread whole.
  bool several_documents = false;   // Then passages have headings.
  bool hurried = false;             // Whether text that has no embeddings yet is searched by its words alone.
  bool surveyable = true;           // Whether a request on the whole text may be carried out by sections.
  std::int64_t own_text = 0;        // Where the text starts that came with the question, if any did.
  std::string system;               // The system prompt, for those.
  Frame frame;                      // Around a question that follows the text.
  Question probe;                   // It is run after the text, for its attention scores.
  Layout layout;
};

}  // namespace longreach
