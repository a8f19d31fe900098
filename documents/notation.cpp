#include "documents/notation.h"

#include <algorithm>
#include <utility>

#include "documents/strings.h"
#include "documents/unicode.h"

namespace longreach::documents {

std::string grouped(std::string_view term) {
  term = trim(term);
  if (term.empty()) return {};
  std::string_view rest = term;
  const std::string_view first = take_character(rest).bytes;
  const std::string_view number = is_among(first, " - + − ") ? rest : term;
  const bool simple =
      rest.empty() || number.find_first_not_of("0123456789.,") == std::string_view::npos ||
      std::ranges::all_of(term, [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }) ||
      (first == "(" && rest.find_first_of("()") == rest.size() - 1);
  return simple ? std::string(term) : '(' + std::string(term) + ')';
}

std::string fence_for(std::string_view text) {
  std::size_t longest = 2;
  std::size_t run = 0;
  for (const char c : text) longest = std::max(longest, run = c == '`' ? run + 1 : 0);
  return std::string(longest + 1, '`');
}

std::string roman_numeral(int number) {
  constexpr std::pair<int, std::string_view> kSteps[] = {
      {1000, "M"}, {900, "CM"}, {500, "D"}, {400, "CD"}, {100, "C"}, {90, "XC"}, {50, "L"},
      {40, "XL"},  {10, "X"},   {9, "IX"},  {5, "V"},    {4, "IV"},  {1, "I"}};
  std::string text;
  for (const auto& [value, letters] : kSteps) {
    for (; number >= value; number -= value) text += letters;
  }
  return text;
}

}  // namespace longreach::documents
