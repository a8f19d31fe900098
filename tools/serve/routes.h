#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace longreach::tools {

struct Route {
  enum class Kind : std::uint8_t {
    kIndex,
    kHealth,
    kMetrics,
    kOpenApi,
    kModels,
    kModel,
    kChat,
    kCompletions
  };

  Kind kind;
  const char* method;
  std::string_view path;
  const char* summary;
};

// Null for a path that no route has.
const Route* find_route(std::string_view path);
// What stands in a path for the route's {model}.
std::string_view model_in(std::string_view path);

// The bodies of / and of /openapi.json.
std::string list_routes();
std::string describe_routes(bool keyed);

}  // namespace longreach::tools
