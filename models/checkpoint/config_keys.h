#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace longreach::models {

// Typed access to one object of a config file; copies share the parsed file. A key that is null counts as
// absent. A value of the wrong type or range is a ModelError that names the file and the key, and so is an
// absent key that has no fallback.
class ConfigKeys {
 public:
  explicit ConfigKeys(const std::filesystem::path& file);
  // `prefix` stands before a key in a message.
  ConfigKeys(nlohmann::json object, std::string prefix);

  std::vector<std::string> names() const;

  bool has(std::string_view key) const { return find(key) != nullptr; }
  // Whether the file says null, which for a few keys differs from saying nothing.
  bool is_null(std::string_view key) const;

  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::string_view fallback) const;
  // A whole number from 1 to `most`.
  std::int64_t size(std::string_view key, std::int64_t fallback, std::int64_t most) const;
  // A whole number from 0 to `most`.
  std::int64_t count(std::string_view key, std::int64_t fallback, std::int64_t most) const;
  double number(std::string_view key, double fallback) const;
  // A number above 0 that a float can hold.
  double positive(std::string_view key, std::optional<double> fallback = std::nullopt) const;

  // These take one value or a list, and give an empty list for an absent key.
  std::vector<double> numbers(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;
  std::vector<std::int64_t> indices(std::string_view key, std::int64_t count) const;

  // A nested object, unless it is absent or empty.
  std::optional<ConfigKeys> section(std::string_view key) const;

  // Throws "FILE: KEY is VALUE; REASON".
  [[noreturn]] void refuse(std::string_view key, std::string_view reason) const;

 private:
  const nlohmann::json* find(std::string_view key) const;
  std::vector<const nlohmann::json*> items(std::string_view key) const;

  std::shared_ptr<const nlohmann::json> object_;
  std::string prefix_;  // What stands before a key in a message.
};

}  // namespace longreach::models
