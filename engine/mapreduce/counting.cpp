#include "engine/mapreduce/counting.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "engine/prompt/words.h"
#include "models/utf8.h"

namespace longreach {
namespace {

constexpr std::size_t kShownLines = 8;
constexpr std::int64_t kShownBytes = 160;
constexpr std::size_t kCitedLines = 20;

constexpr std::string_view kInstruction =
    "You choose what to grep for, so that the matching lines answer a question. Reply only with the shortest "
    "exact text in double quotes, spelled as in the lines. If a line must have several, quote each. Reply "
    "\"\" "
    "to count all lines, or NONE if no fixed text can decide it.";

// A request and its reply, by turns.
constexpr std::string_view kWorkedExamples[] = {
    "Lines:\n10:02 sshd: Failed password for bob\n10:03 sshd: Accepted password for ann\n\n"
    "Question: How many logins failed?",
    R"("Failed password")",
    "Lines:\nWARN db2 slow query\nINFO db2 backup done\nWARN web1 slow reply\n\nQuestion: db2 有多少条警告？",
    R"("WARN" "db2")",
    "Lines:\nThe miller was angry with his sons.\nAt dawn they left.\n\nQuestion: How many quarrels are "
    "there?",
    "NONE",
    "Lines:\nid,name\n1,Ann\n\nQuestion: How many lines are there?",
    R"("")"};

enum class Match : std::uint8_t { kExact, kAnyCase, kWithinWords };

std::int64_t occurrences_in(std::string_view line, std::string_view wanted, bool whole_words) {
  const auto joined = [&](std::size_t at) {
    return at > 0 && at < line.size() && std::isalnum(static_cast<unsigned char>(line[at - 1])) != 0 &&
           std::isalnum(static_cast<unsigned char>(line[at])) != 0;
  };
  std::int64_t count = 0;
  for (std::size_t at = 0; (at = line.find(wanted, at)) != std::string_view::npos;) {
    const bool matches = !whole_words || (!joined(at) && !joined(at + wanted.size()));
    count += matches ? 1 : 0;
    at += matches ? wanted.size() : 1;
  }
  return count;
}

Tally tally_by(const PromptMap& prompt, Filter filter, Match match) {
  if (match != Match::kExact) std::ranges::transform(filter, filter.begin(), lower_case);
  Tally found;
  for (const Extent& document : prompt.documents) {
    if (is_picture(document.of(prompt.text))) continue;
    for_each_line(prompt.text, document, [&](Extent extent) {
      const std::string_view own = extent.of(prompt.text);
      const std::string line = match == Match::kExact ? std::string(own) : lower_case(own);
      std::int64_t count = 1;
      for (const std::string& wanted : filter) {
        if (count > 0) count = occurrences_in(line, wanted, match != Match::kWithinWords);
      }
      if (count == 0) return;
      ++found.lines;
      found.occurrences += filter.size() == 1 ? count : 1;
      if (found.first_lines.size() < kCitedLines) found.first_lines.push_back(extent);
    });
  }
  return found;
}

// A line for each combination of the question's words, the fullest first, and then others that start in
// different ways.
std::vector<std::string_view> sample_lines(const PromptMap& prompt, std::string_view question) {
  constexpr std::size_t kMostKinds = 256;
  constexpr int kOpeningWords = 2;
  const Terms asked = terms_of(question);
  Stemmer stemmer;
  std::map<std::pair<Terms, std::string>, std::string_view> kinds;
  for (const Extent& document : prompt.documents) {
    if (is_picture(document.of(prompt.text))) continue;
    for_each_line(prompt.text, document, [&](Extent extent) {
      const std::string_view line = extent.of(prompt.text);
      Terms shared;
      std::string opening;
      std::int64_t first_shared = 0;
      for_each_word(line, [&, words = 0](Extent word) mutable {
        std::string term = stemmer.term_of(word.of(line));
        if (term.find_first_of("0123456789") == std::string::npos && words++ < kOpeningWords) opening += term;
        if (!asked.contains(term)) return;
        if (shared.empty()) first_shared = word.begin;
        shared.insert(std::move(term));
      });
      if (kinds.size() >= kMostKinds * (shared.empty() ? 1 : 2)) return;
      const std::int64_t begin = std::max<std::int64_t>(first_shared - kShownBytes / 2, 0);
      kinds.try_emplace(
          {std::move(shared), std::move(opening)},
          widen_to_characters(line, {begin, std::min(begin + kShownBytes, std::ssize(line))}).of(line));
    });
  }
  // No combination is shown again until each has been.
  std::multimap<std::pair<int, std::int64_t>, std::string_view> ranked;
  std::map<Terms, int> uses;
  for (const auto& [kind, line] : kinds) ranked.insert({{uses[kind.first]++, -std::ssize(kind.first)}, line});
  std::vector<std::string_view> lines;
  for (const auto& [rank, line] : ranked) {
    if (lines.size() < kShownLines) lines.push_back(line);
  }
  return lines;
}

bool is_chinese(std::string_view text) {
  bool han = false;
  for (; !text.empty(); text.remove_prefix(models::utf8::first(text).size)) {
    const char32_t code = models::utf8::first(text).code;
    if (0x3040 <= code && code <= 0x30FF) return false;  // Kana.
    han |= 0x4E00 <= code && code <= 0x9FFF;
  }
  return han;
}

}  // namespace

Chat filter_request(const PromptMap& prompt, std::string_view question) {
  Chat chat{.messages = {{"system", std::string(kInstruction)}}, .think = false};
  for (const std::string_view message : kWorkedExamples)
    chat.messages.push_back({chat.messages.size() % 2 == 1 ? "user" : "assistant", std::string(message)});
  chat.messages.push_back({"user", fmt::format("Lines:\n{}\n\nQuestion: {}",
                                               fmt::join(sample_lines(prompt, question), "\n"), question)});
  return chat;
}

std::optional<Filter> parse_filter(std::string_view reply) {
  reply = trimmed(reply);
  reply = reply.substr(0, reply.find('\n'));
  std::optional<Filter> filter;
  for (std::size_t open = reply.find('"'); open != std::string_view::npos; open = reply.find('"')) {
    const std::size_t close = reply.find('"', open + 1);
    if (close == std::string_view::npos) break;
    if (!filter) filter.emplace();
    if (const std::string_view wanted = trimmed(reply.substr(open + 1, close - open - 1)); !wanted.empty())
      filter->emplace_back(wanted);
    reply.remove_prefix(close + 1);
  }
  return filter;
}

Tally tally(const PromptMap& prompt, const Filter& filter) {
  for (const Match match : {Match::kExact, Match::kAnyCase}) {
    if (Tally found = tally_by(prompt, filter, match); found.lines > 0) return found;
  }
  return tally_by(prompt, filter, Match::kWithinWords);
}

std::string describe_tally(const Tally& tally, const Filter& filter, std::string_view question) {
  const auto& [lines, occurrences, first_lines] = tally;
  if (is_chinese(question)) {
    if (filter.empty()) return fmt::format("共 {} 行（不计空行）。", lines);
    if (occurrences > lines)
      return fmt::format("“{}”出现 {} 次，分布在 {} 行。", filter.front(), occurrences, lines);
    return fmt::format("有 {} 行包含“{}”。", lines, fmt::join(filter, "”和“"));
  }
  const std::string counted = fmt::format("{} line{}", lines, lines == 1 ? "" : "s");
  if (filter.empty()) return fmt::format("{}, without blank ones.", counted);
  if (occurrences > lines)
    return fmt::format(R"("{}" occurs {} times, on {}.)", filter.front(), occurrences, counted);
  return fmt::format(R"({} {} "{}".)", counted, lines == 1 ? "has" : "have", fmt::join(filter, R"(" and ")"));
}

}  // namespace longreach
