#include "tools/serve/messages.h"

#include "tools/serve/json_fields.h"

namespace longreach::tools {
namespace {

std::string take_content(JsonValue& content) {
  if (!content.is_array()) return take_string(content);
  std::string text;
  for (JsonValue& part : content) {
    const JsonValue& type = member(part, "type");
    expect(type == "text" || type == "refusal", "a part of type \"text\", as this model reads nothing else",
           type);
    if (&part != &content.front()) text += '\n';
    text += take_string(member(part, type == "text" ? "text" : "refusal"));
  }
  return text;
}

// Templates take the arguments as an object, and clients send them as its text.
JsonValue take_calls(JsonValue& calls) {
  for (JsonValue& call : as_array(calls)) {
    JsonValue& function = member(call, "function");
    expect(member(function, "name").is_string(), "the name of a function", member(function, "name"));
    JsonValue& arguments = member(function, "arguments");
    if (!arguments.is_string()) continue;
    const std::string text = take_string(arguments);
    try {
      arguments = parse_json(text.empty() ? "{}" : text);
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(fmt::format("the arguments of a call: {}", error.what()));
    }
  }
  return std::move(calls);
}

Message take_message(JsonValue& message, bool& calls_tools) {
  const JsonValue& role = member(message, "role");
  expect(role == "system" || role == "developer" || role == "user" || role == "assistant" || role == "tool",
         "the role system, developer, user, assistant or tool", role);
  for (const char* key : {"function_call", "audio"}) {
    if (find_member(message, key) != nullptr)
      throw std::invalid_argument(fmt::format("\"{}\" is not supported", key));
  }
  JsonValue fields;
  for (const char* key : {"name", "tool_call_id", "reasoning_content"}) {
    if (JsonValue* value = find_member(message, key)) fields[key] = take_string(*value);
  }
  if (JsonValue* calls = find_member(message, "tool_calls"); calls != nullptr && !as_array(*calls).empty()) {
    fields["tool_calls"] = take_calls(*calls);
    calls_tools = true;
  }
  const bool silent = role == "assistant" && find_member(message, "content") == nullptr;
  return {role == "developer" ? "system" : role.get<std::string>(),
          silent ? "" : take_content(member(message, "content")), fields.is_null() ? "" : fields.dump()};
}

}  // namespace

std::vector<Message> take_messages(JsonValue& messages, bool& calls_tools) {
  if (as_array(messages).empty()) throw std::invalid_argument("there is none");
  std::vector<Message> taken;
  for (JsonValue& message : messages) {
    try {
      taken.push_back(take_message(message, calls_tools));
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(fmt::format("at index {}, {}", taken.size(), error.what()));
    }
  }
  return taken;
}

}  // namespace longreach::tools
