#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "tools/unicode.h"

namespace longreach::tools {

// A client's text, as a message or the log may quote it.
inline std::string brief(std::string_view text) { return fit(printable_line(text.substr(0, 1024)), 120); }

// A failure that a client is told of, with its HTTP status.
struct ApiError : std::runtime_error {
  ApiError(int http_status, const std::string& message, std::optional<std::string> error_code = {},
           std::optional<std::string> field = {})
      : std::runtime_error(message),
        status(http_status),
        code(std::move(error_code)),
        param(std::move(field)) {}

  int status;
  std::optional<std::string> code;
  std::optional<std::string> param;
};

// What a client is told of the exception that is being handled.
ApiError current_error();

}  // namespace longreach::tools
