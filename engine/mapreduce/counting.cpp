#include "engine/mapreduce/counting.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <map>
#include <ranges>
#include <set>

#include "engine/prompt/words.h"
#include "models/utf8.h"

namespace longreach {
namespace {

constexpr std::size_t kShownLines = 10;
constexpr std::int64_t kShownBytes = 192;
constexpr std::int64_t kSampledBytes = 512;
constexpr std::size_t kCitedLines = 20;

constexpr std::string_view kInstruction =
    "You turn a question about a file into a grep -c command. Use a few words exactly as they are spelled in "
    "the sample lines, in which # stands for any number. If the question is about all lines, use \"\".";
constexpr std::string_view kCommand = "grep -c \"";
constexpr std::string_view kNoFilter = "?";

// Lines and a question, and the filter. Only prose gets the last: on a log, a model takes that way out too
// often.
constexpr std::pair<std::string_view, std::string_view> kWorkedExamples[] = {
    {"# till: card declined for order #\n# till: card accepted for order #\n\nHow many payments were "
     "refused?",
     "card declined"},
    {"WARN # low toner\nINFO # job printed\n\n打印完成了几次？", "job printed"},
    {"oven: tray A is overdue\noven: tray A loaded\n\nHow many overdue warnings are there?", "is overdue"},
    {"# bakery.oven: heating to #\n# bakery.oven: door open\n# bakery.mixer: started\n\nHow many entries "
     "has the oven written altogether?",
     "bakery.oven"},
    {"# door opened\n# door shut\n\nHow many lines are in this file?", ""},
    {"The miller was angry with his sons.\nAt dawn they left.\n\nHow many different people quarrel?",
     kNoFilter}};

enum class Match : std::uint8_t { kExact, kAnyCase, kWithinWords };

bool has_digit(std::string_view text) { return text.find_first_of("0123456789") != std::string_view::npos; }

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
  Tally found{.filter = filter};
  if (match != Match::kExact) std::ranges::transform(filter, filter.begin(), lower_case);
  for (const Extent& document : prompt.documents) {
    if (is_picture(document.of(prompt.text))) continue;
    for_each_line(prompt.text, document, [&](Extent extent) {
      const std::string_view own = extent.of(prompt.text);
      const std::string line = match == Match::kExact ? std::string(own) : lower_case(own);
      std::int64_t count = 1;
      for (const std::string& wanted : filter) {
        if (count > 0)
          count = occurrences_in(line, wanted, match != Match::kWithinWords || has_digit(wanted));
      }
      ++found.all_lines;
      if (count == 0) return;
      ++found.lines;
      found.occurrences += filter.size() == 1 ? count : 1;
      if (found.first_lines.size() < kCitedLines) found.first_lines.push_back(extent);
    });
  }
  return found;
}

// Where a number stands in its line: after which word, and how many numbers later.
using Field = std::pair<std::string_view, int>;

// Calls visit(word, field) on each word with a digit, and visit(word, nothing) on the others.
void for_each_field(std::string_view line, const std::function<void(Extent, std::optional<Field>)>& visit) {
  Field field;
  std::int64_t last_word = -1;
  for_each_word(line, [&](Extent word) {
    if (word.end <= last_word) return;  // It is a part of the last.
    last_word = word.end;
    const bool number = has_digit(word.of(line));
    field = number ? Field{field.first, field.second + 1} : Field{word.of(line), 0};
    visit(word, number ? std::optional(field) : std::nullopt);
  });
}

// Numbers that tell kinds of line apart, as an HTTP status does: they have three or four digits, and a few
// of them fill their field again and again.
class Codes {
 public:
  void add(std::string_view line) {
    for_each_field(line, [&](Extent word, std::optional<Field> field) {
      if (!field || (fields_.size() == kMostFields && !fields_.contains(*field))) return;
      Values& values = fields_[*field];
      if (!looks_like_one(line, word)) {
        ++values.misfits;
        return;
      }
      ++values.uses;
      if (values.distinct.size() <= kMostValues) values.distinct.insert(word.of(line));
    });
  }

  bool has(std::string_view line, Extent word, const Field& field) const {
    const auto found = fields_.find(field);
    if (found == fields_.end() || !looks_like_one(line, word)) return false;
    const auto& [distinct, uses, misfits] = found->second;
    return distinct.size() > 1 && distinct.size() <= kMostValues &&
           uses >= kLeastUsesEach * std::max(distinct.size(), misfits);
  }

 private:
  static constexpr std::size_t kMostFields = 4096;
  static constexpr std::size_t kMostValues = 12;
  static constexpr std::size_t kLeastUsesEach = 8;

  struct Values {
    std::set<std::string_view> distinct;
    std::size_t uses = 0;
    std::size_t misfits = 0;
  };

  // No part of a date, an address or a fraction does, nor the process id in app[811].
  static bool looks_like_one(std::string_view line, Extent word) {
    const std::string_view digits = word.of(line);
    const std::string_view after = line.substr(word.end, 2);
    return (digits.size() == 3 || digits.size() == 4) &&
           digits.find_first_not_of("0123456789") == std::string_view::npos && word.begin > 0 &&
           line.substr(word.begin - 1, 1).find_first_of(".-/_[") != 0 &&
           (after.find_first_of(".-/_") != 0 || !has_digit(after));
  }

  std::map<Field, Values> fields_;
};

// With one # for each run of numbers, but for codes and those that the question names.
std::string masked(std::string_view line, const Terms& asked, const Codes& codes) {
  std::string text;
  std::int64_t done = 0;
  bool in_run = false;
  for_each_field(line, [&](Extent word, std::optional<Field> field) {
    const bool masks = field && !codes.has(line, word, *field) && !asked.contains(lower_case(word.of(line)));
    if (!masks || !in_run) text.append(Extent{done, word.begin}.of(line)).append(masks ? "#" : word.of(line));
    done = word.end;
    in_run = masks;
  });
  return text.append(line.substr(done));
}

std::string_view stretch_of(std::string_view text, std::int64_t begin, std::int64_t bytes) {
  return widen_to_characters(text, {begin, std::min(begin + bytes, std::ssize(text))}).of(text);
}

// Its start, and any of the question's words that would be cut off.
std::string shortened(std::string_view line, const Terms& asked, Stemmer& stemmer) {
  constexpr std::int64_t kHalf = kShownBytes / 2;
  std::optional<std::int64_t> late;
  if (std::ssize(line) > kShownBytes) {
    for_each_word(line, [&](Extent word) {
      if (!late && word.end > kShownBytes && asked.contains(stemmer.term_of(word.of(line))))
        late = word.begin;
    });
  }
  if (!late) return std::string(stretch_of(line, 0, kShownBytes));
  return fmt::format("{} ... {}", stretch_of(line, 0, kHalf),
                     stretch_of(line, std::max(*late - kHalf / 3, kHalf), kHalf));
}

struct Sample {
  std::vector<std::string> lines;
  bool prose = false;  // Whether most lines have no number.
};

// The commonest first. With a classifier, those go by how near they are to the question, which may be in
// another language.
std::vector<std::string_view> likeliest_kinds(const std::map<std::string, std::int64_t>& uses,
                                              std::string_view question, const IntentClassifier* classifier) {
  constexpr std::size_t kEmbeddedKinds = 256;
  std::multimap<double, std::string_view, std::greater<>> ranked;
  for (const auto& [kind, count] : uses) ranked.emplace(count, kind);
  std::vector<std::string_view> kinds;
  std::ranges::copy(ranked | std::views::values, std::back_inserter(kinds));
  if (classifier == nullptr) return kinds;
  ranked.clear();
  const std::span common = std::span(kinds).first(std::min(kinds.size(), kEmbeddedKinds));
  for (auto kind = common.begin(); const float cosine : classifier->nearness(question, common))
    ranked.emplace(cosine, *kind++);
  std::ranges::copy(ranked | std::views::values, kinds.begin());
  return kinds;
}

// The likeliest line for each combination of the question's words, the fullest first, and then other likely
// ones.
Sample sample_lines(const PromptMap& prompt, std::string_view question, const IntentClassifier* classifier) {
  constexpr std::size_t kMostKinds = 4096;
  const Terms asked = terms_of(question);
  Stemmer stemmer;
  std::map<std::string, std::int64_t> kinds;
  std::int64_t plain_lines = 0;  // Less the others.
  const auto for_each_start = [&](const auto& visit) {
    for (const Extent& document : prompt.documents) {
      if (is_picture(document.of(prompt.text))) continue;
      for_each_line(prompt.text, document,
                    [&](Extent line) { visit(stretch_of(line.of(prompt.text), 0, kSampledBytes)); });
    }
  };
  Codes codes;
  for_each_start([&](std::string_view line) { codes.add(line); });
  for_each_start([&](std::string_view line) {
    plain_lines += has_digit(line) ? -1 : 1;
    const std::string kind = shortened(masked(line, asked, codes), asked, stemmer);
    if (kinds.size() < kMostKinds || kinds.contains(kind)) ++kinds[kind];
  });

  // One that brings hardly a new word, such as the same event on another day, comes last. A new
  // code is enough.
  std::multimap<std::int64_t, std::string_view> ranked;
  std::set<Terms> combinations;
  std::set<std::string> known;
  for (const std::string_view kind : likeliest_kinds(kinds, question, classifier)) {
    Terms shared;
    int fresh = 0;
    for (const std::string& term : terms_of(kind)) {
      if (asked.contains(term)) shared.insert(term);
      if (known.insert(term).second) fresh += has_digit(term) ? 2 : 1;
    }
    const bool first = combinations.insert(shared).second;
    ranked.emplace(first ? -std::ssize(shared) : fresh > 1 ? 1 : 2, kind);
  }
  Sample sample{.prose = plain_lines > 0};
  for (const auto& [rank, line] : ranked) {
    if (sample.lines.size() < kShownLines) sample.lines.emplace_back(line);
  }
  return sample;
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

bool are_records(std::string_view text, std::span<const Extent> documents) {
  constexpr std::int64_t kSampleBytes = 32 << 10;
  constexpr std::size_t kSampledDocuments = 16;
  std::set<std::string> kinds;
  std::size_t lines = 0;
  for (const Extent& document : documents.last(std::min(documents.size(), kSampledDocuments))) {
    for_each_line(
        text, {std::max(document.begin, document.end - kSampleBytes), document.end}, [&](Extent line) {
          // Braces and rules repeat in any text, but have no number.
          kinds.insert(has_digit(line.of(text)) ? masked(line.of(text), {}, {}) : std::to_string(lines));
          ++lines;
        });
  }
  return 2 * kinds.size() < lines;
}

FilterRequest filter_request(const PromptMap& prompt, std::string_view question,
                             const IntentClassifier* classifier) {
  Chat chat{.messages = {{"system", std::string(kInstruction)}}, .think = false};
  const auto [lines, prose] = sample_lines(prompt, question, classifier);
  for (const auto& [asked, filter] : kWorkedExamples) {
    if (filter == kNoFilter && !prose) continue;
    chat.messages.push_back({"user", std::string(asked)});
    chat.messages.push_back({"assistant", fmt::format("{}{}\"", kCommand, filter)});
  }
  chat.messages.push_back({"user", fmt::format("{}\n\n{}", fmt::join(lines, "\n"), question)});
  chat.messages.push_back({"assistant", std::string(kCommand)});
  return {std::move(chat), prose};
}

std::optional<Filter> parse_filter(std::string_view reply) {
  const std::size_t end = reply.find_first_of("\"\n");
  if (end == std::string_view::npos || reply[end] != '"' || reply.substr(0, end) == kNoFilter)
    return std::nullopt;
  Filter filter;
  // The punctuation between two numbers is no filter.
  for (const auto part : std::views::split(reply.substr(0, end), '#')) {
    if (const std::string_view wanted = trimmed({part.begin(), part.end()});
        !wanted.empty() && (end == part.size() || !terms_in(wanted).empty()))
      filter.emplace_back(wanted);
  }
  return filter;
}

Tally tally(const PromptMap& prompt, const Filter& filter) {
  for (const Match match : {Match::kExact, Match::kAnyCase, Match::kWithinWords}) {
    if (Tally found = tally_by(prompt, filter, match); found.lines > 0) return found;
  }
  Filter stems;
  for (const std::string& wanted : filter) std::ranges::copy(terms_in(wanted), std::back_inserter(stems));
  Tally found = stems.empty() ? Tally() : tally_by(prompt, stems, Match::kWithinWords);
  if (found.lines == 0) found.filter = filter;
  return found;
}

std::string describe_tally(const Tally& tally, std::string_view question) {
  const auto& [lines, all_lines, occurrences, first_lines, filter] = tally;
  if (is_chinese(question)) {
    if (filter.empty()) return fmt::format("共 {} 行（不计空行）。", lines);
    if (occurrences > lines)
      return fmt::format("“{}”出现 {} 次，分布在 {} 行。", filter.front(), occurrences, lines);
    return fmt::format("{} 行中有 {} 行包含“{}”。", all_lines, lines, fmt::join(filter, "”和“"));
  }
  const std::string counted = fmt::format("{} line{}", lines, lines == 1 ? "" : "s");
  if (filter.empty()) return fmt::format("{}, without blank ones.", counted);
  if (occurrences > lines)
    return fmt::format(R"("{}" occurs {} times, on {}.)", filter.front(), occurrences, counted);
  return fmt::format(R"({} of {} lines {} "{}".)", lines, all_lines, lines == 1 ? "has" : "have",
                     fmt::join(filter, R"(" and ")"));
}

}  // namespace longreach
