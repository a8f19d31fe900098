#pragma once

#include <optional>
#include <string_view>

namespace longreach::tools {

// A file of the web page, from within the program. None holds a secret, so they need no key.
struct WebFile {
  std::string_view type;
  std::string_view bytes;
  std::string_view headers;  // Each ends with CRLF.
};

// "/" is the page itself, and the rest are under "/web/".
std::optional<WebFile> find_web_file(std::string_view path);

}  // namespace longreach::tools
