#include "engine/grammar/pattern.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <stdexcept>

#include "models/utf8.h"

namespace longreach::grammar {
namespace {

using enum Pattern::Kind;

constexpr char32_t kLastCode = 0x10FFFF;
constexpr int kDeepestGroup = 32;
constexpr std::size_t kLongestRegex = 16 << 10;

const Characters kAnyCharacter = {{0, kLastCode}};
// JSON allows DEL too, but a terminal is shown that in a form which JSON does not.
const Characters kUnescaped = {{' ', '!'}, {'#', '['}, {']', '~'}, {0x80, 0xD7FF}, {0xE000, kLastCode}};
const Characters kPrintable = {{'\t', '\n'}, {'\r', '\r'}, {' ', 0xD7FF}, {0xE000, kLastCode}};
const Characters kLineEnds = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
const Characters kWordCharacters = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
const Characters kNameCharacters = {{'-', '-'}, {'0', '9'},     {'A', 'Z'},      {'_', '_'},
                                    {'a', 'z'}, {0xC0, 0x167F}, {0x3040, 0xD7FF}};
const Characters kSpaces = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},
                            {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029},
                            {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};

Characters only(char32_t code) { return {{code, code}}; }

// The ranges may be in any order.
Characters complement(Characters ranges) {
  std::ranges::sort(ranges);
  Characters others;
  char32_t next = 0;
  for (const auto& [first, last] : ranges) {
    if (first > next) others.emplace_back(next, first - 1);
    next = std::max<char32_t>(next, last + 1);
  }
  if (next <= kLastCode) others.emplace_back(next, kLastCode);
  return others;
}

Characters common(const Characters& some, const Characters& others) {
  return without(some, complement(others));
}

Expression class_of(const Characters& ranges) {
  const auto spell = [](char32_t code) {
    return fmt::format(fmt::runtime(code > 0xFFFF ? "\\U{:08x}" : "\\u{:04x}"), std::uint32_t{code});
  };
  std::string text = "[";
  for (const auto& [first, last] : ranges)
    text += first == last ? spell(first) : spell(first) + '-' + spell(last);
  return text + ']';
}

class RegexParser {
 public:
  explicit RegexParser(std::string_view regex) : rest_(regex) {}

  Patterns parse(Search search) && {
    if (rest_.size() > kLongestRegex) fail(fmt::format("over {} bytes", kLongestRegex));
    const bool starts = rest_.starts_with("^(?=") || rest_.starts_with("^(?!");
    if (starts) accept("^");
    Patterns patterns;
    while (rest_.starts_with("(?=") || rest_.starts_with("(?!")) {
      negated_ = rest_[2] == '!';
      rest_.remove_prefix(3);
      (negated_ ? patterns.unwanted : patterns.wanted).push_back(anchored(Search::kAlways, true));
      negated_ = false;
      if (!accept(")")) fail("an unmatched '('");
    }
    const bool looks_ahead = !patterns.wanted.empty() || !patterns.unwanted.empty();
    Pattern pattern = anchored(search, looks_ahead);
    if (!rest_.empty()) fail("an unmatched ')'");
    if (looks_ahead && pattern.parts.size() > 1) fail("a lookahead before just one of its alternatives");
    patterns.wanted.insert(patterns.wanted.begin(), std::move(pattern));
    return patterns;
  }

 private:
  [[noreturn]] static void fail(std::string_view what) {
    throw std::invalid_argument(fmt::format("it has {}", what));
  }

  bool accept(std::string_view word) {
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  char32_t next() {
    if (rest_.empty()) fail("a bracket or an escape that is not finished");
    const models::utf8::Character character = models::utf8::first(rest_);
    rest_.remove_prefix(character.size);
    return character.code;
  }

  std::optional<std::int64_t> number(int base, std::size_t digits) {
    std::uint32_t value = 0;
    const std::string_view text = rest_.substr(0, digits);
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
    if (error != std::errc() || (base == 16 && end != text.begin() + digits)) return std::nullopt;
    rest_.remove_prefix(end - text.begin());
    return value;
  }

  bool at_end_of_sequence() const { return rest_.empty() || rest_[0] == '|' || rest_[0] == ')'; }

  Pattern alternatives(int depth) {
    if (depth > kDeepestGroup) fail(fmt::format("groups nested over {} deep", kDeepestGroup));
    Pattern pattern{kAlternatives};
    do {
      pattern.parts.push_back(sequence(depth));
    } while (accept("|"));
    return pattern;
  }

  // Alternatives that may each have anchors.
  Pattern anchored(Search search, bool at_start) {
    Pattern pattern{kAlternatives};
    do {
      const bool starts = accept("^") || at_start;
      std::vector<Pattern>& parts = pattern.parts.emplace_back(sequence(0)).parts;
      const bool ends = accept("$");
      if (search == Search::kNever || (search == Search::kBesideAnchor && !starts && !ends)) continue;
      if (!starts) parts.insert(parts.begin(), any_string());
      if (!ends) parts.push_back(any_string());
      if (ends && negated_) parts.push_back({.kind = kCharacter, .characters = only('\n'), .count = {0, 1}});
    } while (accept("|"));
    return pattern;
  }

  Pattern sequence(int depth) {
    Pattern pattern{kSequence};
    const auto at_anchor = [&] { return rest_ == "$" || rest_.starts_with("$|") || rest_.starts_with("$)"); };
    while (!at_end_of_sequence() && (depth > 0 || !at_anchor())) {
      Pattern& part = pattern.parts.emplace_back(atom(depth));
      part.count = quantifier();
    }
    return pattern;
  }

  Pattern atom(int depth) {
    if (accept("(")) return group(depth + 1);
    if (accept("[")) return {kCharacter, bracket()};
    if (accept(".")) return {kCharacter, complement(negated_ ? only('\n') : kLineEnds)};
    if (rest_[0] == '^' || rest_[0] == '$') fail("an anchor that is not at its start or its end");
    if (rest_[0] == '*' || rest_[0] == '+' || rest_[0] == '?') fail("a quantifier with nothing to repeat");
    return {kCharacter, character()};
  }

  Pattern group(int depth) {
    if (rest_.starts_with("?<=") || rest_.starts_with("?<!")) fail("a lookbehind");
    if (accept("?<") || accept("?P<")) {
      while (!accept(">")) next();
    } else if (!accept("?:") && accept("?")) {
      fail("a flag, or a lookahead that is not at its start");
    }
    Pattern pattern = alternatives(depth);
    if (!accept(")")) fail("an unmatched '('");
    return pattern;
  }

  Characters bracket() {
    const bool negated = accept("^");
    Characters ranges;
    while (!accept("]")) {
      Characters item = character();
      if (item == only(item[0].first) && !rest_.starts_with("-]") && accept("-")) {
        const Characters last = character();
        if (last != only(last[0].first) || last[0].first < item[0].first) fail("a malformed range");
        item[0].second = last[0].first;
      }
      ranges.insert(ranges.end(), item.begin(), item.end());
    }
    return negated ? complement(ranges) : complement(complement(ranges));
  }

  Characters character() {
    if (!accept("\\")) return only(next());
    const char32_t code = next();
    if (code > 0x7F || std::isalnum(static_cast<int>(code)) == 0) return only(code);
    const char letter = static_cast<char>(code);
    if (const std::size_t at = std::string_view("tnvfr").find(letter); at != std::string_view::npos)
      return only('\t' + at);
    if (const std::size_t at = std::string_view("dwsDWS").find(letter); at != std::string_view::npos) {
      const Characters set = at % 3 == 0 ? Characters{{'0', '9'}} : at % 3 == 1 ? kWordCharacters : kSpaces;
      return at < 3 ? set : complement(set);
    }
    const auto value = letter == 'x' || letter == 'u' ? number(16, letter == 'x' ? 2 : 4) : std::nullopt;
    if (!value) fail(fmt::format("the escape \\{}", letter));
    return only(*value);
  }

  Count quantifier() {
    Count count;
    if (accept("+")) {
      count.least = 1;
    } else if (accept("?")) {
      count.most = 1;
    } else if (accept("{")) {
      const std::optional<std::int64_t> least = number(10, 9);
      count = {least.value_or(0), accept(",") ? number(10, 9).value_or(kUnbounded) : least.value_or(0)};
      if (!least || !accept("}") || count.least > count.most) fail("a malformed count");
    } else if (!accept("*")) {
      return {1, 1};
    }
    accept("?");  // A lazy one allows the same strings.
    return count;
  }

  std::string_view rest_;
  // Python's '.' and '$' match more than ECMAScript's. What is forbidden is read in its way, to satisfy both.
  bool negated_ = false;
};

Count length_of_one(const Pattern& pattern) {
  if (pattern.kind == kCharacter) return {1, 1};
  Count length{pattern.kind == kSequence ? 0 : kUnbounded, 0};
  for (const Pattern& part : pattern.parts) {
    const auto [least, most] = length_of(part);
    length = pattern.kind == kSequence ? Count{length.least + least, length.most + most}
                                       : Count{std::min(length.least, least), std::max(length.most, most)};
  }
  return {std::min(length.least, kUnbounded), std::min(length.most, kUnbounded)};
}

// XGrammar caches whether a token fits only if it stays within one rule and those that it leads to. Within
// its own repetitions it would try every token at each step, for up to half a second. So each rule here leads
// to the next, and a long count of what may come becomes a limit on its length as it is written.
Expression write_repetition(Ebnf& ebnf, std::span<const Expression> ways, const Pattern& pattern) {
  constexpr std::int64_t kMostLinks = 32;
  constexpr std::int64_t kMostUneven = 4;
  const auto chain = [&](std::int64_t links, bool may_end, Expression next) {
    for (; links > 0; --links)
      next = may_end ? ebnf.optional(one_then(ways, next)) : ebnf.rule(one_then(ways, next));
    return next;
  };
  const auto [least, most] = pattern.count;
  const auto [shortest, longest] = length_of_one(pattern);
  const std::int64_t more = most - least;
  const Expression rest = most == kUnbounded   ? ebnf.loop(ways)
                          : more <= kMostLinks ? chain(more, true, kNothing)
                          : shortest > 0 && longest <= kMostUneven * shortest
                              ? ebnf.loop(ways, std::min(more * shortest, kUnbounded))
                              : ebnf.repeat(one_then(ways, kNothing), {0, more});
  const Expression tail = chain(least % kMostLinks, false, rest);
  const std::int64_t blocks = least / kMostLinks;
  return blocks == 0 ? tail : ebnf.repeat(chain(kMostLinks, false, kNothing), {blocks, blocks}) + ' ' + tail;
}

// The names are in order, and have lost the start that they share.
Expression write_rest_of_name(Ebnf& ebnf, std::span<std::string_view> taken, const Characters& alphabet,
                              int depth) {
  std::vector<Expression> alternatives;
  if (depth > 0 && (taken.empty() || !taken.front().empty())) alternatives.push_back(kNothing);
  Characters others = alphabet;
  while (!taken.empty() && taken.front().empty()) taken = taken.subspan(1);
  while (!taken.empty()) {
    const models::utf8::Character first = models::utf8::first(taken.front());
    const std::string_view start = taken.front().substr(0, first.size);
    std::size_t count = 0;
    for (; count < taken.size() && taken[count].starts_with(start); ++count)
      taken[count].remove_prefix(first.size);
    if (depth < kDeepestGroup && !common(alphabet, only(first.code)).empty())
      alternatives.push_back(literal(start) + ' ' +
                             write_rest_of_name(ebnf, taken.first(count), alphabet, depth + 1));
    others = without(others, only(first.code));
    taken = taken.subspan(count);
  }
  if (!others.empty()) alternatives.push_back(class_of(others) + ' ' + ebnf.repeat(class_of(alphabet), {}));
  return *ebnf.choice(alternatives);
}

}  // namespace

Characters without(const Characters& kept, Characters removed) {
  std::ranges::copy(complement(kept), std::back_inserter(removed));
  return complement(std::move(removed));
}

Patterns parse_regex(std::string_view regex, Search search) { return RegexParser(regex).parse(search); }

Count length_of(const Pattern& pattern) {
  const auto [least, most] = length_of_one(pattern);
  return {std::min(least * pattern.count.least, kUnbounded), std::min(most * pattern.count.most, kUnbounded)};
}

std::vector<Expression> spell_character(Ebnf& ebnf, const Characters& set, Spelling spelling) {
  Characters plain = common(set, spelling == Spelling::kJson ? kUnescaped : kPrintable);
  if (spelling == Spelling::kXml && plain != only('<')) plain = without(plain, only('<'));
  std::vector<Expression> ways;
  if (!plain.empty()) ways.push_back(class_of(plain));
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  constexpr std::string_view kEscapes = "\"\\bfnrt";
  Characters letters;
  for (std::size_t i = 0; i < kEscaped.size(); ++i) {
    if (!common(set, only(kEscaped[i])).empty()) letters.emplace_back(kEscapes[i], kEscapes[i]);
  }
  if (spelling != Spelling::kJson || letters.empty()) return ways;
  std::string escape = class_of(letters);
  // Half a surrogate pair is no character.
  if (set == kAnyCharacter) {
    escape += fmt::format(R"( | "/" | "u" ([0-9a-cefA-CEF] {0} | [dD] [0-7] | )"
                          R"([dD] [89abAB] {0} {0} "\\u" [dD] [c-fC-F]) {0} {0})",
                          "[0-9a-fA-F]");
  }
  ways.push_back(R"("\\" )" + ebnf.rule(escape));
  return ways;
}

Pattern any_string() { return {.kind = kCharacter, .characters = kAnyCharacter, .count = {}}; }

bool fit_length(Pattern& pattern, Count length) {
  if (lies_within(length_of(pattern), length)) return true;
  if (pattern.count == Count{0, 1} && length.least == 0) {
    pattern.count.least = 1;
    const bool fits = fit_length(pattern, length);
    pattern.count.least = 0;
    return fits;
  }
  if (pattern.count != Count{1, 1}) {
    const auto [shortest, longest] = length_of_one(pattern);
    if (shortest == 0) return false;
    Count& count = pattern.count;
    count.least = std::max(count.least, (length.least + shortest - 1) / shortest);
    if (length.most < kUnbounded) count.most = std::min(count.most, length.most / longest);
    // To drop a part that has no limit of its own may leave just the empty string.
    return count.least <= count.most && (longest < kUnbounded || length.most == kUnbounded);
  }
  if (pattern.parts.empty()) return false;
  if (pattern.kind == kAlternatives)
    return std::ranges::all_of(pattern.parts, [&](Pattern& part) { return fit_length(part, length); });
  Pattern& widest = *std::ranges::max_element(pattern.parts, {}, [](const Pattern& part) {
    const auto [least, most] = length_of(part);
    return most - least;
  });
  for (const Pattern& part : pattern.parts) {
    if (&part == &widest) continue;
    const auto [least, most] = length_of(part);
    length.least = std::max<std::int64_t>(length.least - least, 0);
    if (length.most < kUnbounded) length.most -= most;
  }
  return length.most >= 0 && fit_length(widest, length);
}

std::optional<Expression> write_pattern(Ebnf& ebnf, const Pattern& pattern, Spelling spelling) {
  ebnf.spend(1);
  std::vector<Expression> ways;
  if (pattern.kind == kCharacter) ways = spell_character(ebnf, pattern.characters, spelling);
  if (pattern.kind == kSequence) ways = {kNothing};
  for (const Pattern& part : pattern.parts) {
    const std::optional<Expression> written = write_pattern(ebnf, part, spelling);
    if (pattern.kind == kSequence) {
      if (!written) return std::nullopt;
      ways.front() += ' ' + *written;
    } else if (written) {
      ways.push_back(*written);
    }
  }
  if (ways.empty()) return pattern.count.least == 0 ? std::optional(kNothing) : std::nullopt;
  if (pattern.count != Count{1, 1}) return write_repetition(ebnf, ways, pattern);
  return ways.size() == 1 ? ways.front() : ebnf.choice(ways);
}

Expression write_other_name(Ebnf& ebnf, std::vector<std::string_view> taken, bool bare) {
  std::ranges::sort(taken);
  return write_rest_of_name(ebnf, taken, bare ? kNameCharacters : kUnescaped, 0);
}

}  // namespace longreach::grammar
