#include "tools/json.h"

#include <nlohmann/json.hpp>

namespace longreach::tools {
namespace {

std::string dump(const nlohmann::json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

template <typename Items, typename Write>
std::string enclose(char open, const Items& items, char close, const Write& write) {
  std::string text(1, open);
  for (const auto& item : items) {
    if (text.size() > 1) text += ", ";
    text += write(item);
  }
  text += close;
  return text;
}

}  // namespace

Json::Json(std::nullptr_t) : text_("null") {}
Json::Json(bool value) : text_(dump(value)) {}
Json::Json(std::int64_t value) : text_(dump(value)) {}
Json::Json(double value) : text_(dump(value)) {}
Json::Json(const std::string& value) : text_(dump(value)) {}

Json Json::array(std::span<const Json> items) {
  Json json;
  json.text_ = enclose('[', items, ']', [](const Json& item) { return item.text_; });
  return json;
}

Json Json::array(std::span<const std::int32_t> numbers) {
  Json json;
  json.text_ = enclose('[', numbers, ']', [](std::int32_t number) { return std::to_string(number); });
  return json;
}

Json Json::literal(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
}

Json Json::object(const Members& members) {
  Json json;
  json.text_ = enclose('{', members, '}',
                       [](const auto& member) { return dump(member.first) + ": " + member.second.text_; });
  return json;
}

}  // namespace longreach::tools
