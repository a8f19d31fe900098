#include "tools/web/page.h"

#include <algorithm>

#include "tools/web/embedded.h"

namespace longreach::tools {
namespace {

constexpr std::string_view kWebFolder = "/web/";
constexpr std::string_view kPageName = "index.html";

// With no Trusted Types policy allowed, the browser refuses every way of turning a string into markup.
constexpr std::string_view kWebHeaders =
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'\r\n"
    "X-Content-Type-Options: nosniff\r\n"
    "Cache-Control: no-cache\r\n";

std::string_view media_type_of(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/javascript; charset=utf-8";
}

}  // namespace

std::optional<WebFile> find_web_file(std::string_view path) {
  // The page's links are relative, so it works only at the root.
  const auto is_at_path = [&](const EmbeddedFile& file) {
    if (file.name == kPageName) return path == "/";
    return path.starts_with(kWebFolder) && path.substr(kWebFolder.size()) == file.name;
  };
  const std::span files = embedded_files();
  const auto found = std::ranges::find_if(files, is_at_path);
  if (found == files.end()) return std::nullopt;
  return WebFile{media_type_of(found->name), found->text, kWebHeaders};
}

}  // namespace longreach::tools
