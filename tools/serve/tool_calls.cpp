#include "tools/serve/tool_calls.h"

#include <algorithm>
#include <stdexcept>

#include "engine/request.h"
#include "engine/text.h"
#include "tools/serve/json_fields.h"
#include "tools/serve/percent.h"

namespace longreach::tools {
namespace {

constexpr std::string_view kCallEndTag = "</tool_call>";
constexpr std::string_view kJsonTypes[] = {"string", "number", "boolean", "null", "array", "object"};
constexpr std::uint8_t kStringType = 1;
constexpr int kDeepestSubschema = 64;
// In ParameterTypes, for those that are not declared. No name that needs a type can be this.
constexpr const char* kOtherParameters = ">";

std::uint8_t type_named(std::string_view name) {
  const auto* found = std::ranges::find(kJsonTypes, name == "integer" ? "number" : name);
  return found == std::end(kJsonTypes) ? 0 : 1 << (found - kJsonTypes);
}

// Null, if it points at nothing.
const JsonValue* referred_to(const JsonValue& reference, const JsonValue& root) try {
  const auto& uri = reference.get_ref<const std::string&>();
  return uri.starts_with('#') ? &root.at(JsonValue::json_pointer(percent_decode(uri.substr(1)))) : nullptr;
} catch (const JsonValue::exception&) {
  return nullptr;
}

// The types that the subschemas of one schema allow. Each is visited once, since references may form a loop,
// and many may lead to one that is large.
struct AllowedTypes {
  std::uint8_t of(const JsonValue& schema, int depth = 0) {
    if (!schema.is_object() || depth > kDeepestSubschema) return 0;
    const auto [entry, is_new] = known.try_emplace(&schema);
    std::uint8_t& types = entry->second;
    if (!is_new) return types;
    for (const auto& [key, value] : schema.get_ref<const JsonValue::object_t&>()) {
      if (key == "const") types |= type_named(value.type_name());
      for (const JsonValue& item : value) {  // A string is a list of itself.
        if (key == "type" && item.is_string()) types |= type_named(item.get_ref<const std::string&>());
        if (key == "enum") types |= type_named(item.type_name());
        if (key == "anyOf" || key == "oneOf" || key == "allOf") types |= of(item, depth + 1);
      }
      if (const JsonValue* other = key == "$ref" ? referred_to(value, root) : nullptr)
        types |= of(*other, depth + 1);
    }
    return types;
  }

  const JsonValue& root;
  std::map<const JsonValue*, std::uint8_t> known;
};

// The rest of a text. What it cannot find, it throws std::invalid_argument for.
struct CallCursor {
  void skip_space() { rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size())); }
  // Passes the word, if that comes next but for white space.
  bool accept(std::string_view word) {
    skip_space();
    return rest.starts_with(word) && !take(word.size()).empty();
  }
  bool accept(char byte) { return accept({&byte, 1}); }
  std::string_view take(std::size_t bytes) {
    const std::string_view taken = rest.substr(0, bytes);
    rest.remove_prefix(taken.size());
    return taken;
  }
  // What comes before the word, which is passed too.
  std::string_view until(std::string_view word) {
    const std::size_t at = rest.find(word);
    if (at == std::string_view::npos) throw std::invalid_argument("a call is cut off");
    return take(at + word.size()).substr(0, at);
  }
  std::string_view until_marker() { return take(std::ranges::find_if(rest, is_marker) - rest.begin()); }

  std::string_view rest;
};

// A client may read integers of any size, as Python does.
JsonValue parse_written(std::string_view text) { return parse_json(text, WideIntegers::kKept); }

std::string json_string_of(std::string_view text) {
  return JsonValue(without_markers(text)).dump(-1, ' ', false, JsonValue::error_handler_t::replace);
}

// Templates print earlier calls with Python's words for these, and so models write them too.
std::string_view json_literal_of(std::string_view word) {
  return word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
}

const ParameterTypes& tool_named(std::string_view name, const Tools& tools) {
  const auto tool = tools.find(name);
  if (tool == tools.end()) throw std::invalid_argument("a call names no tool");
  return tool->second;
}

ToolCall checked_call(std::string_view name, JsonValue arguments, const Tools& tools) {
  tool_named(name, tools);
  if (arguments.is_string()) arguments = parse_written(take_string(arguments));
  return {std::string(name), dump_kept(as_object(arguments))};
}

// {"name": "add", "arguments": {"a": 1}}, or an array of such.
void read_json_calls(std::string_view text, const Tools& tools, std::vector<ToolCall>& calls) {
  JsonValue list = parse_written(text);
  if (!list.is_array()) list = JsonValue::array({std::move(list)});
  for (JsonValue& call : list) {
    const std::string name = take_string(member(call, "name"));
    JsonValue* arguments = find_member(call, call.contains("parameters") ? "parameters" : "arguments");
    calls.push_back(
        checked_call(name, arguments != nullptr ? std::move(*arguments) : JsonValue::object(), tools));
  }
}

// Mistral's and Harmony's: the name, perhaps an id, and after a marker {"a": 1}.
ToolCall read_named_call(CallCursor& cursor, const Tools& tools) {
  const std::string_view name = trimmed(cursor.until_marker());
  if (cursor.accept(kQuoteMarker)) cursor.until_marker();
  if (!cursor.accept(kArgumentsMarker)) throw std::invalid_argument("a call has no arguments");
  return checked_call(name, parse_written(cursor.until_marker()), tools);
}

// The JSON for a value that is written without quotes. Only its schema tells the string 7 from the number.
std::string typed_value(std::string_view text, std::uint8_t types) {
  if (types == kStringType) return json_string_of(text);
  try {
    const JsonValue value = parse_written(json_literal_of(trimmed(text)));
    const std::uint8_t type = type_named(value.is_binary() ? "number" : value.type_name());
    if (!value.is_string() && ((types & kStringType) == 0 || (types & type) != 0)) return dump_kept(value);
    return json_string_of(text);
  } catch (const std::invalid_argument&) {
    return json_string_of(text);
  }
}

// Qwen's, after "<function=": add>\n<parameter=a>\n1\n</parameter>\n</function>
ToolCall read_xml_call(CallCursor& cursor, const Tools& tools) {
  const std::string_view name = trimmed(cursor.until(">"));
  const ParameterTypes& types = tool_named(name, tools);
  std::string members;
  while (cursor.accept("<parameter=")) {
    const std::string_view key = trimmed(cursor.until(">"));
    std::string_view value = cursor.until("</parameter>");
    if (value.starts_with('\n')) value.remove_prefix(1);
    if (value.ends_with('\n')) value.remove_suffix(1);
    const auto type = types.find(types.contains(key) ? key : kOtherParameters);
    members.append(members.empty() ? "" : ",").append(json_string_of(key)).append(":");
    members += typed_value(value, type != types.end() ? type->second : 0);
  }
  if (!cursor.accept("</function>")) throw std::invalid_argument("a function is not closed");
  return checked_call(name, parse_written("{" + members + "}"), tools);
}

// With its quotes.
std::string_view take_json_string(CallCursor& cursor) {
  std::size_t end = 1;
  while (end < cursor.rest.size() && cursor.rest[end] != '"') end += cursor.rest[end] == '\\' ? 2 : 1;
  return cursor.take(end + 1);
}

// Gemma 4's, after "call:": add{a:1,unit:<|"|>m<|"|>}. It is JSON but for bare keys and strings that escape
// nothing, so it is rewritten as that, and parse_json() judges the rest.
ToolCall read_gemma_call(CallCursor& cursor, const Tools& tools) {
  constexpr std::string_view kPunctuation = "{}[],:";
  const std::string_view name = trimmed(cursor.until("{"));
  std::string json = "{";
  for (std::int64_t depth = 1; depth > 0;) {
    if (cursor.accept(kQuoteMarker)) {
      json += json_string_of(cursor.until({&kQuoteMarker, 1}));
    } else if (cursor.rest.empty()) {
      throw std::invalid_argument("a call is cut off");
    } else if (const char next = cursor.rest.front(); next == '"') {
      json += take_json_string(cursor);
    } else if (kPunctuation.find(next) != std::string_view::npos) {
      depth += next == '{' || next == '[' ? 1 : next == '}' || next == ']' ? -1 : 0;
      json += cursor.take(1);
    } else {
      const std::string_view word = trimmed(cursor.take(cursor.rest.find_first_of(kPunctuation)));
      json += cursor.rest.starts_with(':') ? json_string_of(word) : std::string(json_literal_of(word));
    }
  }
  return checked_call(name, parse_written(json), tools);
}

void read_marked_call(CallCursor& cursor, const Tools& tools, ParsedCalls& parsed) {
  if (cursor.accept("<function=")) {
    parsed.calls.push_back(read_xml_call(cursor, tools));
  } else if (cursor.accept("call:")) {
    parsed.calls.push_back(read_gemma_call(cursor, tools));
  } else if (cursor.rest.starts_with('{') || cursor.rest.starts_with('[')) {
    read_json_calls(cursor.until_marker(), tools, parsed.calls);
  } else {
    parsed.calls.push_back(read_named_call(cursor, tools));
  }
  if (!cursor.accept(kCallEndMarker)) return;
  if (const std::string_view text = cursor.take(cursor.rest.find(kCallMarker)); !trimmed(text).empty())
    parsed.content += without_markers(text);
}

void read_tagged_call(CallCursor& cursor, const Tools& tools, ParsedCalls& parsed) {
  if (cursor.accept("<function=")) {
    parsed.calls.push_back(read_xml_call(cursor, tools));
  } else {
    // A string may spell the tag.
    CallCursor end = cursor;
    while (!end.rest.empty() && !end.rest.starts_with(kCallEndTag))
      end.rest.front() == '"' ? take_json_string(end) : end.take(1);
    read_json_calls(cursor.take(cursor.rest.size() - end.rest.size()), tools, parsed.calls);
  }
  cursor.accept(kCallEndTag);
}

}  // namespace

ParameterTypes parameter_types_of(const JsonValue& schema) {
  AllowedTypes whole{schema};
  whole.of(schema);
  ParameterTypes types;
  AllowedTypes allowed{schema};
  // Properties may be declared in any subschema of the whole, as in that of a recursive model.
  for (const auto& entry : whole.known) {
    for (const auto& [key, value] : entry.first->get_ref<const JsonValue::object_t&>()) {
      if (key == "additionalProperties") types[kOtherParameters] |= allowed.of(value);
      if (!value.is_object() || (key != "properties" && key != "patternProperties")) continue;
      for (const auto& [name, property] : value.get_ref<const JsonValue::object_t&>())
        types[key == "properties" ? name : kOtherParameters] |= allowed.of(property);
    }
  }
  return types;
}

std::optional<ParsedCalls> parse_calls(std::string_view text, const Tools& tools) try {
  ParsedCalls parsed;
  CallCursor cursor{text};
  for (cursor.skip_space(); !cursor.rest.empty(); cursor.skip_space()) {
    if (cursor.accept(kCallMarker)) {
      read_marked_call(cursor, tools, parsed);
    } else if (cursor.accept(kCallTag)) {
      read_tagged_call(cursor, tools, parsed);
    } else {
      read_json_calls(cursor.until_marker(), tools, parsed.calls);
      cursor.accept(kCallEndMarker);
    }
  }
  return parsed.calls.empty() ? std::nullopt : std::optional(std::move(parsed));
} catch (const std::invalid_argument&) {
  return std::nullopt;
}

}  // namespace longreach::tools
