#include "engine/prompt/query.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace longreach {
namespace {

// A longer system prompt is not said again.
constexpr std::int64_t kLongestReminderBytes = 1024;

}  // namespace

std::string document_heading(std::string_view title) { return fmt::format("Document: {}{}", title, kBreak); }

std::string mark_question(std::string_view question) {
  return fmt::format("Question: {}\nAnswer:", question);
}

Layout chat_layout(const Model::Impl& model, Chat kept, std::size_t asking, std::string system,
                   bool continued) {
  // Over the passages, a small model forgets its instructions.
  const bool reminds = !is_blank(system) && std::ssize(system) <= kLongestReminderBytes;
  return [=, &model, kept = std::move(kept), system = std::move(system)](const PassageText& passages) {
    Chat chat = kept;
    auto message = chat.messages.begin() + static_cast<std::ptrdiff_t>(asking);
    if (passages.stands_alone) {
      const auto is_turn = [](const Message& other) { return other.role != "system"; };
      message = chat.messages.erase(std::remove_if(chat.messages.begin(), message, is_turn), message);
    }
    std::string& question = message->content;
    // A marked question is answered in one style, whatever a system prompt asks for.
    if (!reminds && !passages.ends_with_picture) question = mark_question(question);
    if (!passages.subject.empty())
      question = fmt::format("About this line:\n{}\n\n{}", passages.subject, question);
    if (reminds && takes_later_system(model.chat)) {
      chat.messages.insert(message, {{"user", passages.text}, {"system", system}});
    } else {
      question = passages.text + (reminds ? system + kBreak : "") + question;
    }
    return render_any_chat(model.chat, chat, std::time(nullptr), continued);
  };
}

PromptMap Query::map(const Prompt& prompt) const {
  const PromptMap whole = prompt.map();
  const std::int64_t tokens = whole.token_at(end);
  return {whole.text.substr(0, whole.extent_of(0, tokens).end), whole.token_starts.first(tokens), searched,
          hidden, turns};
}

// From the first heading that is written, each change of heading is. A lone picture gets none, and is shown
// as the model's authors show one.
std::vector<Token> Query::short_prompt(const Model::Impl& model, const Prompt& prompt,
                                       const Rereading& rereading) const {
  PassageText joined{.subject = unwrap(prompt.text, rereading.subject),
                     .stands_alone = rereading.stands_alone};
  std::string_view written;
  for (const Extent& passage : rereading.order) {
    const Span& span = prompt.span_at(passage.begin);
    const bool picture = is_picture(passage.of(prompt.text));
    if (span.heading != written &&
        (several_documents || span.kind == Span::Kind::kTurn || !written.empty()) &&
        !(picture && rereading.order.size() == 1))
      joined.text += written = span.heading;
    joined.text += unwrap(prompt.text, passage);
    joined.ends_with_picture = picture && &passage == &rereading.order.back();
    joined.text += joined.ends_with_picture ? model.config.vision->markup.after : kBreak;
  }
  return encode_prompt(model, layout(joined)).tokens;
}

}  // namespace longreach
