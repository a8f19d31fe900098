#include "tools/serve/response_request.h"

#include <algorithm>

#include "tools/serve/body_fields.h"

namespace longreach::tools {
namespace {

constexpr const char* kIdle = "It changes nothing.";

constexpr BodyField kResponseFields[] = {
    {"model"},
    {"input", R"(["string", "array"])",
     "A user's text, or items of type message, function_call, function_call_output, reasoning and "
     "item_reference."},
    {"instructions", R"("string")", "A system message for this response alone."},
    {"previous_response_id", R"("string")", "The stored response that this one goes on from."},
    {"store", R"("boolean")", "If false, neither the response nor its prompt is stored."},
    {"stream"},
    {"max_output_tokens", R"("integer")", "The longest answer, with its reasoning."},
    {"tools", R"("array")", "Those of type function."},
    {"tool_choice", R"(["string", "object"])", "auto, none, required, a function, or allowed_tools."},
    {"parallel_tool_calls"},
    {"text", R"("object")", "Its format is of type text, json_object or json_schema."},
    {"reasoning", R"("object")",
     "Its effort is a variable for the template. With none, the model does not reason."},
    {"metadata", R"("object")", "Strings that the response repeats."},
    {"include", R"("array")", "Log-probabilities are not given. The other values change nothing."},
    {"top_logprobs", R"("integer")", "It must be 0."},
    {"background", R"("boolean")", "It must be false."},
    {"truncation", R"("string")", "auto or disabled. With either, a long input is searched, and never cut."},
    {"temperature"},
    {"top_p"},
    {"top_k"},
    {"min_p"},
    {"repetition_penalty"},
    {"presence_penalty"},
    {"frequency_penalty"},
    {"logit_bias"},
    {"seed"},
    {"stop"},
    {"ignore_eos"},
    {"chat_template_kwargs"},
    {"cache_salt"},
    {"reread"},
    {"whole"},
    {"max_tool_calls", R"("integer")", "It limits only built-in tools, of which there are none."},
    {"stream_options", R"("object")", kIdle},
    {"user", R"("string")", kIdle},
    {"safety_identifier", R"("string")", kIdle},
    {"service_tier", R"("string")", kIdle},
    {"prompt_cache_key", R"("string")", kIdle},
    {"prompt_cache_retention", R"("string")", kIdle},
    {"prompt_cache_options", R"("object")", kIdle},
};

// Those that a response repeats, as it has them if the request does not.
const JsonValue kRepeatedFields = JsonValue::parse(R"({
    "instructions": null, "max_output_tokens": null, "metadata": {}, "parallel_tool_calls": true,
    "previous_response_id": null, "reasoning": null, "store": true, "temperature": null,
    "text": {"format": {"type": "text"}}, "tool_choice": "auto", "tools": [], "top_p": null,
    "truncation": "disabled", "user": null})");

constexpr std::pair<std::string_view, std::string_view> kRenamedFields[] = {
    {"messages", "input"},
    {"max_tokens", "max_output_tokens"},
    {"response_format", "text.format"},
    {"verbosity", "text.verbosity"},
    {"reasoning_effort", "reasoning.effort"},
};

// Chat has the members of a tool or a format in an object of their own, which is named after its type.
JsonValue nested(JsonValue flat) {
  const std::string type = take_string(member(flat, "type"));
  JsonValue members = JsonValue::object();
  for (auto& [key, value] : flat.get_ref<JsonValue::object_t&>()) {
    if (key != "type" && !value.is_null()) members[key] = std::move(value);
  }
  JsonValue object{{"type", type}};
  if (!members.empty()) object[type] = std::move(members);
  return object;
}

JsonValue as_chat_tool(JsonValue& tool) {
  const JsonValue& type = member(tool, "type");
  expect(type == "function", "the type \"function\", as this server has no built-in or custom tools", type);
  expect(member(tool, "name").is_string(), "the name of a function", tool["name"]);
  return nested(std::move(tool));
}

JsonValue as_chat_tools(JsonValue& tools) {
  for (JsonValue& tool : as_array(tools)) tool = as_chat_tool(tool);
  return std::move(tools);
}

JsonValue as_chat_tool_choice(JsonValue& choice) {
  if (!choice.is_object()) return take_string(choice);
  if (member(choice, "type") != "allowed_tools") return as_chat_tool(choice);
  choice["tools"] = as_chat_tools(member(choice, "tools"));
  return nested(std::move(choice));
}

// Moves members of an object of the request to the top of the chat request. An empty name drops one.
JsonValue lifted(JsonValue& object, std::initializer_list<std::pair<std::string_view, std::string>> names) {
  JsonValue fields = JsonValue::object();
  for (auto& [key, value] : as_object(object).get_ref<JsonValue::object_t&>()) {
    if (value.is_null()) continue;
    const auto* name = std::ranges::find(names, key, &std::pair<std::string_view, std::string>::first);
    if (name == names.end()) throw std::invalid_argument(fmt::format("\"{}\" is not supported", brief(key)));
    if (!name->second.empty()) fields[name->second] = std::move(value);
  }
  return fields;
}

JsonValue text_fields(JsonValue& text) {
  JsonValue fields = lifted(text, {{"format", "response_format"}, {"verbosity", "verbosity"}});
  if (JsonValue* format = find_member(fields, "response_format")) *format = nested(std::move(*format));
  return fields;
}

// All of the reasoning is given, so there is nothing to summarise.
JsonValue reasoning_fields(JsonValue& reasoning) {
  return lifted(reasoning, {{"effort", "reasoning_effort"}, {"summary", ""}, {"generate_summary", ""}});
}

JsonValue input_items(JsonValue& input) {
  if (input.is_array()) return std::move(input);
  expect(input.is_string(), "a string or an array of items", input);
  return JsonValue::array({JsonValue{{"role", "user"}, {"content", std::move(input)}}});
}

void require_supported(BodyFields& fields) {
  const auto check = [&](const char* name, std::string_view what, bool (*holds)(const JsonValue&)) {
    fields.read(name, [&](const JsonValue& value) {
      expect(holds(value), what, value);
      return true;
    });
  };
  check("background", "false, as no response is made in the background",
        [](const JsonValue& value) { return value == false; });
  check("top_logprobs", "0, as only /v1/chat/completions gives log-probabilities",
        [](const JsonValue& value) { return value == 0; });
  check("include", "a list without log-probabilities, which only /v1/chat/completions gives",
        [](const JsonValue& value) {
          return value.is_array() &&
                 std::count(value.begin(), value.end(), "message.output_text.logprobs") == 0;
        });
  check("truncation", "auto or disabled",
        [](const JsonValue& value) { return value == "auto" || value == "disabled"; });
  check("metadata", "an object of strings", [](const JsonValue& value) {
    return value.is_object() && std::all_of(value.begin(), value.end(), std::mem_fn(&JsonValue::is_string));
  });
}

}  // namespace

ResponseRequest parse_response_request(std::string_view body) {
  BodyFields fields(body, kResponseFields);
  require_supported(fields);
  ResponseRequest request;
  request.settings = kRepeatedFields;
  for (auto& [name, value] : request.settings.get_ref<JsonValue::object_t&>()) {
    if (const JsonValue* given = fields.find(name.c_str())) value = *given;
  }
  request.instructions = fields.read("instructions", take_string);
  request.previous = fields.read("previous_response_id", take_string);
  request.store = fields.read("store", as_bool).value_or(true);
  request.salt = fields.read("cache_salt", [](JsonValue value) { return take_string(value); }).value_or("");
  request.input = fields.read("input", input_items).value_or(JsonValue::array());
  if (request.input.empty() && !request.previous) throw missing_field("input");

  JsonValue& chat = request.chat = fields.take_chat_fields();
  chat["store"] = request.store;
  chat["add_generation_prompt"] = true;
  if (JsonValue* limit = fields.find("max_output_tokens")) chat["max_tokens"] = std::move(*limit);
  if (auto tools = fields.read("tools", as_chat_tools)) chat["tools"] = std::move(*tools);
  if (auto choice = fields.read("tool_choice", as_chat_tool_choice)) chat["tool_choice"] = std::move(*choice);
  if (const auto more = fields.read("text", text_fields)) chat.update(*more);
  if (const auto more = fields.read("reasoning", reasoning_fields)) chat.update(*more);
  return request;
}

ApiError in_response_terms(const ApiError& error) {
  std::string message = error.what();
  std::optional<std::string> param = error.param;
  for (const auto& [chat, own] : kRenamedFields) {
    // "messages" is also a plain word, and a file may have any name.
    const std::size_t at =
        chat != "messages" || message.starts_with(chat) ? message.find(chat) : std::string::npos;
    if (at != std::string::npos && error.code != "invalid_file") message.replace(at, chat.size(), own);
    if (param == chat) param = own;
  }
  return {error.status, message, error.code, param};
}

Json response_request_schema() { return schema_of(kResponseFields); }

}  // namespace longreach::tools
