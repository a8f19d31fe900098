#include "models/checkpoint/config_keys.h"

#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "models/error.h"
#include "models/json_file.h"
#include "models/printable.h"

namespace longreach::models {
namespace {

using nlohmann::json;

// 8192.0 is whole too. A double holds every bound exactly.
bool is_whole(const json& value, std::int64_t least, std::int64_t most) {
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  return number == std::floor(number) && number >= static_cast<double>(least) &&
         number <= static_cast<double>(most);
}

std::string spelling_of(const json& value) {
  const auto tag = value.find(kFloatTag);
  return tag != value.end() && tag->is_string() ? tag->get<std::string>() : value.dump();
}

}  // namespace

ConfigKeys::ConfigKeys(const std::filesystem::path& file)
    : ConfigKeys(read_json(file), file.string() + ": ") {}

ConfigKeys::ConfigKeys(json object, std::string prefix)
    : object_(std::make_shared<const json>(std::move(object))), prefix_(std::move(prefix)) {}

std::vector<std::string> ConfigKeys::names() const {
  std::vector<std::string> all;
  for (const auto& item : object_->items()) all.push_back(item.key());
  return all;
}

const json* ConfigKeys::find(std::string_view key) const {
  const auto found = object_->find(key);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

std::vector<const json*> ConfigKeys::items(std::string_view key) const {
  const json* value = find(key);
  if (value == nullptr) return {};
  if (!value->is_array()) return {value};
  std::vector<const json*> result;
  for (const json& item : *value) result.push_back(&item);
  return result;
}

bool ConfigKeys::is_null(std::string_view key) const { return object_->contains(key) && !has(key); }

bool ConfigKeys::flag(std::string_view key, bool fallback) const {
  const json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_boolean()) refuse(key, "expected true or false");
  return value->get<bool>();
}

std::string ConfigKeys::text(std::string_view key, std::string_view fallback) const {
  const json* value = find(key);
  if (value == nullptr) return std::string(fallback);
  if (!value->is_string()) refuse(key, "expected a string");
  return value->get<std::string>();
}

std::int64_t ConfigKeys::size(std::string_view key, std::int64_t fallback, std::int64_t most) const {
  const json* value = find(key);
  if (value == nullptr) return fallback;
  if (!is_whole(*value, 1, most)) refuse(key, fmt::format("expected a whole number from 1 to {}", most));
  return value->get<std::int64_t>();
}

std::int64_t ConfigKeys::count(std::string_view key, std::int64_t fallback, std::int64_t most) const {
  const json* value = find(key);
  if (value == nullptr) return fallback;
  if (!is_whole(*value, 0, most)) refuse(key, fmt::format("expected a whole number from 0 to {}", most));
  return value->get<std::int64_t>();
}

double ConfigKeys::number(std::string_view key, double fallback) const {
  const json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_number()) refuse(key, "expected a finite number");
  return value->get<double>();
}

double ConfigKeys::positive(std::string_view key, std::optional<double> fallback) const {
  const json* value = find(key);
  if (value == nullptr && fallback) return *fallback;
  const double number = value != nullptr && value->is_number() ? value->get<double>() : 0;
  if (number < std::numeric_limits<float>::min() || number > std::numeric_limits<float>::max()) {
    refuse(key, "expected a positive number within the range of float32");
  }
  return number;
}

std::vector<double> ConfigKeys::numbers(std::string_view key) const {
  std::vector<double> result;
  for (const json* item : items(key)) {
    if (!item->is_number()) refuse(key, "expected numbers");
    result.push_back(item->get<double>());
  }
  return result;
}

std::vector<std::string> ConfigKeys::texts(std::string_view key) const {
  std::vector<std::string> result;
  for (const json* item : items(key)) {
    if (!item->is_string()) refuse(key, "expected strings");
    result.push_back(item->get<std::string>());
  }
  return result;
}

std::vector<std::int64_t> ConfigKeys::indices(std::string_view key, std::int64_t count) const {
  std::vector<std::int64_t> result;
  for (const json* item : items(key)) {
    if (!is_whole(*item, 0, count - 1)) {
      refuse(key, fmt::format("expected whole numbers from 0 to {}", count - 1));
    }
    result.push_back(item->get<std::int64_t>());
  }
  return result;
}

std::optional<ConfigKeys> ConfigKeys::section(std::string_view key) const {
  const json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_object()) refuse(key, "expected an object");
  if (value->empty()) return std::nullopt;
  ConfigKeys nested = *this;
  nested.object_ = {object_, value};
  nested.prefix_ += fmt::format("{}.", key);
  return nested;
}

void ConfigKeys::refuse(std::string_view key, std::string_view reason) const {
  const json* value = find(key);
  const std::string shown = value == nullptr ? "not set" : printable(spelling_of(*value), 60);
  throw ModelError(fmt::format("{}{} is {}; {}", prefix_, key, shown, reason));
}

}  // namespace longreach::models
