#pragma once

#include <functional>
#include <span>
#include <string>

#include "engine/model_parts.h"
#include "engine/search/sentences.h"

// The wording of the short prompt that is reread.
namespace longreach {

inline const std::string kBreak = "\n\n";
inline constexpr const char* kOldQuestionHeading = "The user said earlier:\n";
inline constexpr const char* kOldAnswerHeading = "You said earlier:\n";

std::string document_heading(std::string_view title);

// What stands over the passages of one document.
struct Heading {
  std::string_view text;
  bool needed = false;  // Even if there is only one document.
};

struct PassageText {
  std::string text;
  bool ends_with_picture = false;
};

// Passages as they are reread, ready for a question to follow. From the first heading that is written, each
// change of heading is. A lone picture gets none, and is shown as the model's authors show one.
PassageText join_passages(const Model::Parts& model, std::string_view text, std::span<const Extent> passages,
                          bool several_documents, const std::function<Heading(const Extent&)>& heading_of);

// Whether a system prompt is said again after reread passages, over which a small model would forget it.
bool is_restated(std::string_view system);

// The question as it follows those, after any `subject` that it points back to. A marked question is answered
// in one style, whatever a system prompt asks for, so it stays `plain` after one, and after a picture.
std::string pose(std::string_view subject, std::string_view question, bool plain);

}  // namespace longreach
