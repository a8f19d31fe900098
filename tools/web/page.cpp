#include "tools/web/page.h"

namespace longreach::tools {

std::optional<WebFile> find_web_file(std::string_view /*path*/) { return std::nullopt; }

}  // namespace longreach::tools
