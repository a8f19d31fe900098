#include "engine/prompt/message.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "engine/prompt/prompt.h"
#include "engine/prompt/words.h"

namespace longreach {
namespace {

// About 512 tokens, and 256.
constexpr std::int64_t kLongMessageBytes = 2048;
constexpr std::int64_t kLongestQuestionBytes = 1024;
// With more words of its own, a question can be searched for by itself, whatever pronouns it has.
constexpr std::size_t kMostFollowUpWords = 3;
// An answer's start names what "he" or "that" will mean.
constexpr std::int64_t kTopicalAnswerBytes = 200;

const std::set<std::string> kPointingWords = {
    "about", "also", "and", "but",  "else",  "he",   "her",  "him",   "his",   "it",   "its",  "more", "one",
    "same",  "she",  "so",  "that", "their", "them", "then", "there", "these", "they", "this", "those"};
// These point back only at the start, as in "and the second?" or "what about Tuesday?".
const std::set<std::string> kOpeningWords = {"about", "and", "but", "so"};

const std::set<std::string> kSummaryWords = {"gist", "overview", "synopsis", "themes"};
// These ask for the whole only at the start.
const std::set<std::string> kListingWords = {"enumerate", "list", "outline"};
const std::set<std::string> kRequestWords = {
    "answer", "are",   "can",       "compare",   "could", "count",     "describe", "did",
    "do",     "does",  "explain",   "extract",   "find",  "give",      "how",      "identify",
    "is",     "list",  "name",      "please",    "q",     "question",  "quote",    "repeat",
    "say",    "show",  "summarise", "summarize", "tell",  "translate", "what",     "when",
    "where",  "which", "who",       "whose",     "why",   "write"};

std::string_view start_of(std::string_view answer) {
  return widen_to_characters(answer, {0, std::min(std::ssize(answer), kTopicalAnswerBytes)}).of(answer);
}

// From 0 to 5: how much a paragraph reads like a request.
int urgency_of(std::string_view paragraph) {
  std::string first;
  int words = 0;
  for_each_word(paragraph, [&](Extent word) {
    if (words++ == 0) first = lower_case(word.of(paragraph));
  });
  const int ending = asks(paragraph) ? 3 : paragraph.ends_with(':') ? 1 : 0;
  return ending + (words > 1 && kRequestWords.contains(first) ? 2 : 0);
}

struct Cut {
  std::int64_t byte = 0;
  int urgency = 0;
};

// Where to cut off the most urgent of the paragraphs at one end of a message, with those outside it.
std::optional<Cut> cut_at_end(std::string_view message, std::string_view separator, bool start) {
  // Options or a cue may follow a question, but the text's own questions lie further in too.
  constexpr int kInnerHandicap = 2;
  const std::int64_t size = std::ssize(message);
  std::optional<Cut> best;
  for (Extent rest{0, size};;) {
    const std::size_t found = start ? rest.of(message).find(separator) : rest.of(message).rfind(separator);
    const std::int64_t byte = rest.begin + static_cast<std::int64_t>(found);
    if (found == std::string_view::npos || (start ? byte : size - byte) > kLongestQuestionBytes) return best;
    const Extent paragraph = trim(message, start ? Extent{rest.begin, byte} : Extent{byte, rest.end});
    const int urgency = urgency_of(paragraph.of(message)) - (best ? kInnerHandicap : 0);
    if (!best || urgency > best->urgency) best = {byte, urgency};
    rest = trim(message, start ? Extent{byte, rest.end} : Extent{rest.begin, byte});
  }
}

// By paragraphs if they are short enough, else by lines, else by sentences.
Cut cut_at_end(std::string_view message, bool start) {
  for (const std::string_view separator : {"\n\n", "\n"}) {
    if (const std::optional<Cut> cut = cut_at_end(message, separator, start)) return *cut;
  }
  const std::int64_t from = start ? 0 : std::ssize(message) - kLongestQuestionBytes;
  const std::vector<Extent> sentences =
      split_sentences(message, widen_to_characters(message, {from, from + kLongestQuestionBytes}));
  const Extent sentence = start ? sentences.front() : sentences.back();
  return {start ? sentence.end : sentence.begin, urgency_of(sentence.of(message))};
}

}  // namespace

bool asks(std::string_view text) { return text.ends_with('?') || text.ends_with("？"); }

std::int64_t reading_bytes(std::string_view message) {
  constexpr std::int64_t kBytesPerToken = 4;
  return std::ssize(message) + kBytesPerToken * picture_rows(message);
}

SplitMessage split_message(std::string_view message) {
  const auto trimmed = [&](std::int64_t begin, std::int64_t end) {
    return trim(message, {begin, end}).of(message);
  };
  message = trimmed(0, std::ssize(message));
  const std::int64_t size = std::ssize(message);
  if (reading_bytes(message) <= kLongMessageBytes) return {{}, message};
  if (const std::vector<Placeholder> placeholders = find_placeholders(message); !placeholders.empty()) {
    // The question is in the text that follows the pictures, or else in that before them.
    const std::string_view after = trimmed(placeholders.back().extent.end, size);
    const std::string_view text = after.empty() ? trimmed(0, placeholders.front().extent.begin) : after;
    std::int64_t cut = after.empty() ? std::ssize(text) : 0;
    if (std::ssize(text) > kLongMessageBytes) cut = cut_at_end(text, after.empty()).byte;
    cut += text.data() - message.data();
    if (after.empty()) return {trimmed(cut, size), trimmed(0, cut)};
    return {trimmed(0, cut), trimmed(cut, size)};
  }
  const Cut first = cut_at_end(message, true);
  const Cut last = cut_at_end(message, false);
  if (first.urgency > last.urgency) return {trimmed(first.byte, size), trimmed(0, first.byte)};
  return {trimmed(0, last.byte), trimmed(last.byte, size)};
}

std::optional<std::string> words_beside_pictures(std::string_view message) {
  std::vector<Placeholder> placeholders = find_placeholders(message);
  if (placeholders.empty()) return std::nullopt;
  placeholders.push_back({{std::ssize(message), std::ssize(message)}});
  std::string words;
  for (std::int64_t done = 0; const Placeholder& placeholder : placeholders) {
    const std::string_view part =
        trim(message, {std::exchange(done, placeholder.extent.end), placeholder.extent.begin}).of(message);
    if (!part.empty()) words.append(words.empty() ? "" : "\n").append(part);
    if (std::ssize(words) > kLongMessageBytes) return std::nullopt;
  }
  return words;
}

bool is_follow_up(std::string_view question) {
  const auto own_words = std::ranges::count_if(content_words(question), [](const Word& word) {
    return !kPointingWords.contains(lower_case(word.text));
  });
  bool points = false;
  for_each_word(question, [&, index = 0](Extent extent) mutable {
    const std::string word = lower_case(extent.of(question));
    points |= kPointingWords.contains(word) && (index < 2 || !kOpeningWords.contains(word));
    ++index;
  });
  return own_words == 0 || (points && std::cmp_less_equal(own_words, kMostFollowUpWords));
}

std::string topic_of(std::span<const Exchange> earlier, std::string_view question) {
  std::string topic(question);
  if (earlier.empty() || !is_follow_up(question)) return topic;
  for (const Exchange& exchange : earlier | std::views::reverse | std::views::take(kMostRecentTurns)) {
    topic.append("\n").append(exchange.question);
    if (!is_follow_up(exchange.question)) break;
  }
  return topic.append("\n").append(start_of(earlier.back().answer));
}

bool is_summary_word(const std::string& word) {
  return word.starts_with("summar") || kSummaryWords.contains(word);
}

bool asks_of_the_whole(std::string_view question) {
  bool whole = false;
  for_each_word(question, [&, first = true](Extent extent) mutable {
    const std::string word = lower_case(extent.of(question));
    whole |= is_summary_word(word) || (std::exchange(first, false) && kListingWords.contains(word));
  });
  return whole;
}

}  // namespace longreach
