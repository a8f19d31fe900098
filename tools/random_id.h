#pragma once

#include <cstddef>
#include <random>
#include <string>
#include <string_view>

namespace longreach::tools {

inline constexpr std::string_view kIdDigits =
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
// 142 bits, which no one guesses.
inline constexpr std::size_t kRandomDigits = 24;

// From the system's entropy.
inline std::string random_id(std::size_t length = kRandomDigits) {
  std::random_device random;
  std::string id(length, ' ');
  for (char& digit : id) digit = kIdDigits[random() % kIdDigits.size()];
  return id;
}

// Whether a text is the prefix and so many digits, and so is safe in the name of a file.
inline bool is_id(std::string_view text, std::string_view prefix, std::size_t length) {
  return text.starts_with(prefix) && text.size() == prefix.size() + length &&
         text.find_first_not_of(kIdDigits, prefix.size()) == std::string_view::npos;
}

}  // namespace longreach::tools
