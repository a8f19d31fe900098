#include "tools/quantity.h"

#include <fmt/core.h>

#include <cctype>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <optional>
#include <stdexcept>

namespace longreach::tools {
namespace {

constexpr std::string_view kPrefixes = "KMGT";
constexpr double kLargestExact = 0x1p53;

template <typename Number>
std::optional<Number> to_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

// A decimal number, then perhaps a binary prefix, then one of `units`, in either case.
std::optional<double> to_scaled(std::string_view text, std::initializer_list<std::string_view> units) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  std::optional<double> value = to_number<double>(digits);
  if (!value) return std::nullopt;

  std::string suffix(text.substr(digits.size()));
  if (suffix.starts_with(' ')) suffix.erase(0, 1);
  for (char& c : suffix) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  if (const std::size_t power = kPrefixes.find(suffix[0]); power != std::string_view::npos) {
    *value = std::ldexp(*value, 10 * static_cast<int>(power + 1));
    suffix.erase(0, 1);
  }
  if (*value > kLargestExact) throw std::invalid_argument(fmt::format("'{}' is too large", text));
  for (const std::string_view unit : units) {
    if (suffix == unit) return value;
  }
  return std::nullopt;
}

std::invalid_argument expected(std::string_view form, std::string_view text) {
  return std::invalid_argument(fmt::format("expected {}, found '{}'", form, text));
}

}  // namespace

std::int64_t parse_size(std::string_view text) {
  const std::optional<double> bytes = to_scaled(text, {"", "B", "I", "IB"});
  if (!bytes) throw expected("a size such as 8G, 512MiB or 1.5g", text);
  return static_cast<std::int64_t>(*bytes);
}

std::int64_t parse_count(std::string_view text) {
  const std::optional<double> count = to_scaled(text, {""});
  if (!count || *count != std::floor(*count)) throw expected("a whole count such as 4096 or 4K", text);
  return static_cast<std::int64_t>(*count);
}

std::uint64_t parse_unsigned(std::string_view text) {
  const auto value = to_number<std::uint64_t>(text);
  if (!value) throw expected("a whole number below 2^64", text);
  return *value;
}

double parse_real(std::string_view text) {
  const auto value = to_number<double>(text);
  if (!value || !std::isfinite(*value)) throw expected("a number such as 0.7", text);
  return *value;
}

std::string format_size(std::int64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1024;
  std::size_t power = 0;
  for (; value >= 1024 && power + 1 < kPrefixes.size(); ++power) value /= 1024;
  return fmt::format("{:.{}f} {}iB", value, value < 100 ? 1 : 0, kPrefixes[power]);
}

std::string format_counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string format_count(std::int64_t count) {
  if (count < 1000) return std::to_string(count);
  return fmt::format("{},{:03}", format_count(count / 1000), count % 1000);
}

std::string format_duration(double seconds) {
  const std::int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace longreach::tools
