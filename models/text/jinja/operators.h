#pragma once

#include <string_view>

#include "models/text/jinja/value.h"

namespace longreach::models::jinja {

// One of + - * / // % ~, as in Python, except that integers have 64 bits and overflow is an error.
Value arithmetic(std::string_view symbol, const Value& left, const Value& right);

// One of == != < <= > >=, "in" and "not in".
bool compare(std::string_view symbol, const Value& left, const Value& right);

std::int64_t length(const Value& value);

// Both object[key] and object.key. What is missing is undefined.
Value subscript(const Value& object, const Value& key);

Value slice(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace longreach::models::jinja
