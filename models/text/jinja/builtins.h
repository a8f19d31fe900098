#pragma once

#include <array>
#include <ctime>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "models/text/jinja/value.h"

namespace longreach::models::jinja {

// The arguments of one call. It borrows the names from the template.
struct Arguments {
  std::string_view callee;
  std::vector<Value> positional;
  std::vector<std::pair<std::string_view, Value>> named;

  // One value for each parameter, undefined if it was left out. Throws Error on an argument too many.
  void bind_to(std::span<const std::string_view> parameters, std::span<Value> values) const;

  template <typename... Names>
  std::array<Value, sizeof...(Names)> bind(Names... parameters) const {
    std::array<Value, sizeof...(Names)> values;
    bind_to(std::array<std::string_view, sizeof...(Names)>{parameters...}, values);
    return values;
  }
};

// Each of these runs the built-in that `arguments.callee` names, and throws Error if there is none.
Value call_filter(const Value& input, const Arguments& arguments);
bool call_test(const Value& input, const Arguments& arguments);
Value call_method(const Value& object, const Arguments& arguments);
Value call_global(const Arguments& arguments, std::time_t now);

bool is_global(std::string_view name);

}  // namespace longreach::models::jinja
