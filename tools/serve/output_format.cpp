#include "tools/serve/output_format.h"

#include <algorithm>
#include <set>

#include "tools/serve/api_error.h"
#include "tools/serve/json_fields.h"

namespace longreach::tools {
namespace {

bool is_strict(JsonValue& holder) {
  const JsonValue* strict = find_member(holder, "strict");
  return strict != nullptr && as_bool(*strict);
}

// vLLM takes its text too.
JsonSchema guided_schema(JsonValue& value) {
  return {value.is_string() ? take_string(value) : as_object(value).dump()};
}

Choices guided_choices(JsonValue& value) {
  Choices choices;
  for (JsonValue& text : as_array(value)) choices.texts.push_back(take_string(text));
  return choices;
}

std::string name_of_offered(JsonValue& tool, const Tools& tools) {
  expect(member(tool, "type") == "function", "the type \"function\"", member(tool, "type"));
  std::string name = take_string(member(member(tool, "function"), "name"));
  expect(tools.contains(name), "the name of one of the tools", name);
  return name;
}

}  // namespace

void FormatFields::set_content(decltype(OutputFormat::content) content, const char* field) {
  if (content_field_ != nullptr)
    throw std::invalid_argument(fmt::format("an answer has one format, and {} gives it", content_field_));
  format_.content = std::move(content);
  content_field_ = field;
}

void FormatFields::read_response_format(JsonValue& value) {
  const JsonValue& type = member(value, "type");
  expect(type == "text" || type == "json_object" || type == "json_schema",
         "the type text, json_object or json_schema", type);
  if (type == "text") return;
  JsonSchema schema;
  if (type == "json_schema") {
    JsonValue& named = member(value, "json_schema");
    JsonValue& given = as_object(member(named, "schema"));
    // The model is shown the schema alone.
    if (JsonValue* description = find_member(named, "description"))
      given.emplace("description", take_string(*description));
    schema = {given.dump(), is_strict(named)};
  }
  set_content(std::move(schema), "response_format");
}

void FormatFields::read_structured_outputs(JsonValue& value) {
  for (auto& [key, item] : as_object(value).get_ref<JsonValue::object_t&>()) {
    if (item.is_null() || item == false) continue;
    expect(key == "json" || key == "json_object" || key == "regex" || key == "choice",
           "json, json_object, regex or choice", key);
    if (key == "json") set_content(guided_schema(item), "structured_outputs");
    if (key == "json_object" && as_bool(item)) set_content(JsonSchema(), "structured_outputs");
    if (key == "regex") set_content(Regex{take_string(item)}, "structured_outputs");
    if (key == "choice") set_content(guided_choices(item), "structured_outputs");
  }
}

void FormatFields::read_guided_json(JsonValue& value) { set_content(guided_schema(value), "guided_json"); }

void FormatFields::read_guided_regex(JsonValue& value) {
  set_content(Regex{take_string(value)}, "guided_regex");
}

void FormatFields::read_guided_choice(JsonValue& value) {
  set_content(guided_choices(value), "guided_choice");
}

void FormatFields::add_function(JsonValue& function) {
  JsonValue name = member(function, "name");
  const JsonValue* description = find_member(function, "description");
  const JsonValue* parameters = find_member(function, "parameters");
  format_.functions.push_back(
      {take_string(name),
       description != nullptr && description->is_string() ? description->get<std::string>() : "",
       {parameters != nullptr ? parameters->dump() : R"({"properties": {}})", is_strict(function)}});
}

void FormatFields::read_tool_choice(JsonValue& value, Tools& tools) {
  std::set<std::string> allowed;
  JsonValue mode = "required";
  if (!value.is_object()) {
    mode = value;
  } else if (member(value, "type") == "allowed_tools") {
    JsonValue& some = member(value, "allowed_tools");
    for (JsonValue& tool : as_array(member(some, "tools"))) allowed.insert(name_of_offered(tool, tools));
    mode = allowed.empty() && member(some, "mode") == "auto" ? "none" : member(some, "mode");
  } else {
    allowed.insert(name_of_offered(value, tools));
    format_.parallel_calls = false;
  }
  expect(mode == "auto" || mode == "none" || mode == "required", "auto, none, required or a function", mode);
  if (mode == "none" || value.is_object()) {
    std::erase_if(tools, [&](const auto& tool) { return !allowed.contains(tool.first); });
    std::erase_if(format_.functions,
                  [&](const Function& function) { return !allowed.contains(function.name); });
  }
  format_.must_call = mode == "required";
  expect(!format_.must_call || !tools.empty(), "auto or none, as there are no tools", mode);
}

std::shared_ptr<const Grammar> FormatFields::compile(const Model& model, const ReplyOptions& reply,
                                                     bool continued) && {
  const auto is_exact = [](const Function& function) { return function.parameters.strict; };
  const bool shaped = content_field_ != nullptr || format_.must_call;
  if (!shaped && std::ranges::none_of(format_.functions, is_exact)) return nullptr;
  const char* field = format_.must_call || content_field_ == nullptr ? "tools" : content_field_;
  if (shaped && continued) {
    throw ApiError(
        400,
        "An answer with a format or a required call cannot go on with the assistant's last message. Leave "
        "that out, or set continue_final_message to false.",
        "invalid_value", "messages");
  }
  format_.parallel_calls &= reply.parallel_calls;
  try {
    return std::make_shared<const Grammar>(model, format_);
  } catch (const std::invalid_argument& error) {
    const bool sure = format_.functions.empty() || format_.must_call || content_field_ == nullptr;
    throw ApiError(400, error.what(), "invalid_value", sure ? std::optional(field) : std::nullopt);
  }
}

}  // namespace longreach::tools
