#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/service.h"
#include "tools/json.h"
#include "tools/serve/tool_calls.h"

namespace longreach::tools {

enum class Endpoint : std::uint8_t { kChat, kCompletions };

// How the answers are to be sent.
struct ReplyOptions {
  Endpoint endpoint = Endpoint::kChat;
  bool stream = false;
  bool stream_usage = false;
  bool logprobs = false;
  Tools tools;                // Those that may be called.
  bool calls_in_text = true;  // As in ToolForm.
  bool parallel_calls = true;
  std::int64_t choices = 1;  // For each prompt.
  std::vector<std::string> warnings;
};

// An image that has yet to be read.
struct ImageLink {
  std::string url;
  Attachment place;
};

// A file that a message names by `id`, or holds as base64 `data` under a `name`.
struct FileLink {
  std::int64_t message = 0;
  std::int64_t byte = 0;  // Where it stands in the content.
  std::string id;
  std::string name;
  std::string data;
  // In case it is an image: how many of ApiRequest::images come before it, and its limit.
  std::size_t images_before = 0;
  std::optional<std::int64_t> max_tiles;
};

struct ApiRequest {
  std::optional<std::string> model;
  std::vector<Request> requests;  // One for each prompt.
  ReplyOptions reply;
  bool needs_tools = false;       // Whether the template must know of them.
  std::vector<ImageLink> images;  // Of a conversation.
  std::vector<FileLink> files;
};

struct RequestDefaults {
  SamplingOptions sampling;
  std::int64_t reread = 0;  // What "reread": true stands for.
  ToolForm form;
  const Model* model = nullptr;  // Without it, no grammar is compiled.
};

// Throws ApiError, which names the field.
ApiRequest parse_request(Endpoint endpoint, std::string_view body, const RequestDefaults& defaults);

// The JSON Schema of what it accepts.
Json request_schema(Endpoint endpoint);

}  // namespace longreach::tools
