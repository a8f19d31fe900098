#include "documents/office/number_format.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <span>
#include <utility>

#include "documents/strings.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

using FormatToken = NumberFormat::Token;
using FormatTokens = std::span<const FormatToken>;

constexpr std::size_t kMaxFormatBytes = 1024;  // Excel's limit is 255 characters.
constexpr int kSignificantDigits = 15;         // All that a spreadsheet shows.
constexpr double kLastSerialDate = 2'958'465;  // 9999-12-31.
constexpr std::int64_t kDaySeconds = 86'400;

constexpr std::chrono::sys_days serial_epoch(bool from_1904) {
  using std::chrono::year;
  return from_1904 ? year(1904) / 1 / 1 : year(1899) / 12 / 30;
}

bool is_digit_place(const FormatToken& token) {
  return token.kind == '0' || token.kind == '#' || token.kind == '?';
}

std::size_t find_token(FormatTokens tokens, char kind) {
  return std::ranges::find(tokens, kind, &FormatToken::kind) - tokens.begin();
}

int count_places(FormatTokens tokens) {
  return static_cast<int>(std::ranges::count_if(tokens, is_digit_place));
}

std::string general_number(double value) {
  const bool small = value != 0 && std::abs(value) < 1e-4 && std::abs(value) >= 1e-9;
  std::string text = small ? fmt::format("{:.18f}", value) : fmt::format("{:.15G}", value == 0 ? 0 : value);
  if (small) text.erase(text.find_last_not_of('0') + 1);
  return text;
}

int decimal_exponent(double value) {
  const std::string text = fmt::format("{:.14e}", value);
  return std::stoi(text.substr(text.find('e') + 1));
}

// The digits of value * 10^shift, without leading zeros. Halves round up in decimal, so that 2.675
// gives 2.68.
std::string rounded_digits(double value, int shift) {
  const int kept = decimal_exponent(value) + 1 + shift;
  if (value == 0 || kept < 0) return {};
  std::string digits = fmt::format("{:.14e}", value).erase(1, 1).substr(0, kSignificantDigits);
  if (kept >= kSignificantDigits) return digits.append(kept - kSignificantDigits, '0');
  const std::int64_t number = std::stoll('0' + digits.substr(0, kept)) + (digits[kept] >= '5' ? 1 : 0);
  return number == 0 ? "" : std::to_string(number);
}

// From the right. The first place takes all digits that are left.
std::string fill_integer(FormatTokens tokens, std::string digits, bool grouped) {
  std::string reversed;
  int written = 0;
  const auto put = [&](char digit) {
    if (grouped && written > 0 && written % 3 == 0) reversed += ',';
    reversed += digit;
    ++written;
  };
  int places = count_places(tokens);
  if (places == 0) std::for_each(digits.rbegin(), digits.rend(), put);
  for (auto token = tokens.rbegin(); token != tokens.rend(); ++token) {
    if (!is_digit_place(*token)) {
      if (token->kind != ',') reversed.append(token->text.rbegin(), token->text.rend());
      continue;
    }
    if (digits.empty() && token->kind == '0') put('0');
    for (bool first = true; !digits.empty() && (first || places == 1); first = false) {
      put(digits.back());
      digits.pop_back();
    }
    --places;
  }
  return {reversed.rbegin(), reversed.rend()};
}

// `digits` has one for each place after the point.
std::string fill_decimal(FormatTokens tokens, std::string digits, bool grouped) {
  const std::size_t point = find_token(tokens, '.');
  const std::size_t decimals = count_places(tokens.subspan(point));
  digits.insert(0, decimals - std::min(decimals, digits.size()), '0');
  std::string_view fraction = std::string_view(digits).substr(digits.size() - decimals);
  std::string text = fill_integer(tokens.first(point), digits.substr(0, digits.size() - decimals), grouped);
  for (const FormatToken& token : tokens.subspan(point)) {
    if (!is_digit_place(token)) {
      if (token.kind != ',') text += token.text;
      continue;
    }
    if (token.kind == '0' || fraction.find_first_not_of('0') != std::string_view::npos) text += fraction[0];
    fraction.remove_prefix(1);
  }
  return text;
}

std::string show_scientific(FormatTokens tokens, double value) {
  const FormatTokens mantissa = tokens.first(find_token(tokens, 'E'));
  const std::size_t point = find_token(mantissa, '.');
  const int step = std::max(count_places(mantissa.first(point)), 1);
  const int decimals = count_places(mantissa.subspan(point));
  int exponent = static_cast<int>(std::floor(1.0 * decimal_exponent(value) / step)) * step;
  if (std::ssize(rounded_digits(value, decimals - exponent)) > step + decimals) exponent += step;
  const char* const sign = exponent < 0 ? "E-" : tokens[mantissa.size()].text.ends_with('+') ? "E+" : "E";
  return fill_decimal(mantissa, rounded_digits(value, decimals - exponent), false) + sign +
         fill_integer(tokens.subspan(mantissa.size() + 1), std::to_string(std::abs(exponent)), false);
}

std::string show_fraction(FormatTokens tokens, double value) {
  const std::size_t slash = find_token(tokens, '/');
  std::size_t start = slash;
  while (start > 0 && is_digit_place(tokens[start - 1])) --start;
  std::size_t end = slash + 1;
  std::string places;
  for (; end < tokens.size() && (is_digit_place(tokens[end]) || tokens[end].kind == '1'); ++end)
    places += tokens[end].text;

  const bool mixed = count_places(tokens.first(start)) > 0;
  double whole = mixed ? std::floor(value) : 0;
  const double rest = value - whole;
  int denominator = 0;
  std::from_chars(places.data(), places.data() + places.size(), denominator);
  if (denominator == 0) {
    const auto error = [&](int tried) { return std::abs(rest - std::round(rest * tried) / tried); };
    const int limit = places.size() < 2 ? 10 : places.size() == 2 ? 100 : 1000;
    denominator = 1;
    for (int tried = 2; tried < limit; ++tried)
      denominator = error(tried) < error(denominator) - 1e-12 ? tried : denominator;
  }
  double numerator = std::round(rest * denominator);
  if (mixed && numerator == denominator) {
    ++whole;
    numerator = 0;
  }
  return fill_integer(tokens.first(start), whole + numerator == 0 ? "0" : rounded_digits(whole, 0), false) +
         (numerator > 0 ? fmt::format("{:.0f}/{}", numerator, denominator) : "") +
         fill_integer(tokens.subspan(end), "", false);
}

std::string show_number(FormatTokens tokens, double value) {
  if (count_places(tokens) == 0) {
    std::string text;
    for (const FormatToken& token : tokens) text += token.kind == 'G' ? general_number(value) : token.text;
    return text;
  }
  if (find_token(tokens, 'E') < tokens.size()) return show_scientific(tokens, value);
  if (const std::size_t slash = find_token(tokens, '/');
      slash > 0 && slash + 1 < tokens.size() && is_digit_place(tokens[slash - 1]))
    return show_fraction(tokens, value);
  int shift = count_places(tokens.subspan(find_token(tokens, '.')));
  bool grouped = false;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i].kind == '%') shift += 2;
    if (tokens[i].kind != ',' || count_places(tokens.first(i)) == 0) continue;
    // A comma between places groups thousands, and one after them divides by a thousand.
    const bool between = i + 1 < tokens.size() && is_digit_place(tokens[i + 1]);
    grouped |= between;
    shift -= between ? 0 : 3;
  }
  return fill_decimal(tokens, rounded_digits(value, shift), grouped);
}

std::string show_date(FormatTokens tokens, double value, bool from_1904) {
  static constexpr std::array<std::string_view, 12> kMonths{"January",   "February", "March",    "April",
                                                            "May",       "June",     "July",     "August",
                                                            "September", "October",  "November", "December"};
  static constexpr std::array<std::string_view, 7> kDays{"Sunday",   "Monday", "Tuesday", "Wednesday",
                                                         "Thursday", "Friday", "Saturday"};
  static constexpr std::array<std::string_view, 7> kChineseDays{"日", "一", "二", "三", "四", "五", "六"};

  const int decimals = std::min(count_places(tokens), 3);
  const std::int64_t unit = std::array{1, 10, 100, 1000}[decimals];
  const std::int64_t ticks = std::llround(value * kDaySeconds * static_cast<double>(unit));
  const std::int64_t seconds = ticks / unit;
  const std::int64_t days = seconds / kDaySeconds;
  // Excel counts a 29 February 1900, which never was.
  const auto day = serial_epoch(from_1904) + std::chrono::days(days + (!from_1904 && days < 60 ? 1 : 0));
  const std::chrono::year_month_day date(day);
  const unsigned weekday = std::chrono::weekday(day).c_encoding();
  const auto month = static_cast<unsigned>(date.month());
  const std::int64_t hour = seconds / 3600 % 24;
  const bool twelve_hours = find_token(tokens, 'A') < tokens.size();

  std::string text;
  std::string fraction = std::to_string(unit + ticks % unit).substr(1);
  for (const FormatToken& token : tokens) {
    const std::size_t length = token.text.size();
    const auto padded = [&](std::int64_t number) {
      return fmt::format("{:0{}}", number, std::min<std::size_t>(length, 2));
    };
    const std::size_t letters = length == 3 ? 3 : std::string_view::npos;
    switch (token.kind) {
      case 'y':
        text += std::to_string(static_cast<int>(date.year())).substr(length > 2 ? 0 : 2);
        break;
      case 'e':
        text += std::to_string(static_cast<int>(date.year()));
        break;
      case 'm':
        text += length < 3 ? padded(month) : kMonths[month - 1].substr(0, length == 5 ? 1 : letters);
        break;
      case 'd':
        text += length < 3 ? padded(static_cast<unsigned>(date.day())) : kDays[weekday].substr(0, letters);
        break;
      case 'a':
        text.append(length > 3 ? "星期" : "").append(kChineseDays[weekday]);
        break;
      case 'h':
        text += padded(twelve_hours ? (hour + 11) % 12 + 1 : hour);
        break;
      case 'n':
        text += padded(seconds / 60 % 60);
        break;
      case 's':
        text += padded(seconds % 60);
        break;
      case 'H':
        text += padded(seconds / 3600);
        break;
      case 'N':
        text += padded(seconds / 60);
        break;
      case 'S':
        text += padded(seconds);
        break;
      case 'A':
        text += hour < 12 ? token.text.substr(0, length / 2) : token.text.substr(length / 2 + 1);
        break;
      case '0':
        text += std::exchange(fraction, {});
        break;
      default:
        text += token.text;
    }
  }
  return text;
}

// Removes the first token from a code that is not empty.
FormatToken take_format_token(std::string_view& code) {
  const auto take = [&](std::size_t size) {
    const std::string_view taken = code.substr(0, size);
    code.remove_prefix(taken.size());
    return std::string(taken);
  };
  const auto take_one = [&] { return std::string(code.empty() ? "" : take_character(code).bytes); };
  const std::string lower = lower_ascii(code);
  for (const std::string_view word : {"general", "g/通用格式", "g/標準", "@"}) {
    if (lower.starts_with(word)) return {'G', take(word.size())};
  }
  for (const std::string_view word : {"am/pm", "a/p", "上午/下午"}) {
    if (lower.starts_with(word)) return {'A', take(word.size())};
  }
  if (lower.starts_with("e+") || lower.starts_with("e-")) return {'E', take(2)};
  const char first = lower[0];
  if (std::string_view("ymdhse").find(first) != std::string_view::npos || lower.starts_with("aaa"))
    return {first, take(lower.find_first_not_of(first))};
  std::string text = take_one();
  if (first == '"' || first == '[') {
    text = take(code.find(first == '"' ? '"' : ']'));
    take(1);
    return {first, text};
  }
  if (first == '\\' || first == '!') return {'"', take_one()};
  if (first == '_' || first == '*') {
    take_one();
    return {'"', first == '_' ? " " : ""};
  }
  if (first >= '1' && first <= '9') return {'1', text};
  return {std::string_view("0#?.,%/;").find(first) != std::string_view::npos ? first : '"', text};
}

}  // namespace

NumberFormat::NumberFormat(std::string_view code) : sections_(1) {
  if (code.empty() || code.size() > kMaxFormatBytes) code = "General";
  while (!code.empty()) {
    FormatToken token = take_format_token(code);
    if (token.kind == ';') {
      sections_.emplace_back();
    } else if (token.kind == '[') {
      sections_.back().add_bracket(token.text);
    } else {
      sections_.back().tokens.push_back(std::move(token));
    }
  }
  // The section for text.
  const auto is_text = [](const Token& token) { return token.kind == 'G' && token.text == "@"; };
  if (sections_.size() > 1 && std::ranges::any_of(sections_.back().tokens, is_text)) sections_.pop_back();
  for (Section& section : sections_) section.find_minutes();
}

void NumberFormat::Section::add_bracket(std::string_view inside) {
  const std::string lower = lower_ascii(inside);
  if (lower.empty()) return;
  if (lower[0] == '$') {
    tokens.push_back({'"', std::string(inside.substr(1, inside.find('-') - 1))});
  } else if (const std::size_t number = lower.find_first_not_of("<=>"); number > 0 && number < lower.size()) {
    comparison = lower.substr(0, number);
    std::from_chars(&lower[number], lower.data() + lower.size(), bound);
  } else if (lower.find_first_not_of(lower[0]) == std::string::npos) {
    tokens.push_back({lower[0] == 'h' ? 'H' : lower[0] == 'm' ? 'N' : 'S', lower});
  }
}

// "m" is minutes after hours or before seconds, and else the month.
void NumberFormat::Section::find_minutes() {
  // In "#,##0 USD" and "USD #,##0" the letters are no date. Only seconds have digits in one.
  const auto place = std::ranges::find_if(tokens, is_digit_place);
  if (place != tokens.end() &&
      (place - tokens.begin() < 2 || (place[-2].kind != 's' && place[-2].kind != 'S') ||
       (place[-1].kind != '.' && place[-1].kind != ',')))
    return;
  Token* before = nullptr;
  for (Token& token : tokens) {
    if (std::string_view("ymdhseaAHNS").find(token.kind) == std::string_view::npos) continue;
    is_date = true;
    if (before != nullptr) {
      if (token.kind == 'm' && token.text.size() < 3 && (before->kind == 'h' || before->kind == 'H'))
        token.kind = 'n';
      if (token.kind == 's' && before->kind == 'm' && before->text.size() < 3) before->kind = 'n';
    }
    before = &token;
  }
}

bool NumberFormat::Section::holds(double value) const {
  return comparison.find(value < bound ? '<' : value > bound ? '>' : '=') != std::string::npos;
}

std::string NumberFormat::show(std::string_view value, bool from_1904) const {
  double number = 0;
  const char* const end = value.data() + value.size();
  const auto [stop, error] = std::from_chars(value.data(), value.data() + value.size(), number);
  if (error != std::errc() || stop != end || !std::isfinite(number)) return std::string(value);

  std::size_t chosen = number < 0 && sections_.size() > 1 ? 1 : number == 0 && sections_.size() > 2 ? 2 : 0;
  if (!sections_[0].comparison.empty()) {
    const auto applies = [&](const Section& section) {
      return section.comparison.empty() || section.holds(number);
    };
    chosen = std::ranges::find_if(sections_, applies) - sections_.begin();
    if (chosen == 1 && sections_.size() > 2 && sections_[1].comparison.empty() && number >= 0) chosen = 2;
    if (chosen == sections_.size()) return general_number(number);
  }
  const Section& section = sections_[chosen];
  const double size = std::abs(number);
  if (section.is_date && (size > kLastSerialDate || (number < 0 && !from_1904)))
    return general_number(number);
  const std::string padded =
      section.is_date ? show_date(section.tokens, size, from_1904) : show_number(section.tokens, size);
  const std::string text(trim(padded));
  // The section for negative numbers may differ only by its colour.
  const bool has_own_sign =
      (chosen > 0 || !section.comparison.empty()) && shows_sign(text.substr(0, text.find("E-")));
  return number < 0 && !has_own_sign && text.find_first_of("123456789") != std::string::npos ? '-' + text
                                                                                             : text;
}

bool shows_sign(std::string_view text) {
  // Accounts also write "700 CR".
  return is_among(lower_ascii(text.substr(text.find_last_of(" 0123456789") + 1)), " cr dr ") ||
         std::ranges::any_of(std::array{"-", "−", "–", "(", "（", "<", "△", "▲", "▼", "↓"},
                             [&](const char* sign) { return text.find(sign) != std::string_view::npos; });
}

std::string_view built_in_format(int id) {
  switch (id) {
    case 1:
      return "0";
    case 2:
      return "0.00";
    case 3:
      return "#,##0";
    case 4:
      return "#,##0.00";
    case 5:
    case 6:
    case 37:
    case 38:
      return "#,##0;(#,##0)";
    case 7:
    case 8:
    case 39:
    case 40:
      return "#,##0.00;(#,##0.00)";
    case 9:
      return "0%";
    case 10:
      return "0.00%";
    case 11:
      return "0.00E+00";
    case 12:
      return "# ?/?";
    case 13:
      return "# ?\?/??";
    case 14:
    case 30:
      return "yyyy-mm-dd";
    case 15:
      return "d-mmm-yy";
    case 16:
      return "d-mmm";
    case 17:
      return "mmm-yy";
    case 18:
      return "h:mm AM/PM";
    case 19:
      return "h:mm:ss AM/PM";
    case 20:
      return "h:mm";
    case 21:
      return "h:mm:ss";
    case 22:
      return "yyyy-mm-dd h:mm";
    case 27:
    case 36:
    case 50:
    case 52:
    case 57:
      return "yyyy年m月";
    case 28:
    case 29:
    case 51:
    case 53:
    case 54:
    case 58:
      return "m月d日";
    case 31:
      return "yyyy年m月d日";
    case 32:
      return "h时mm分";
    case 33:
      return "h时mm分ss秒";
    case 34:
    case 55:
      return "上午/下午h时mm分";
    case 35:
    case 56:
      return "上午/下午h时mm分ss秒";
    case 41:
    case 42:
      return "#,##0;(#,##0);-";
    case 43:
    case 44:
      return "#,##0.00;(#,##0.00);-";
    case 45:
      return "mm:ss";
    case 46:
      return "[h]:mm:ss";
    case 47:
      return "mm:ss.0";
    case 48:
      return "##0.0E+0";
    default:
      return "General";
  }
}

std::optional<double> serial_date(const std::string& iso, bool from_1904) {
  const auto field = [&](std::size_t start, std::size_t size) {
    double value = 0;
    if (start + size <= iso.size())
      std::from_chars(&iso[start], &iso[start] + size, value, std::chars_format::fixed);
    return std::isfinite(value) ? value : 0;
  };
  const auto whole = [&](std::size_t start, std::size_t size) {
    return static_cast<int>(field(start, size));
  };
  const auto date = std::chrono::year(whole(0, 4)) / whole(5, 2) / whole(8, 2);
  if (iso.size() < 10 || iso[4] != '-' || !date.ok()) return std::nullopt;
  const auto days = (std::chrono::sys_days(date) - serial_epoch(from_1904)).count();
  return static_cast<double>(days - (!from_1904 && days <= 60 ? 1 : 0)) +
         (field(11, 2) * 3600 + field(14, 2) * 60 + field(17, 2)) / kDaySeconds;
}

}  // namespace longreach::documents
