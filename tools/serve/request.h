#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/service.h"
#include "tools/json.h"

namespace longreach::tools {

enum class Endpoint : std::uint8_t { kChat, kCompletions };

// How the answers are to be sent.
struct ReplyOptions {
  Endpoint endpoint = Endpoint::kChat;
  bool stream = false;
  bool stream_usage = false;
  bool logprobs = false;
  std::set<std::string, std::less<>> tools;  // Those that may be called.
  bool parallel_calls = true;
  std::int64_t choices = 1;  // For each prompt.
};

// An image that has yet to be read.
struct ImageLink {
  std::string url;
  Attachment place;
};

struct ApiRequest {
  std::optional<std::string> model;
  std::vector<Request> requests;  // One for each prompt.
  ReplyOptions reply;
  bool needs_tools = false;       // Whether the template must know of them.
  std::vector<ImageLink> images;  // Of a conversation.
};

// How a template is given the calls of an earlier turn. One that would leave out their field gets them in the
// content, in the form in which its model writes them.
enum class PastCalls : std::uint8_t { kField, kBlocks, kList };

struct RequestDefaults {
  SamplingOptions sampling;
  std::int64_t reread = 0;  // What "reread": true stands for.
  PastCalls past_calls = PastCalls::kField;
};

// Throws ApiError, which names the field.
ApiRequest parse_request(Endpoint endpoint, std::string_view body, const RequestDefaults& defaults);

// The JSON Schema of what it accepts.
Json request_schema(Endpoint endpoint);

}  // namespace longreach::tools
