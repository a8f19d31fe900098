#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tools/json.h"
#include "tools/serve/api_error.h"
#include "tools/serve/json_fields.h"

// The fields at the top of a request's JSON body. Failures are ApiError, which names the field.
namespace longreach::tools {

JsonValue parse_body(std::string_view body);
ApiError invalid_field(const std::string& name, std::string_view why);
ApiError missing_field(const std::string& name);
// `neutral` is the value with which it would be accepted, if there is one.
ApiError unsupported_field(const std::string& name, const JsonValue* neutral = nullptr);

struct BodyField {
  const char* name;
  // In JSON Schema, as JSON. A field without these two is as in a chat request.
  const char* type = nullptr;
  const char* meaning = nullptr;
  bool required = false;
};

Json schema_of(std::span<const BodyField> fields);

// A body that has the required fields, and no others than the known ones.
class BodyFields {
 public:
  BodyFields(std::string_view body, std::span<const BodyField> known);

  // Null if it is absent.
  JsonValue* find(const char* name) { return find_member(values_, name); }

  // What `reader` makes of a field, unless that is absent. It may throw std::invalid_argument.
  template <class Reader>
  auto read(const char* name, const Reader& reader)
      -> std::optional<std::decay_t<std::invoke_result_t<Reader, JsonValue&>>> {
    JsonValue* value = find(name);
    if (value == nullptr) return std::nullopt;
    try {
      return reader(*value);
    } catch (const std::invalid_argument& error) {
      throw invalid_field(name, error.what());
    }
  }

  // An object of those that are as in a chat request.
  JsonValue take_chat_fields();

 private:
  std::span<const BodyField> known_;
  JsonValue values_;
};

}  // namespace longreach::tools
