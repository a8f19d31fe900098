#include "tools/serve/messages.h"

#include <fmt/format.h>

#include <utility>

#include "tools/serve/json_fields.h"

namespace longreach::tools {
namespace {

constexpr std::size_t kMostImages = 1024;
constexpr std::size_t kMostFiles = 1024;
constexpr std::size_t kLongestFileName = 1024;

// The limit has lmdeploy's names.
std::optional<std::int64_t> max_tiles_of(JsonValue& image) {
  std::optional<std::int64_t> max_tiles;
  if (const JsonValue* detail = find_member(image, "detail")) {
    expect(*detail == "auto" || *detail == "low" || *detail == "high" || *detail == "original",
           "the detail auto, low, high or original", *detail);
    if (*detail == "low") max_tiles = 1;
  }
  for (const char* key : {"max_dynamic_patch", "max_slice_nums"}) {
    if (const JsonValue* tiles = find_member(image, key)) max_tiles = as_count(*tiles, 1, kMostTiles);
  }
  return max_tiles;
}

void take_image(JsonValue& image, Attachment place, ApiRequest& request) {
  if (request.images.size() == kMostImages)
    throw std::invalid_argument(fmt::format("a request may have {} images", kMostImages));
  if (!image.is_string()) place.max_tiles = max_tiles_of(image);
  request.images.push_back({take_string(image.is_string() ? image : member(image, "url")), std::move(place)});
}

void take_file(JsonValue& file, const Attachment& place, ApiRequest& request) {
  if (request.files.size() == kMostFiles)
    throw std::invalid_argument(fmt::format("a request may name {} files", kMostFiles));
  FileLink link{.message = place.message,
                .byte = place.byte,
                .images_before = request.images.size(),
                .max_tiles = max_tiles_of(file)};
  JsonValue* id = find_member(file, "file_id");
  JsonValue* data = find_member(file, "file_data");
  if ((id == nullptr) == (data == nullptr))
    throw std::invalid_argument("a file needs either \"file_id\", or \"file_data\" and \"filename\"");
  if (id != nullptr) {
    link.id = take_string(*id);
    expect(!link.id.empty(), "the id of a file", link.id);
  } else {
    link.data = take_string(*data);
    link.name = take_string(member(file, "filename"));
    expect(!link.name.empty() && link.name.size() <= kLongestFileName,
           fmt::format("a filename of 1 to {} bytes", kLongestFileName), link.name);
  }
  request.files.push_back(std::move(link));
}

std::string take_content(JsonValue& content, std::int64_t message, ApiRequest& request) {
  if (!content.is_array()) return take_string(content);
  std::string text;
  for (bool after_text = false; JsonValue & part : content) {
    const JsonValue& type = member(part, "type");
    if (type == "image_url") {
      take_image(member(part, "image_url"), {message, std::ssize(text)}, request);
      after_text = false;
    } else if (type == "file") {
      take_file(member(part, "file"), {message, std::ssize(text)}, request);
    } else {
      expect(type == "text" || type == "refusal", "a part of type \"text\", \"image_url\" or \"file\"", type);
      if (std::exchange(after_text, true)) text += '\n';
      text += take_string(member(part, type == "text" ? "text" : "refusal"));
    }
  }
  return text;
}

// Templates take the arguments as an object, and clients send them as its text. They have no wider integers
// than those of 64 bits.
JsonValue take_calls(JsonValue& calls) {
  for (JsonValue& call : as_array(calls)) {
    JsonValue& function = member(call, "function");
    expect(member(function, "name").is_string(), "the name of a function", member(function, "name"));
    JsonValue& arguments = member(function, "arguments");
    if (!arguments.is_string()) continue;
    std::string text = take_string(arguments);
    try {
      arguments = parse_json(text.empty() ? "{}" : text, WideIntegers::kQuoted);
    } catch (const std::invalid_argument&) {  // A token limit may have cut the call off.
      arguments = std::move(text);
    }
  }
  return std::move(calls);
}

void append_calls(JsonValue& calls, PastCalls form, std::string& content) {
  std::vector<std::string> each;
  for (JsonValue& call : calls) {
    JsonValue& function = member(call, "function");
    each.push_back(fmt::format(R"({{"name": {}, "arguments": {}}})", member(function, "name").dump(),
                               member(function, "arguments").dump()));
  }
  if (!content.empty()) content += '\n';
  content += form == PastCalls::kList ? fmt::format("[{}]", fmt::join(each, ", "))
                                      : fmt::format("<tool_call>\n{}\n</tool_call>",
                                                    fmt::join(each, "\n</tool_call>\n<tool_call>\n"));
}

Message take_message(JsonValue& message, std::int64_t index, const ToolForm& form, ApiRequest& request) {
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
    request.needs_tools = true;
  }
  const bool silent = role == "assistant" && find_member(message, "content") == nullptr;
  std::string content = silent ? "" : take_content(member(message, "content"), index, request);
  if (fields.contains("tool_calls") && form.past_calls != PastCalls::kField)
    append_calls(fields["tool_calls"], form.past_calls, content);
  // gpt-oss's template has its own name for the reasoning before a call, and refuses it beside content.
  if (form.harmony && content.empty() && fields.contains("reasoning_content")) {
    std::string reasoning = take_string(fields["reasoning_content"]);
    fields.erase("reasoning_content");
    fields["thinking"] = std::move(reasoning);
  }
  return {role == "developer" ? "system" : role.get<std::string>(), std::move(content),
          fields.is_null() ? "" : fields.dump()};
}

}  // namespace

std::vector<Message> take_messages(JsonValue& messages, const ToolForm& form, ApiRequest& request) {
  if (as_array(messages).empty()) throw std::invalid_argument("there is none");
  std::vector<Message> taken;
  for (JsonValue& message : messages) {
    try {
      taken.push_back(take_message(message, std::ssize(taken), form, request));
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(fmt::format("at index {}, {}", taken.size(), error.what()));
    }
  }
  return taken;
}

}  // namespace longreach::tools
