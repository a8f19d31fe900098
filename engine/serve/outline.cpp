#include "engine/serve/outline.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/prompt/message.h"
#include "engine/search/prompt_map.h"
#include "engine/search/unwrap.h"
#include "engine/serve/abridgement.h"
#include "engine/serve/attribution.h"
#include "engine/serve/continuation.h"
#include "engine/vision/marks.h"
#include "models/error.h"

namespace longreach::serve {
namespace {

// What is to be continued is reread as it is.
constexpr std::int64_t kEndingBytes = 512;
// The turns of a caller's own template that lie so near an end are reread whole.
constexpr std::int64_t kTemplateBytes = 4096;

Extent extent_in(std::string_view text, std::string_view part) {
  return {part.data() - text.data(), part.data() - text.data() + std::ssize(part)};
}

std::int64_t line_breaks(std::string_view text) { return std::ranges::count(text, '\n'); }

std::string_view question_of(const Message& message) { return split_message(message.content).question; }

// Of the kept messages, before the one that asks.
std::vector<Exchange> exchanges_of(const Abridgement& abridged) {
  std::vector<Exchange> exchanges;
  for (const Message& message : std::span(abridged.chat.messages).first(abridged.asking)) {
    if (message.role == "user") exchanges.push_back({question_of(message)});
    if (message.role == "assistant" && !exchanges.empty()) exchanges.back().answer = message.content;
  }
  return exchanges;
}

// The last system message, unless it has lost its middle.
std::string_view instructions_of(const Abridgement& abridged) {
  std::string_view instructions;
  auto message = abridged.chat.messages.begin();
  for (const Abridgement::Fate fate : abridged.fates) {
    if (fate == Abridgement::Fate::kWhole && message->role == "system") instructions = message->content;
    if (fate != Abridgement::Fate::kDropped) ++message;
  }
  return instructions;
}

Segments render_reread(const Model::Parts& model, const Abridgement& kept, bool continued,
                       const PassageText& body, std::string_view subject, bool stands_alone) {
  const auto render = [&](std::initializer_list<Message> before, const std::string& lead,
                          const std::string& question) {
    Chat chat = kept.chat;
    chat.messages[kept.asking].content = lead + question;
    auto asking = chat.messages.begin() + static_cast<std::ptrdiff_t>(kept.asking);
    if (stands_alone) {
      const auto is_turn = [](const Message& message) { return message.role != "system"; };
      asking = chat.messages.erase(std::remove_if(chat.messages.begin(), asking, is_turn), asking);
    }
    chat.messages.insert(asking, before);
    return render_chat(model.chat, chat, continued, std::time(nullptr));
  };
  const std::string system(instructions_of(kept));
  const std::string& passages = body.text;
  const std::string question =
      pose(subject, kept.chat.messages[kept.asking].content, is_restated(system) || body.ends_with_picture);
  if (!is_restated(system)) return render({}, passages, question);
  try {
    return render({{"user", passages}, {"system", system}}, "", question);
  } catch (const models::ModelError&) {  // The template has one system turn at most.
    return render({}, passages + system + kBreak, question);
  }
}

// Beside documents, old questions would be the best matches for new ones, and their answers may be out of
// date.
bool is_old_inquiry(std::span<const Message> messages, std::size_t index) {
  if (picture_rows(messages[index].content) > 0) return false;
  if (messages[index].role == "assistant" && index > 0) --index;
  const auto [pasted, question] = split_message(messages[index].content);
  return messages[index].role == "user" && pasted.empty() && asks(question);
}

std::string heading_of(const Message& message, std::size_t index, bool bulky) {
  if (message.role == "assistant") return kOldAnswerHeading;
  if (message.role == "tool") return "A tool returned:\n";
  return bulky ? document_heading(fmt::format("message {}", index + 1)) : kOldQuestionHeading;
}

// Each picture is searched apart from the text around it.
void add_searched(Outline& outline, std::string_view text, Extent extent, bool only_pictures,
                  Outline::Origin origin) {
  std::int64_t counted = extent.begin;
  const auto add = [&](Extent part, std::optional<std::int64_t> image) {
    if (part = trim(text, part); part.begin == part.end) return;
    if (only_pictures && !image) return outline.hidden.push_back(part);
    origin.line += line_breaks(Extent{std::exchange(counted, part.begin), part.begin}.of(text));
    outline.searched.push_back(part);
    outline.origins.push_back({origin.message, origin.line,
                               image ? fmt::format("Image {}:\n", *image + 1) : origin.heading, image});
  };
  std::int64_t done = extent.begin;
  for (std::int64_t image = 0; const Mark& mark : find_marks(extent.of(text))) {
    const Extent picture{extent.begin + mark.extent.begin, extent.begin + mark.extent.end};
    add({std::exchange(done, picture.end), picture.begin}, std::nullopt);
    add(picture, image++);
  }
  add({done, extent.end}, std::nullopt);
}

// A question is on the pictures of its message. A follow-up without any is on the latest of the last few
// turns.
void attach_pictures(Outline& outline, std::span<const Message> messages, std::int64_t asking) {
  const std::int64_t reach = outline.follows_up ? 2 * std::int64_t{kMostRecentTurns} : 0;
  for (std::int64_t index = asking; index >= std::max<std::int64_t>(asking - reach, 0); --index) {
    if (picture_rows(messages[index].content) == 0) continue;
    for (std::size_t i = 0; i < outline.origins.size(); ++i) {
      if (outline.origins[i].image && outline.origins[i].message == index)
        outline.attached.push_back(outline.searched[i]);
    }
    outline.keeps_its_pictures = outline.attached.empty();
    return;
  }
}

// Where the control tokens of a text are, from byte `start` on.
std::vector<Extent> control_extents(const Model::Parts& model, const models::Encoding& encoding,
                                    std::int64_t start) {
  std::vector<Extent> extents;
  for (std::size_t i = 0; i < encoding.tokens.size(); ++i) {
    const std::int64_t begin = encoding.offsets[i];
    if (begin < start || !model.tokenizer.is_control(encoding.tokens[i])) continue;
    extents.push_back({begin, i + 1 < encoding.offsets.size()
                                  ? encoding.offsets[i + 1]
                                  : begin + std::ssize(model.tokenizer.bytes(encoding.tokens[i]))});
  }
  return extents;
}

}  // namespace

Excerpt Outline::excerpt(std::string_view text, const Extent& passage) const {
  const std::size_t i = first_ending_after(searched, passage.begin);
  if (origins[i].image) return {origins[i].message, origins[i].line, origins[i].line, "", origins[i].image};
  const std::int64_t line = origins[i].line + line_breaks(Extent{searched[i].begin, passage.begin}.of(text));
  return {origins[i].message, line, line + line_breaks(passage.of(text)), std::string(passage.of(text))};
}

Segments Outline::reread(const Model::Parts& model, std::string_view text, const Rereading& rereading) const {
  const PassageText body =
      join_passages(model, text, rereading.order, searched.size() > 1, [&](const Extent& passage) {
        return Heading{origins[first_ending_after(searched, passage.begin)].heading};
      });
  return frame(body, unwrap(text, rereading.subject), rereading.stands_alone);
}

std::optional<Outline> outline_chat(const Model::Parts& model, const Chat& chat, const Segments& rendered,
                                    std::string_view text, std::int64_t trained_length, bool continued) {
  std::optional<Abridgement> abridged = abridge(model, chat, trained_length);
  if (!abridged) return std::nullopt;
  const std::span messages = chat.messages;
  const auto bulky = [&](const Message& message) { return is_bulky(message, trained_length); };
  const bool has_documents = std::ranges::any_of(messages, [&](const Message& message) {
    return (message.role == "user" || message.role == "tool") && bulky(message);
  });
  std::vector<bool> searchable;
  searchable.reserve(messages.size());
  for (std::size_t i = 0; i < messages.size(); ++i) {
    searchable.push_back(abridged->fates[i] != Abridgement::Fate::kWhole &&
                         (bulky(messages[i]) || !has_documents || !is_old_inquiry(messages, i)));
  }

  Outline outline;
  for (const auto& [extent, index] : attribute(rendered, messages)) {
    if (!index || !searchable[*index]) {
      outline.hidden.push_back(extent);
      continue;
    }
    const Message& message = messages[*index];
    Extent searched = extent;
    // Such words are the question, and are reread as that.
    const bool only_pictures =
        abridged->fates[*index] == Abridgement::Fate::kShortened && words_beside_pictures(extent.of(text));
    if (const auto [pasted, question] = split_message(extent.of(text));
        !only_pictures && message.role == "user" && !pasted.empty() &&
        (asks(question) || abridged->fates[*index] == Abridgement::Fate::kShortened)) {
      searched = extent_in(text, pasted);
      outline.hidden.push_back(extent_in(text, question));
    }
    const std::string_view indent(message.content.data(),
                                  trim(message.content, {0, std::ssize(message.content)}).begin);
    if (message.role == "assistant" || !bulky(message)) outline.turns.push_back(searched);
    add_searched(outline, text, searched, only_pictures,
                 {static_cast<std::int64_t>(*index),
                  1 + line_breaks(indent) + line_breaks(Extent{extent.begin, searched.begin}.of(text)),
                  heading_of(message, *index, bulky(message))});
  }
  const std::string question = without_marks(question_of(abridged->chat.messages[abridged->asking]));
  const std::int64_t asking =
      messages.rend() - std::ranges::find(messages.rbegin(), messages.rend(), "user", &Message::role) - 1;
  if (outline.searched.empty() || (question.empty() && picture_rows(messages[asking].content) == 0))
    return std::nullopt;

  outline.topic = topic_of(exchanges_of(*abridged), question);
  outline.follows_up = outline.topic != question;
  attach_pictures(outline, messages, asking);
  outline.probe = frame_question(model, {{{kBreak}}, frame_of(model.chat, {}, kFixedDate).closing}, question);
  outline.frame = std::bind_front(render_reread, std::cref(model), std::move(*abridged), continued);
  return outline;
}

std::optional<Outline> outline_text(const Model::Parts& model, std::string_view text,
                                    const models::Encoding& encoding, std::int64_t start, bool markup) {
  const std::int64_t size = std::ssize(text);
  // In `plain` the control tokens are line breaks, and so part paragraphs.
  const std::vector<Extent> controls = control_extents(model, encoding, start);
  std::string plain(text);
  for (const Extent& control : controls)
    std::fill(plain.begin() + control.begin, plain.begin() + std::min(control.end, size), '\n');
  const auto [pasted, question] = split_message(std::string_view(plain).substr(start));
  if (pasted.empty()) return std::nullopt;

  Extent searched = extent_in(plain, pasted);
  const bool asked_first = extent_in(plain, question).begin < searched.begin;
  const std::int64_t reach = std::min(kTemplateBytes, (searched.end - searched.begin) / 3);
  bool framed = asked_first;
  for (const Extent whole = searched; const Extent& control : controls) {
    if (control.end > whole.end - reach) searched.end = std::min(searched.end, control.begin);
    if (control.begin > whole.begin + reach) continue;
    // The name of a role may follow it.
    constexpr std::size_t kLongestRole = 16;
    const std::size_t role = text.substr(control.end, kLongestRole).find('\n');
    searched.begin = std::max(searched.begin, control.end + static_cast<std::int64_t>(role + 1));
    framed = true;
  }
  if (asked_first)
    searched.end = std::min(
        searched.end, widen_to_sentences(text, {std::max(searched.begin, size - kEndingBytes), size}).begin);
  if (searched.begin >= searched.end) return std::nullopt;
  searched = trim(text, searched);
  if (searched.begin >= searched.end) return std::nullopt;

  // Passages end with a break of their own.
  const std::int64_t cut = trim(text, {searched.end, size}).begin;
  Outline outline{{searched},
                  {{0, 1 + line_breaks(text.substr(0, searched.begin))}},
                  {{cut, size}},
                  std::string(question),
                  frame_question(model, {{{kBreak}}}, question)};
  if (framed) outline.hidden.insert(outline.hidden.begin(), {start, searched.begin});
  outline.frame = [markup, opening = std::string(text.substr(0, start)),
                   before = std::string(framed ? Extent{start, searched.begin}.of(text) : ""),
                   after = std::string(text.substr(cut))](
                      const PassageText& passages, std::string_view /*subject*/, bool /*stands_alone*/) {
    return Segments{{opening, true}, {before + passages.text + after, markup}};
  };
  return outline;
}

}  // namespace longreach::serve
