#include "engine/prompt/query.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace longreach {
namespace {

// A longer system prompt is not said again.
constexpr std::int64_t kLongestReminderBytes = 1024;

}  // namespace

PassageText join_passages(const Model::Impl& model, const Prompt& prompt, std::span<const Passage> passages,
                          bool several_documents) {
  PassageText joined;
  std::string_view written;
  for (const Passage& passage : passages) {
    const Span& span = prompt.span_at(passage.extent.begin);
    const bool picture = is_picture(passage.extent.of(prompt.text));
    if (span.heading != written &&
        (several_documents || span.kind == Span::Kind::kTurn || !written.empty()) &&
        !(picture && passages.size() == 1))
      joined.text += written = span.heading;
    if (passage.heading.begin < passage.heading.end)
      joined.text.append(passage.heading.of(prompt.text)).append("\n");
    joined.text += unwrap(prompt.text, passage.extent);
    joined.instructs = !picture && (joined.instructs || span.kind != Span::Kind::kTurn);
    joined.text += picture && &passage == &passages.back() ? model.config.vision->markup.after : kBreak;
  }
  return joined;
}

std::string document_heading(std::string_view title) { return fmt::format("Document: {}{}", title, kBreak); }

std::string mark_question(std::string_view question) {
  return fmt::format("Answer directly from the text above, in the language of the question.\n{}", question);
}

Layout chat_layout(const Model::Impl& model, Chat kept, std::size_t asking, std::string system,
                   bool continued) {
  // Over the passages, a small model forgets its instructions.
  const bool reminds = !is_blank(system) && std::ssize(system) <= kLongestReminderBytes;
  return [=, &model, kept = std::move(kept), system = std::move(system)](const PassageText& passages) {
    Chat chat = kept;
    const auto message = chat.messages.begin() + static_cast<std::ptrdiff_t>(asking);
    std::string& question = message->content;
    // A marked question is answered in one style, whatever a system prompt asks for.
    if (!reminds && passages.instructs) question = mark_question(question);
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
  return {whole.text.substr(0, whole.extent_of(0, tokens).end), whole.token_starts.first(tokens), searched};
}

std::vector<Token> Query::short_prompt(const Model::Impl& model, const Prompt& prompt,
                                       std::span<const Passage> passages, std::string_view quote) const {
  PassageText joined = join_passages(model, prompt, passages, several_documents);
  if (!quote.empty()) joined.text.append(quote).append(kBreak);
  joined.instructs &= topic.intent != Intent::kText;
  return encode_prompt(model, layout(joined)).tokens;
}

std::vector<Token> Query::restating(const Model::Impl& model, const Prompt& prompt,
                                    std::span<const Passage> passages, std::string_view quote) const {
  const std::string message = fmt::format("These passages of the text may be relevant:{}{}{}{}{}", kBreak,
                                          join_passages(model, prompt, passages, several_documents).text,
                                          quote, quote.empty() ? "" : kBreak, question);
  return frame_question(model, frame, message).tokens;
}

}  // namespace longreach
