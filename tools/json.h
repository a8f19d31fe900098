#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace longreach::tools {

// A JSON value, already written out, which spares each command the compile time of a JSON library. It is
// printable ASCII, whatever went in: invalid UTF-8 becomes U+FFFD, and a number that is not finite, null.
class Json {
 public:
  using Members = std::vector<std::pair<std::string, Json>>;

  Json(std::nullptr_t);
  Json(bool value);
  Json(std::int64_t value);
  Json(double value);
  Json(const std::string& value);
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json(nullptr)) {}
  Json(const char* value) : Json(std::string(value)) {}

  static Json array(std::span<const Json> items);
  static Json array(std::span<const std::int32_t> numbers);
  static Json object(const Members& members);
  // `text` must be JSON, in printable ASCII.
  static Json literal(std::string text);

  const std::string& text() const { return text_; }
  std::string line() const { return text_ + '\n'; }

 private:
  Json() = default;

  std::string text_;
};

}  // namespace longreach::tools
