#include "tools/serve/body_fields.h"

#include <algorithm>

#include "tools/serve/request.h"

namespace longreach::tools {

JsonValue parse_body(std::string_view body) try {
  JsonValue fields = parse_json(body);
  return std::move(as_object(fields));
} catch (const std::invalid_argument& error) {
  throw ApiError(400, fmt::format("Cannot read the request's body: {}.", error.what()));
}

ApiError invalid_field(const std::string& name, std::string_view why) {
  return {400, fmt::format("{}: {}.", name, why), "invalid_value", name};
}

ApiError missing_field(const std::string& name) {
  return {400, fmt::format("{} is missing.", name), "missing_required_parameter", name};
}

ApiError unsupported_field(const std::string& name, const JsonValue* neutral) {
  const std::string field = fit(printable_line(name.substr(0, 256)), 64);
  return {400,
          fmt::format("{} is not supported here. Leave it out{}; /openapi.json lists the fields.", field,
                      neutral != nullptr ? ", or set it to " + neutral->dump() : ""),
          "unsupported_parameter", field};
}

Json schema_of(std::span<const BodyField> fields) {
  const JsonValue chat = parse_json(request_schema(Endpoint::kChat).text())["properties"];
  Json::Members properties;
  std::vector<Json> required;
  for (const BodyField& field : fields) {
    properties.emplace_back(field.name, field.type == nullptr
                                            ? Json::literal(dump_json(chat.at(field.name)))
                                            : Json::object({{"type", Json::literal(field.type)},
                                                            {"description", field.meaning}}));
    if (field.required) required.emplace_back(field.name);
  }
  return Json::object(
      {{"type", "object"}, {"required", Json::array(required)}, {"properties", Json::object(properties)}});
}

BodyFields::BodyFields(std::string_view body, std::span<const BodyField> known)
    : known_(known), values_(parse_body(body)) {
  for (const auto& [name, value] : values_.get_ref<JsonValue::object_t&>()) {
    if (!value.is_null() && std::ranges::count(known, name, &BodyField::name) == 0)
      throw unsupported_field(name);
  }
  for (const BodyField& field : known) {
    if (field.required && find(field.name) == nullptr) throw missing_field(field.name);
  }
}

JsonValue BodyFields::take_chat_fields() {
  JsonValue chat = JsonValue::object();
  for (const BodyField& field : known_) {
    if (JsonValue* value = field.type == nullptr ? find(field.name) : nullptr)
      chat[field.name] = std::move(*value);
  }
  return chat;
}

}  // namespace longreach::tools
