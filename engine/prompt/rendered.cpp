#include "engine/prompt/rendered.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "engine/prompt/chat_format.h"
#include "engine/prompt/message.h"
#include "engine/prompt/prompt.h"
#include "engine/prompt/sentences.h"
#include "models/error.h"

namespace longreach {
namespace {

// What stays of a long conversation when it is reread: the system messages, the tools, the last user's
// message, and the latest turns before and after it.
struct Abridgement {
  enum class Fate : std::uint8_t { kDropped, kWhole, kShortened };

  Chat chat;
  std::size_t asking = 0;   // The last user's message, in `chat`.
  std::vector<Fate> fates;  // Of each message of the original.
};

using enum Abridgement::Fate;

// At about four bytes a token, a system message may take a quarter of the trained length, and another an
// eighth.
std::int64_t whole_bytes(const Message& message, std::int64_t trained_length) {
  constexpr std::int64_t kLeast = 2048;
  return std::max(kLeast, message.role == "system" ? trained_length : trained_length / 2);
}

// Whether a message is too long to be reread whole.
bool is_bulky(const Message& message, std::int64_t trained_length) {
  return reading_bytes(trimmed(message.content)) > whole_bytes(message, trained_length);
}

// A user's question, or else the start and the end, where instructions and conclusions are.
std::string shortened(const Message& message, std::int64_t trained_length,
                      std::optional<std::string_view> question = {}) {
  const std::string_view text = message.content;
  if (!is_bulky(message, trained_length)) return message.content;
  if (message.role == "user")
    return words_beside_pictures(text).value_or(
        std::string(question ? *question : split_message(text).question));
  const std::int64_t each = whole_bytes(message, trained_length) / 8;
  const std::int64_t size = std::ssize(text);
  return fmt::format("{}\n[...]\n{}", widen_to_sentences(text, {0, each}).of(text),
                     widen_to_sentences(text, {size - each, size}).of(text));
}

// Messages that are kept or dropped together, since templates insist on the order of roles.
struct Run {
  std::string_view opening_role;
  std::size_t least = 0;
  std::size_t most = 0;
  std::int64_t tokens = 0;
};

// Where the last runs of the messages start that fit in the limits.
std::size_t start_of_last(const Model::Impl& model, std::span<const Message> messages, Run limits,
                          std::int64_t trained_length) {
  constexpr std::int64_t kMarkupTokens = 5;
  std::size_t start = messages.size();
  for (std::size_t i = start, runs = 0; i-- > 0 && runs < limits.most;) {
    const Message& message = messages[i];
    if (message.role == "system") continue;
    const models::Segment kept{shortened(message, trained_length) + message.fields};
    limits.tokens -= kMarkupTokens + std::ssize(encode_prompt(model, {&kept, 1}).tokens);
    if (limits.tokens < 0 && runs >= limits.least) break;
    if (message.role != limits.opening_role && i > 0) continue;
    start = i;
    ++runs;
  }
  return start;
}

// The last user's message is `asking`, and has that question.
Abridgement abridge(const Model::Impl& model, const Chat& chat, std::size_t asking, std::string_view question,
                    Intent intent, std::int64_t trained_length) {
  const std::span messages = chat.messages;
  const std::int64_t quarter = trained_length / 4;
  const std::size_t recent =
      start_of_last(model, messages.first(asking),
                    {"user", 0, kMostRecentTurns, recent_tokens_for(intent, trained_length)}, trained_length);
  // What follows the question is calls of tools, and their results.
  const std::size_t latest = asking + 1 +
                             start_of_last(model, messages.subspan(asking + 1),
                                           {"assistant", 1, messages.size(), quarter}, trained_length);

  Abridgement result{{.variables = chat.variables, .think = chat.think}};
  for (std::size_t i = 0; i < messages.size(); ++i) {
    const Message& message = messages[i];
    const bool kept = message.role == "system" || (recent <= i && i <= asking) || i >= latest;
    result.fates.push_back(!kept ? kDropped : is_bulky(message, trained_length) ? kShortened : kWhole);
    if (i == asking) result.asking = result.chat.messages.size();
    if (kept)
      result.chat.messages.push_back(
          {message.role,
           shortened(message, trained_length, i == asking ? std::optional(question) : std::nullopt),
           message.fields});
  }
  return result;
}

// Gives each contribution to the message, from `first` up to `end`, that is nearest to it in size.
void guess(std::span<Contribution> contributions, std::span<const models::Message> messages,
           std::size_t first, std::size_t end) {
  std::map<std::int64_t, std::size_t> by_size;
  for (std::size_t i = first; i < end; ++i)
    by_size[std::ssize(messages[i].content) + std::ssize(messages[i].fields)] = i;
  if (by_size.empty()) return;
  for (Contribution& contribution : contributions) {
    const std::int64_t size = contribution.extent.end - contribution.extent.begin;
    auto nearest = by_size.lower_bound(size);
    if (nearest == by_size.end() ||
        (nearest != by_size.begin() && size - std::prev(nearest)->first < nearest->first - size))
      --nearest;
    contribution.message = nearest->second;
  }
}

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

// Beside documents, old questions would be the best matches for new ones, and their answers may be out of
// date.
bool is_old_question(std::span<const Message> messages, std::size_t index) {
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
void add_spans(const Model::Impl& model, Extent extent, bool only_pictures, Span origin, Prompt& prompt) {
  const std::string_view text = prompt.text;
  std::int64_t counted = extent.begin;
  const auto add = [&](Extent part, const SharedPicture& picture) {
    if (part = trim(text, part); part.begin == part.end) return;
    if (only_pictures && !picture) return;
    origin.landmarks.front().line +=
        line_breaks(Extent{std::exchange(counted, part.begin), part.begin}.of(text));
    prompt.extents.push_back(part);
    Span& span = prompt.spans.emplace_back(origin);
    span.picture = picture;
    if (picture) span.heading = fmt::format("Image {}:\n", ++origin.image);
  };
  std::int64_t done = extent.begin;
  for (const Placeholder& found : find_placeholders(extent.of(text))) {
    const Extent picture{extent.begin + found.extent.begin, extent.begin + found.extent.end};
    add({std::exchange(done, picture.end), picture.begin}, nullptr);
    add(picture, model.images.holding(found.first_row));
  }
  add({done, extent.end}, nullptr);
}

// A question is on the pictures of its message. A follow-up without any is on the latest of the last few
// turns.
void attach_pictures(const Prompt& prompt, std::span<const Message> messages, std::int64_t asking,
                     Query& query) {
  const std::int64_t reach = query.follows_up() ? 2 * std::int64_t{kMostRecentTurns} : 0;
  for (std::int64_t index = asking; index >= std::max<std::int64_t>(asking - reach, 0); --index) {
    if (picture_rows(messages[index].content) == 0) continue;
    for (std::size_t i = 0; i < prompt.spans.size(); ++i) {
      if (prompt.spans[i].picture && prompt.spans[i].message == index)
        query.attached.push_back(prompt.extents[i]);
    }
    query.keeps_its_pictures = query.attached.empty();
    return;
  }
}

// Where the control tokens of a text are, from byte `start` on.
std::vector<Extent> control_extents(const Model::Impl& model, const models::Encoding& encoding,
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

std::vector<Contribution> attribute(const Segments& rendered, std::span<const models::Message> messages) {
  std::vector<Contribution> contributions;
  std::vector<std::string_view> texts;
  std::map<std::string_view, std::size_t> last_with_text;
  for (std::int64_t start = 0; const auto& [text, markup] : rendered) {
    const std::int64_t offset = std::exchange(start, start + std::ssize(text));
    const Extent own = trim(text, {0, std::ssize(text)});
    if (markup || own.begin >= own.end) continue;
    last_with_text[texts.emplace_back(own.of(text))] = contributions.size();
    contributions.push_back({{offset + own.begin, offset + own.end}});
  }

  // The messages that appear as they are anchor the others.
  std::size_t traced = 0;  // The contributions up to the last anchor.
  std::size_t next = 0;    // The message after that.
  for (std::size_t i = 0; i < messages.size(); ++i) {
    const std::string_view content = trimmed(messages[i].content);
    const auto last = last_with_text.find(content);
    if (last == last_with_text.end() || last->second < traced) continue;
    const std::size_t anchor =
        std::find(texts.begin() + static_cast<std::ptrdiff_t>(traced), texts.end(), content) - texts.begin();
    guess(std::span(contributions).subspan(traced, anchor - traced), messages, next, i);
    contributions[anchor].message = i;
    traced = anchor + 1;
    next = i + 1;
  }
  guess(std::span(contributions).subspan(traced), messages, next, messages.size());

  // A template may also move a message, and so pass over others.
  std::map<std::string_view, std::size_t> by_content;
  for (std::size_t i = 0; i < messages.size(); ++i) by_content.emplace(trimmed(messages[i].content), i);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    std::optional<std::size_t>& owner = contributions[i].message;
    const auto same = by_content.find(texts[i]);
    if (same != by_content.end() && (!owner || trimmed(messages[*owner].content) != texts[i]))
      owner = same->second;
  }
  return contributions;
}

std::optional<Query> query_in_chat(const Model::Impl& model, const Chat& chat, const Segments& rendered,
                                   std::int64_t trained_length, bool continued,
                                   const IntentClassifier* classifier, Prompt& prompt) {
  const std::string_view text = prompt.text;
  const std::span messages = chat.messages;
  const auto last = std::ranges::find(messages.rbegin(), messages.rend(), "user", &Message::role);
  if (last == messages.rend()) return std::nullopt;
  const std::size_t asking = messages.rend() - last - 1;
  const SplitMessage asked = split_message(last->content, classifier);
  // Whatever the earlier exchanges are, they do not change the intent.
  const std::vector<Exchange> any(asked.pasted.empty() && asking > 0 ? 1 : 0);
  const Intent intent = topic_of(any, without_placeholders(asked.question), classifier).intent;
  Abridgement abridged = abridge(model, chat, asking, asked.question, intent, trained_length);
  const auto bulky = [&](const Message& message) { return is_bulky(message, trained_length); };
  const bool names_documents = !prompt.spans.empty();
  const bool has_documents = names_documents || std::ranges::any_of(messages, [&](const Message& message) {
                               return (message.role == "user" || message.role == "tool") && bulky(message);
                             });
  std::vector<bool> searchable;
  searchable.reserve(messages.size());
  for (std::size_t i = 0; i < messages.size(); ++i) {
    searchable.push_back(abridged.fates[i] != Abridgement::Fate::kWhole &&
                         (bulky(messages[i]) || !has_documents || !is_old_question(messages, i)));
  }

  Query query;
  std::int64_t start = std::ssize(text);
  for (const models::Segment& segment : rendered) start -= std::ssize(segment.text);
  for (const auto& [within, index] : attribute(rendered, messages)) {
    if (!index || !searchable[*index]) continue;
    const Extent extent{start + within.begin, start + within.end};
    const Message& message = messages[*index];
    Extent searched = extent;
    // Such words are the question, and are reread as that.
    const bool only_pictures =
        abridged.fates[*index] == Abridgement::Fate::kShortened && words_beside_pictures(extent.of(text));
    if (*index == asking && extent.of(text) == trimmed(message.content)) {
      if (!only_pictures && !asked.pasted.empty()) {
        const Extent pasted = extent_in(trimmed(message.content), asked.pasted);
        searched = {extent.begin + pasted.begin, extent.begin + pasted.end};
      }
    } else if (const auto [pasted, question] = split_message(extent.of(text));
               !only_pictures && message.role == "user" && !pasted.empty() &&
               (asks(question) || abridged.fates[*index] == Abridgement::Fate::kShortened)) {
      searched = extent_in(text, pasted);
    }
    const std::string_view indent(message.content.data(),
                                  trim(message.content, {0, std::ssize(message.content)}).begin);
    const bool is_turn = message.role == "assistant" || !bulky(message);
    const std::int64_t line =
        1 + line_breaks(indent) + line_breaks(Extent{extent.begin, searched.begin}.of(text));
    add_spans(model, searched, only_pictures,
              {.kind = is_turn ? Span::Kind::kTurn : Span::Kind::kPaste,
               .heading = heading_of(message, *index, bulky(message)),
               .landmarks = {{0, line}},
               .message = static_cast<std::int64_t>(*index)},
              prompt);
  }
  query.question = without_placeholders(abridged.fates[asking] == Abridgement::Fate::kWhole
                                            ? asked.question
                                            : trimmed(abridged.chat.messages[abridged.asking].content));
  if (prompt.spans.empty() || (query.question.empty() && picture_rows(messages[asking].content) == 0))
    return std::nullopt;

  query.topic = topic_of(asked.pasted.empty() ? exchanges_of(abridged) : std::vector<Exchange>(),
                         query.question, classifier);
  const auto has_bulky = [&](std::string_view role) {
    return std::ranges::any_of(
        messages, [&](const Message& message) { return message.role == role && bulky(message); });
  };
  // "List all files" may be for an agent's tools. A last message that is not the user's is to be gone on
  // with, and one that is reread with a text of its own is on that.
  query.surveyable = asking + 1 == messages.size() && (asked.pasted.empty() || bulky(*last)) &&
                     (names_documents || has_bulky("user") ||
                      (!offers_tools(chat) &&
                       (has_documents || has_bulky("system") || query.topic.intent == Intent::kSummary)));
  if (const auto own = std::ranges::find(prompt.spans, static_cast<std::int64_t>(asking), &Span::message);
      own != prompt.spans.end())
    query.own_text = prompt.extents[own - prompt.spans.begin()].begin;
  query.system = instructions_of(abridged);
  query.searched = prompt.extents;
  query.end = query.searched.back().end;
  query.several_documents = query.searched.size() > 1;
  attach_pictures(prompt, messages, static_cast<std::int64_t>(asking), query);
  const Frame frame = frame_of(model.chat, {}, kFixedDate, chat.think.value_or(false));
  query.probe = frame_question(model, {{{kBreak}}, frame.closing}, query.question);
  query.layout = chat_layout(model, std::move(abridged.chat), abridged.asking, query.system, continued);
  return query;
}

std::optional<Query> query_in_text(const Model::Impl& model, std::int64_t start, bool markup,
                                   const IntentClassifier* classifier, Prompt& prompt) {
  const std::string_view text = prompt.text;
  const std::int64_t size = std::ssize(text);
  // In `plain` the control tokens are line breaks, and so part paragraphs.
  const std::vector<Extent> controls = control_extents(model, prompt.encoding, start);
  std::string plain(text);
  for (const Extent& control : controls)
    std::fill(plain.begin() + control.begin, plain.begin() + std::min(control.end, size), '\n');
  const auto [pasted, question] = split_message(std::string_view(plain).substr(start), classifier);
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
  prompt.extents = {searched};
  prompt.spans = {
      {.kind = Span::Kind::kPaste, .landmarks = {{0, 1 + line_breaks(text.substr(0, searched.begin))}}}};
  Query query{.question = std::string(question),
              .topic = topic_of({}, question, classifier),
              .end = searched.end,
              .searched = {searched},
              .probe = frame_question(model, {{{kBreak}}}, question)};
  query.layout = [markup, opening = std::string(text.substr(0, start)),
                  before = std::string(framed ? Extent{start, searched.begin}.of(text) : ""),
                  after = std::string(text.substr(cut))](const PassageText& passages) {
    return Segments{{opening, true}, {before + passages.text + after, markup}};
  };
  return query;
}

}  // namespace longreach
