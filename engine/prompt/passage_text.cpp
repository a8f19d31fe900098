#include "engine/prompt/passage_text.h"

#include <fmt/core.h>

#include "engine/reader.h"
#include "engine/search/unwrap.h"
#include "engine/vision/marks.h"

namespace longreach {

std::string document_heading(std::string_view title) { return fmt::format("Document: {}{}", title, kBreak); }

PassageText join_passages(const Model::Parts& model, std::string_view text, std::span<const Extent> passages,
                          bool several_documents, const std::function<Heading(const Extent&)>& heading_of) {
  PassageText joined;
  std::string_view written;
  for (const Extent& passage : passages) {
    const bool picture = is_picture(passage.of(text));
    const auto [heading, needed] = heading_of(passage);
    if (heading != written && (several_documents || needed || !written.empty()) &&
        !(picture && passages.size() == 1))
      joined.text += written = heading;
    joined.text += unwrap(text, passage);
    joined.ends_with_picture = picture && &passage == &passages.back();
    joined.text += joined.ends_with_picture ? model.config.vision->markup.after : kBreak;
  }
  return joined;
}

std::string mark_question(std::string_view question) {
  return fmt::format("Question: {}\nAnswer:", question);
}

bool is_restated(std::string_view system) {
  constexpr std::int64_t kLongestBytes = 1024;
  return !is_blank(system) && std::ssize(system) <= kLongestBytes;
}

std::string pose(std::string_view subject, std::string_view question, bool plain) {
  const std::string about = subject.empty() ? "" : fmt::format("About this line:\n{}\n\n", subject);
  return about + (plain ? std::string(question) : mark_question(question));
}

}  // namespace longreach
