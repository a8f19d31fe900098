#include "engine/prompt/message.h"

#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "engine/prompt/prompt.h"

namespace longreach {
namespace {

// A question is looked for so far from each end, among so many parts.
constexpr std::int64_t kReachBytes = 4096;
constexpr std::size_t kMostParts = 32;
constexpr std::int64_t kLongestPartBytes = 512;
// Rules or options may lie outside a question, but the text's own questions lie further in too. These come
// off the score of a part that is not the outermost, and the second for each byte outside it that is no such
// rule.
constexpr float kInnerHandicap = 0.1F;
constexpr float kHandicapPerByte = 0.15F / 1024;
constexpr float kStartHandicap = 0.1F;  // More questions follow their text than lead it.
constexpr float kQuestionMarkBonus = 0.25F;
// Below this, nothing reads like a request.
constexpr float kLeastRequest = 0.35F;
// A needless join costs a search little, so it is made on less than the best score.
constexpr float kLeastFollowUp = 0.3F;
// Without a classifier, what is as short as "and when was that?" is taken for one.
constexpr std::int64_t kShortQuestionBytes = 24;
// An answer's start names what "he" or "that" will mean.
constexpr std::int64_t kTopicalAnswerBytes = 200;

std::string_view start_of(std::string_view text, std::int64_t bytes) {
  return widen_to_characters(text, {0, std::min(std::ssize(text), bytes)}).of(text);
}

// Paragraphs, or the lines of a long one, or the sentences of a long line.
std::vector<Extent> parts_of(std::string_view text, Extent rest) {
  std::vector<Extent> parts;
  const auto add_if_short = [&](Extent part) {
    if (part.end - part.begin <= kLongestPartBytes) parts.push_back(part);
    return part.end - part.begin <= kLongestPartBytes;
  };
  while ((rest = trim(text, rest)).begin < rest.end) {
    const std::int64_t end = rest.begin + std::ssize(rest.of(text).substr(0, rest.of(text).find("\n\n")));
    const Extent paragraph = trim(text, {std::exchange(rest.begin, end), end});
    if (add_if_short(paragraph)) continue;
    for_each_line(text, paragraph, [&](Extent line) {
      if (!add_if_short(line))
        for_each_sentence(text, line, [&](Extent sentence) { parts.push_back(sentence); });
    });
  }
  return parts;
}

struct Part {
  Extent extent;
  IntentScores scores;
  float request = 0;
};

// Those near one end of a text, from that end on.
std::vector<Part> parts_at(std::string_view text, bool start, const IntentClassifier* classifier) {
  const std::int64_t size = std::ssize(text);
  const std::int64_t reach = std::min(kReachBytes, size);
  std::vector<Extent> extents =
      parts_of(text, widen_to_characters(text, start ? Extent{0, reach} : Extent{size - reach, size}));
  if (!start) std::ranges::reverse(extents);
  extents.resize(std::min(extents.size(), kMostParts));
  std::vector<std::string_view> texts;
  texts.reserve(extents.size());
  for (const Extent& extent : extents) texts.push_back(start_of(extent.of(text), kLongestPartBytes));
  const std::vector<IntentScores> scores =
      classifier != nullptr ? classifier->score(texts) : std::vector<IntentScores>(texts.size());

  std::vector<Part> parts;
  float outside = 0;
  for (std::size_t i = 0; i < extents.size(); ++i) {
    const float mark = !asks(extents[i].of(text)) ? 0 : classifier != nullptr ? kQuestionMarkBonus : 1;
    parts.push_back({extents[i], scores[i],
                     scores[i].request() + mark - (i > 0 ? kInnerHandicap + kHandicapPerByte * outside : 0)});
    if (scores[i].best() != Intent::kChat) outside += static_cast<float>(extents[i].end - extents[i].begin);
  }
  return parts;
}

struct Cut {
  std::int64_t byte = 0;
  float request = 0;
};

// Where to cut off the likeliest request at one end of a message, or else the outermost part.
Cut cut_at_end(std::string_view message, bool start, const IntentClassifier* classifier) {
  const std::int64_t size = std::ssize(message);
  std::vector<Part> parts = parts_at(message, start, classifier);
  const auto cut_of = [&](const Part& part) { return start ? part.extent.end : part.extent.begin; };
  // Some text has to be left.
  std::erase_if(parts, [&](const Part& part) { return cut_of(part) == (start ? size : 0); });
  if (parts.empty())
    return {start ? 0 : widen_to_characters(message, {size - kLongestPartBytes, size}).begin, 0};
  const Part& best = *std::ranges::max_element(parts, {}, &Part::request);
  return best.request < kLeastRequest ? Cut{cut_of(parts.front()), 0} : Cut{cut_of(best), best.request};
}

// As "Translate this: ..." does, which is then not on the documents.
bool brings_its_text(std::string_view question, std::span<const Part> parts, const Part& request) {
  constexpr std::int64_t kParagraphBytes = 200;
  std::int64_t bytes = 0;
  for (const Part& part : parts) {
    if (&part != &request && part.scores.best() != Intent::kChat)
      bytes += part.extent.end - part.extent.begin;
  }
  if (request.scores.best() != Intent::kRewrite) return bytes >= kParagraphBytes;
  const std::string_view own = request.extent.of(question);
  const auto leads_on = [&](std::string_view colon) {
    return own.find(colon) != std::string_view::npos && !own.ends_with(colon);
  };
  return bytes > 0 || leads_on(": ") || leads_on("：");
}

Topic topic_alone(std::string_view question, const IntentClassifier* classifier) {
  if (classifier == nullptr)
    return {std::ssize(question) <= kShortQuestionBytes ? Intent::kFollowUp : Intent::kLookup,
            std::string(question)};
  std::vector<Part> parts = parts_at(question, true, classifier);
  if (parts.empty()) return {};
  if (parts.back().extent.end < trim(question, {0, std::ssize(question)}).end)
    std::ranges::copy(parts_at(question, false, classifier), std::back_inserter(parts));
  const Part& best = *std::ranges::max_element(parts, {}, &Part::request);
  Topic topic{best.scores.best()};
  // A question on a number splits its vote between two intents, which on a log mean the same.
  if (topic.intent == Intent::kLookup || topic.intent == Intent::kHowMany) {
    const float number = best.scores.of(Intent::kHowMany) + best.scores.of(Intent::kCount);
    topic.intent = number > best.scores.of(Intent::kLookup) ? Intent::kHowMany : Intent::kLookup;
  }
  if ((topic.intent == Intent::kLookup || topic.intent == Intent::kHowMany) &&
      best.scores.of(Intent::kFollowUp) >= kLeastFollowUp)
    topic.intent = Intent::kFollowUp;
  if (needs_whole_text(topic.intent) && brings_its_text(question, parts, best)) topic.intent = Intent::kText;
  // The other parts of a short question, such as its options, are searched for too.
  for (const Part& part : parts) {
    if (&part == &best || (std::ssize(question) <= kLongestPartBytes && part.scores.best() != Intent::kChat))
      topic.words.append(topic.words.empty() ? "" : "\n").append(part.extent.of(question));
  }
  return topic;
}

}  // namespace

bool asks(std::string_view text) { return text.ends_with('?') || text.ends_with("？"); }

std::int64_t reading_bytes(std::string_view message) {
  constexpr std::int64_t kBytesPerToken = 4;
  return std::ssize(message) + kBytesPerToken * picture_rows(message);
}

SplitMessage split_message(std::string_view message, const IntentClassifier* classifier) {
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
    if (std::ssize(text) > kLongMessageBytes) cut = cut_at_end(text, after.empty(), classifier).byte;
    cut += text.data() - message.data();
    if (after.empty()) return {trimmed(cut, size), trimmed(0, cut)};
    return {trimmed(0, cut), trimmed(cut, size)};
  }
  const Cut first = cut_at_end(message, true, classifier);
  const Cut last = cut_at_end(message, false, classifier);
  if (first.request > last.request + kStartHandicap)
    return {trimmed(first.byte, size), trimmed(0, first.byte)};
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

Topic topic_of(std::span<const Exchange> earlier, std::string_view question,
               const IntentClassifier* classifier) {
  Topic topic = topic_alone(question, classifier);
  if (topic.intent == Intent::kChat && earlier.empty()) topic.intent = Intent::kText;
  if (topic.intent != Intent::kFollowUp) return topic;
  if (earlier.empty()) return {Intent::kLookup, std::move(topic.words)};
  for (const Exchange& exchange : earlier | std::views::reverse | std::views::take(kMostRecentTurns)) {
    const auto [intent, words] = topic_alone(exchange.question, classifier);
    topic.words.append("\n").append(words);
    if (intent != Intent::kFollowUp && intent != Intent::kChat) break;
  }
  topic.words.append("\n").append(start_of(earlier.back().answer, kTopicalAnswerBytes));
  return topic;
}

}  // namespace longreach
