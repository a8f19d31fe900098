#include "documents/web/list_marker.h"

#include <utility>

#include "documents/unicode.h"

namespace longreach::documents {
namespace {

std::string roman_numeral(std::int64_t number) {
  constexpr std::pair<int, const char*> kNumerals[] = {
      {1000, "M"}, {900, "CM"}, {500, "D"}, {400, "CD"}, {100, "C"}, {90, "XC"}, {50, "L"},
      {40, "XL"},  {10, "X"},   {9, "IX"},  {5, "V"},    {4, "IV"},  {1, "I"}};
  std::string numeral;
  for (const auto& [value, letters] : kNumerals) {
    for (; number >= value; number -= value) numeral += letters;
  }
  return numeral;
}

std::string letter_numeral(std::int64_t number) {
  std::string numeral;
  for (; number > 0; number = (number - 1) / 26)
    numeral.insert(0, 1, static_cast<char>('A' + (number - 1) % 26));
  return numeral;
}

}  // namespace

std::string html_list_marker(std::int64_t number, std::string_view type) {
  const auto has = [&](std::string_view word) { return type.find(word) != std::string_view::npos; };
  if (has("disc") || has("circle") || has("square")) return "-";
  std::string numeral;
  if (type == "a" || type == "A" || has("-alpha") || has("-latin")) numeral = letter_numeral(number);
  if ((type == "i" || type == "I" || has("-roman")) && number < 4000) numeral = roman_numeral(number);
  if (numeral.empty()) numeral = std::to_string(number);
  return (type == "a" || type == "i" || has("lower-") ? lower_ascii(numeral) : numeral) + '.';
}

}  // namespace longreach::documents
