#include "documents/web/list_marker.h"

#include "documents/notation.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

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
  if ((type == "i" || type == "I" || has("-roman")) && number < 4000)
    numeral = roman_numeral(static_cast<int>(number));
  if (numeral.empty()) numeral = std::to_string(number);
  return (type == "a" || type == "i" || has("lower-") ? lower_ascii(numeral) : numeral) + '.';
}

}  // namespace longreach::documents
