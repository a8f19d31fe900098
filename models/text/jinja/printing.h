#pragma once

#include <optional>

#include "models/text/jinja/value.h"

namespace longreach::models::jinja {

// Python's str(). Here and in JSON, an escape has the origin of the character that it stands for, while
// quotes, brackets and numbers are markup.
void print(const Value& value, Text& out);
Value to_string(const Value& value);

struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Value> indent;  // a string; without one, all goes on one line
  Value comma = Value::markup(", ");
  Value colon = Value::markup(": ");
};

// Python's json.dumps.
Value to_json(const Value& value, const JsonStyle& style);

}  // namespace longreach::models::jinja
