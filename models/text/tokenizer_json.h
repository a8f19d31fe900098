#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include <nlohmann/json.hpp>

#include "models/text/added_tokens.h"
#include "models/text/tokenizer_errors.h"

// What the readers of a tokenizer's JSON files share.
namespace longreach::models::tokenizer_json {

// A key that is missing reads as null.
inline const nlohmann::json& member(const nlohmann::json& object, const char* key) {
  static const nlohmann::json kNull;
  return object.contains(key) ? object.at(key) : kNull;
}

template <typename T>
T setting(const nlohmann::json& object, const char* key, T fallback) {
  const nlohmann::json& value = member(object, key);
  return value.is_null() ? std::move(fallback) : value.get<T>();
}

inline std::string text(const nlohmann::json& object, const char* key) {
  return object.at(key).get<std::string>();
}

// All of an added token but its id.
inline AddedToken added_token(const nlohmann::json& entry) {
  AddedToken token{.text = text(entry, "content")};
  if (setting(entry, "single_word", false)) {
    throw tokenizer_errors::unsupported(
        fmt::format("single_word, on the added token {}", tokenizer_errors::excerpt(token.text)));
  }
  const bool special = setting(entry, "special", false);
  token.kind = kind_of_added(token.text, special);
  token.normalized = setting(entry, "normalized", !special);
  token.strips_left = setting(entry, "lstrip", false);
  token.strips_right = setting(entry, "rstrip", false);
  return token;
}

// As tokenizer_errors::in_file, and what the JSON library throws counts as damage.
auto in_file(const std::filesystem::path& path, const auto& read) {
  return tokenizer_errors::in_file(path, [&] {
    try {
      return read();
    } catch (const nlohmann::json::exception& error) {
      const std::string_view message = error.what();  // "[json.exception.NAME] cause"
      throw tokenizer_errors::damaged(message.substr(message.find(' ') + 1, 100));
    }
  });
}

}  // namespace longreach::models::tokenizer_json
