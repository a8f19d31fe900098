#pragma once

#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace longreach::tools {

// These check the value of one option. They throw std::invalid_argument with what they expected, and leave it
// to the caller to name the option.

constexpr std::int64_t kMaxTokens = std::int64_t{1} << 30;

std::int64_t count_between(const std::string& text, std::int64_t least, std::int64_t most = kMaxTokens);
// The items between commas, trimmed. There is at least one.
std::vector<std::string> split_list(const std::string& text);
// Token counts, separated by commas.
std::vector<std::int64_t> count_list(const std::string& text, std::int64_t least = 0);
double real_between(const std::string& text, double least, double most);
std::int64_t size_cap(const std::string& text);
std::string_view not_empty(std::string_view text);
std::string_view utf8_text(std::string_view text);
std::string question_text(const std::string& text);
// A size for each GPU, from "24G", "4x24G" or "24G,10G".
std::vector<std::int64_t> gpu_sizes(const std::string& text);

template <typename Value>
Value one_of(const std::string& text, std::initializer_list<std::pair<std::string_view, Value>> choices) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (name == text) return value;
    names.append(names.empty() ? "" : " or ").append(name);
  }
  throw std::invalid_argument("expected " + names + ", found '" + text + "'");
}

}  // namespace longreach::tools
