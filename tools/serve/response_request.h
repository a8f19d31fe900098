#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tools/json.h"
#include "tools/serve/api_error.h"
#include "tools/serve/json_body.h"

namespace longreach::tools {

// The body of a request to /v1/responses, taken apart.
struct ResponseRequest {
  JsonValue chat;      // The fields of the chat request that it stands for, but for its messages.
  JsonValue input;     // An array of items, which are not checked yet.
  JsonValue settings;  // The fields that the response repeats.
  std::optional<std::string> instructions;
  std::optional<std::string> previous;
  std::string salt;
  bool store = true;
};

// Throws ApiError, which names the field.
ResponseRequest parse_response_request(std::string_view body);

// An error of that chat request, with the names that its fields had.
ApiError in_response_terms(const ApiError& error);

Json response_request_schema();

}  // namespace longreach::tools
