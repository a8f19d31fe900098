#include "engine/grammar/number.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <string_view>

namespace longreach::grammar {
namespace {

// A number in units of its last decimal.
using Scaled = __int128;

constexpr int kWholeDigits = 19;
constexpr int kDecimals = 18;
// A step takes a rule for each digit and each remainder that it can leave.
constexpr Scaled kMostRemainders = 128;

Scaled power_of_ten(int exponent) { return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1); }

int decimals_in(std::string_view number) {
  const std::size_t point = number.find('.');
  return point == std::string_view::npos ? 0 : static_cast<int>(number.size() - point - 1);
}

// Rounded down and up. One that has too many digits is just past all that are written.
std::pair<Scaled, Scaled> scaled(std::string_view number, int decimals) {
  const bool negative = number.starts_with('-');
  if (negative) number.remove_prefix(1);
  const std::string_view whole = number.substr(0, number.find('.'));
  std::string fraction(number.substr(std::min(whole.size() + 1, number.size())));
  const bool inexact = fraction.find_first_not_of('0', decimals) != std::string::npos;
  fraction.resize(decimals, '0');
  Scaled value = 0;
  if (whole.size() > kWholeDigits) {
    value = power_of_ten(kWholeDigits + decimals);
  } else {
    for (const char digit : std::string(whole) + fraction) value = 10 * value + (digit - '0');
  }
  const Scaled above = value + (inexact ? 1 : 0);
  return negative ? std::pair(-above, -value) : std::pair(value, above);
}

// Writes the multiples of a step between two magnitudes, a digit at a time.
class DigitWriter {
 public:
  DigitWriter(Ebnf& ebnf, int decimals, Scaled step) : ebnf_(ebnf), decimals_(decimals), step_(step) {}

  std::optional<Expression> write(Scaled low, Scaled high) {
    std::vector<Expression> lengths;
    for (int whole = 1; whole <= kWholeDigits; ++whole)
      add_digits(whole == 1 ? 0 : 1, whole + decimals_, low, high, 0, lengths);
    return ebnf_.choice(lengths);
  }

 private:
  // With so many `digits` to come, which must make a number from `low` to `high` that is a multiple of the
  // step once `remainder` is added.
  std::optional<Expression> rest(int digits, Scaled low, Scaled high, Scaled remainder) {
    low = std::max<Scaled>(low, 0);
    high = std::min(high, power_of_ten(digits) - 1);
    if (low > high || (high + remainder) / step_ * step_ < low + remainder) return std::nullopt;
    if (digits == 0) return kNothing;
    const std::array<Scaled, 4> state{digits, low, high, remainder};
    if (const auto known = rules_.find(state); known != rules_.end()) return known->second;
    std::vector<Expression> alternatives;
    add_digits(0, digits, low, high, remainder, alternatives);
    if (digits == decimals_) {
      for (Expression& alternative : alternatives) alternative.insert(0, R"("." )");
    }
    if (digits <= decimals_ && low == 0 && remainder == 0) alternatives.push_back(kNothing);
    return rules_[state] = *ebnf_.choice(alternatives);
  }

  // Neighbours that go on alike share an alternative.
  void add_digits(int first, int digits, Scaled low, Scaled high, Scaled remainder,
                  std::vector<Expression>& alternatives) {
    const Scaled unit = power_of_ten(digits - 1);
    std::optional<Expression> last;
    for (int digit = first, start = first; digit <= 9; ++digit) {
      const Scaled value = digit * unit;
      const auto next = rest(digits - 1, low - value, high - value, (remainder + value) % step_);
      if (next && next == last) {
        alternatives.pop_back();
      } else {
        start = digit;
      }
      if (last = next; next) alternatives.push_back(fmt::format("[{}-{}] {}", start, digit, *next));
    }
  }

  Ebnf& ebnf_;
  int decimals_;
  Scaled step_;
  std::map<std::array<Scaled, 4>, Expression> rules_;
};

}  // namespace

bool is_supported_step(const std::string& step) {
  const int decimals = decimals_in(step);
  if (decimals > kDecimals || step.size() > kWholeDigits + 1) return false;
  Scaled units = scaled(step, decimals).first;
  while (units > 0 && units % 10 == 0) units /= 10;
  return units > 0 && units <= kMostRemainders;
}

std::optional<Expression> write_number(Ebnf& ebnf, const NumberRange& range) {
  if (range.lower.empty() && range.upper.empty() && !range.step) {
    const std::string whole = fmt::format(R"("-"? ("0" | [1-9] [0-9]{{0,{}}}))", kWholeDigits - 1);
    return ebnf.rule(range.integer ? whole
                                   : fmt::format(R"({} ("." [0-9]{{1,{}}})? ([eE] [+\-]? [0-9] [0-9]?)?)",
                                                 whole, kDecimals));
  }
  int decimals = range.step ? decimals_in(*range.step) : kDecimals;
  Scaled step = range.step ? scaled(*range.step, decimals).first : 1;
  // The whole multiples of a step with decimals.
  for (; range.integer && decimals > 0; --decimals) step /= std::gcd(static_cast<int>(step % 10), 10);

  Scaled high = power_of_ten(kWholeDigits + decimals) - 1;
  Scaled low = -high;
  for (const auto& [value, exclusive] : range.lower) {
    const auto [below, above] = scaled(value, decimals);
    low = std::max(low, exclusive ? below + 1 : above);
  }
  for (const auto& [value, exclusive] : range.upper) {
    const auto [below, above] = scaled(value, decimals);
    high = std::min(high, exclusive ? above - 1 : below);
  }
  DigitWriter writer(ebnf, decimals, step);
  std::vector<Expression> signs;
  if (const auto positive = writer.write(low, high)) signs.push_back(*positive);
  if (const auto negative = writer.write(std::max<Scaled>(-high, 1), -low))
    signs.push_back(R"("-" )" + *negative);
  return ebnf.choice(signs);
}

}  // namespace longreach::grammar
