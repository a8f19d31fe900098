#include "tools/serve/response_items.h"

#include <algorithm>

#include "tools/random_id.h"
#include "tools/serve/json_fields.h"

namespace longreach::tools {
namespace {

JsonValue chat_part(const char* type, JsonValue value) {
  JsonValue part{{"type", type}};
  part[type] = std::move(value);
  return part;
}

JsonValue take_members(JsonValue& object, std::initializer_list<const char*> keys) {
  JsonValue taken = JsonValue::object();
  for (const char* key : keys) {
    if (JsonValue* value = find_member(object, key)) taken[key] = take_string(*value);
  }
  return taken;
}

JsonValue as_chat_part(JsonValue& part) {
  const JsonValue& type = member(part, "type");
  if (type == "input_text" || type == "output_text")
    return chat_part("text", take_string(member(part, "text")));
  if (type == "refusal") return chat_part("text", take_string(member(part, "refusal")));
  expect(type == "input_image" || type == "input_file",
         "a part of type input_text, input_image or input_file", type);
  if (find_member(part, "file_url") != nullptr)
    throw std::invalid_argument(
        "\"file_url\" is not supported. Upload the file, or send it as \"file_data\"");
  if (type == "input_file" || find_member(part, "file_id") != nullptr)
    return chat_part("file", take_members(part, {"file_id", "filename", "detail", "file_data"}));
  JsonValue image = take_members(part, {"detail"});
  image["url"] = take_string(member(part, "image_url"));
  return chat_part("image_url", std::move(image));
}

JsonValue as_chat_content(JsonValue& content) {
  if (!content.is_array()) return take_string(content);
  for (JsonValue& part : content) part = as_chat_part(part);
  return std::move(content);
}

// Its own text, or else that of its summary.
std::string reasoning_in(JsonValue& item) {
  std::string text;
  for (const char* key : {"content", "summary"}) {
    JsonValue* parts = text.empty() ? find_member(item, key) : nullptr;
    if (parts == nullptr) continue;
    for (JsonValue& part : as_array(*parts))
      text.append(text.empty() ? "" : "\n").append(take_string(member(part, "text")));
  }
  return text;
}

}  // namespace

std::string item_id(std::string_view type, std::string_view response_id, std::string_view place) {
  const char* prefix = type == "message" ? "msg" : type == "reasoning" ? "rs" : "fc";
  return fmt::format("{}{}{}", prefix, response_id.substr(response_id.find('_')), place);
}

std::string response_of_item(std::string_view id) {
  return fmt::format("resp_{}", id.substr(id.find('_') + 1, kRandomDigits));
}

JsonValue output_text_part(std::string text) {
  return {{"type", "output_text"},
          {"text", std::move(text)},
          {"annotations", JsonValue::array()},
          {"logprobs", JsonValue::array()}};
}

void complete_item(JsonValue& item, std::string_view response_id, std::size_t index) {
  if (find_member(item, "type") == nullptr) item["type"] = "message";
  expect(item["type"].is_string(), "the type of an item", item["type"]);
  if (find_member(item, "id") == nullptr)
    item["id"] = item_id(item["type"].get<std::string>(), response_id, fmt::format("i{}", index));
  expect(item["id"].is_string(), "the id of an item", item["id"]);
  if (find_member(item, "status") == nullptr) item["status"] = "completed";
  if (item["type"] != "message" || !member(item, "content").is_string()) return;
  std::string text = take_string(item["content"]);
  item["content"] = JsonValue::array({member(item, "role") == "assistant"
                                          ? output_text_part(std::move(text))
                                          : JsonValue{{"type", "input_text"}, {"text", std::move(text)}}});
}

void MessageList::add_system(std::string text) {
  messages_.push_back({{"role", "system"}, {"content", std::move(text)}});
}

JsonValue& MessageList::assistant_without(std::initializer_list<const char*> keys) {
  if (messages_.empty() || messages_.back()["role"] != "assistant" ||
      std::ranges::any_of(keys, [&](const char* key) { return messages_.back().contains(key); }))
    messages_.push_back(JsonValue{{"role", "assistant"}});
  return messages_.back();
}

void MessageList::add(JsonValue item) {
  const JsonValue& type = member(item, "type");
  if (type == "reasoning") {
    if (std::string text = reasoning_in(item); !text.empty())
      assistant_without({"reasoning_content", "content", "tool_calls"})["reasoning_content"] =
          std::move(text);
  } else if (type == "function_call") {
    JsonValue function{{"name", take_string(member(item, "name"))},
                       {"arguments", take_string(member(item, "arguments"))}};
    assistant_without({})["tool_calls"].push_back({{"id", take_string(member(item, "call_id"))},
                                                   {"type", "function"},
                                                   {"function", std::move(function)}});
  } else if (type == "function_call_output") {
    messages_.push_back({{"role", "tool"},
                         {"tool_call_id", take_string(member(item, "call_id"))},
                         {"content", as_chat_content(member(item, "output"))}});
  } else {
    expect(type == "message", "an item of type message, function_call, function_call_output or reasoning",
           type);
    const JsonValue& role = member(item, "role");
    expect(role == "user" || role == "assistant" || role == "system" || role == "developer",
           "the role user, assistant, system or developer", role);
    if (role != "assistant") messages_.push_back(JsonValue{{"role", role}});
    JsonValue& message = role == "assistant" ? assistant_without({"content"}) : messages_.back();
    message["content"] = as_chat_content(member(item, "content"));
  }
}

}  // namespace longreach::tools
