#pragma once

#include <fmt/core.h>

#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "tools/serve/json_body.h"

// Each takes a value of one kind, and throws std::invalid_argument with what it expected.
namespace longreach::tools {

inline void expect(bool holds, std::string_view what, const JsonValue& found) {
  if (holds) return;
  const bool brief =
      found.is_primitive() && (!found.is_string() || found.get_ref<const std::string&>().size() <= 40);
  throw std::invalid_argument(fmt::format("expected {}, found {}", what,
                                          brief ? found.dump() : fmt::format("this {}", found.type_name())));
}

inline bool as_bool(const JsonValue& value) {
  expect(value.is_boolean(), "true or false", value);
  return value.get<bool>();
}

inline double as_real(const JsonValue& value, double least, double most) {
  const double number = value.is_number() ? value.get<double>() : NAN;
  expect(number >= least && number <= most, fmt::format("a number from {} to {}", least, most), value);
  return number;
}

// Some languages write 5 as 5.0.
inline std::int64_t as_count(const JsonValue& value, std::int64_t least, std::int64_t most = INT32_MAX) {
  const double number = value.is_number() ? value.get<double>() : 0.5;
  if (number < static_cast<double>(least) || number > static_cast<double>(most) ||
      number != std::floor(number))
    expect(false, fmt::format("a whole number from {} to {}", least, most), value);
  return static_cast<std::int64_t>(number);
}

inline std::string take_string(JsonValue& value) {
  expect(value.is_string(), "a string", value);
  return std::move(value.get_ref<std::string&>());
}

inline JsonValue& as_array(JsonValue& value) {
  expect(value.is_array(), "an array", value);
  return value;
}

inline JsonValue& as_object(JsonValue& value) {
  expect(value.is_object(), "an object", value);
  return value;
}

// Null counts as absent.
inline JsonValue* find_member(JsonValue& object, const char* key) {
  const auto found = as_object(object).find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

inline JsonValue& member(JsonValue& object, const char* key) {
  if (JsonValue* found = find_member(object, key)) return *found;
  throw std::invalid_argument(fmt::format("\"{}\" is missing", key));
}

}  // namespace longreach::tools
