#include "engine/chat/inquiry.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "engine/search/words.h"

namespace longreach {
namespace {

using enum Step::Kind;

// About 512 tokens, and 256.
constexpr std::int64_t kLongMessageBytes = 2048;
constexpr std::int64_t kLongestQuestionBytes = 1024;
constexpr std::size_t kMostRecentTurns = 4;
// With more words of its own, a question can be searched for by itself, whatever pronouns it has.
constexpr std::size_t kMostFollowUpWords = 3;
// An answer's start names what "he" or "that" will mean.
constexpr std::int64_t kTopicalAnswerBytes = 200;

const std::set<std::string> kPointingWords = {
    "about", "also", "and", "but",  "else",  "he",   "her",  "him",   "his",   "it",   "its",  "more", "one",
    "same",  "she",  "so",  "that", "their", "them", "then", "there", "these", "they", "this", "those"};
// These point back only at the start, as in "and the second?" or "what about Tuesday?".
const std::set<std::string> kOpeningWords = {"about", "and", "but", "so"};

bool asks(std::string_view text) { return text.ends_with('?') || text.ends_with("？"); }

std::vector<Turn> turns_of(const Transcript& transcript) {
  std::vector<Turn> turns;
  for (std::size_t i = 0; i < transcript.pieces.size(); ++i) {
    if (transcript.pieces[i].kind == kTurn && transcript.pieces[i].starts_step)
      turns.push_back({transcript.extents[i], transcript.extents[i + 1]});
  }
  return turns;
}

std::string topic_of(std::string_view text, std::span<const Turn> turns, std::string_view question) {
  std::string topic(question);
  if (turns.empty() || !is_follow_up(question)) return topic;
  for (const Turn& turn : turns | std::views::reverse | std::views::take(kMostRecentTurns)) {
    topic.append("\n").append(turn.question.of(text));
    if (!is_follow_up(turn.question.of(text))) break;
  }
  const std::string_view answer = turns.back().answer.of(text);
  return topic.append("\n").append(
      widen_to_characters(answer, {0, std::min(std::ssize(answer), kTopicalAnswerBytes)}).of(answer));
}

}  // namespace

SplitMessage split_message(std::string_view message) {
  const auto trimmed = [&](std::int64_t begin, std::int64_t end) {
    return trim(message, {begin, end}).of(message);
  };
  message = trimmed(0, std::ssize(message));
  const std::int64_t size = std::ssize(message);
  if (size <= kLongMessageBytes) return {{}, message};

  for (const std::string_view separator : {"\n\n", "\n"}) {
    const auto first = static_cast<std::int64_t>(message.find(separator));
    const auto last = static_cast<std::int64_t>(message.rfind(separator));
    if (first < 0) continue;
    const std::string_view opening = trimmed(0, first);
    if (!asks(message) && first <= kLongestQuestionBytes && (asks(opening) || opening.ends_with(':')))
      return {trimmed(first, size), opening};
    if (size - last <= kLongestQuestionBytes) return {trimmed(0, last), trimmed(last, size)};
  }
  const Extent end = widen_to_characters(message, {size - kLongestQuestionBytes, size});
  const std::int64_t cut = split_sentences(message, end).back().begin;
  return {trimmed(0, cut), trimmed(cut, size)};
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

Inquiry inquire(const Transcript& transcript, std::string_view question, std::int64_t recent_tokens) {
  const PromptMap map = transcript.map();
  const std::vector<Turn> turns = turns_of(transcript);
  Inquiry inquiry{question, topic_of(map.text, turns, question)};
  for (const Turn& turn : turns | std::views::reverse | std::views::take(kMostRecentTurns)) {
    recent_tokens -= map.token_at(turn.answer.end) - map.token_at(turn.question.begin);
    if (recent_tokens < 0) break;
    inquiry.recent.insert(inquiry.recent.begin(), turn);
  }

  // Old questions on a text would be the best matches for new ones, and their answers may be out of date.
  const bool has_texts = transcript.pieces.size() > 2 * turns.size();
  for (std::size_t i = 0, turn = 0; i < transcript.pieces.size(); ++i) {
    bool hidden = false;
    if (transcript.pieces[i].kind == kTurn) {
      const std::size_t index = transcript.pieces[i].starts_step ? turn : turn++;
      hidden = index + inquiry.recent.size() >= turns.size() ||
               (has_texts && asks(turns[index].question.of(map.text)));
    }
    const Extent& extent = transcript.extents[i];
    if (extent.begin < extent.end) (hidden ? inquiry.hidden : inquiry.searched).push_back(extent);
  }
  return inquiry;
}

}  // namespace longreach
