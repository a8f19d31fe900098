#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tools/json.h"

namespace longreach::tools {

struct Route {
  enum class Kind : std::uint8_t {
    kIndex,
    kWeb,
    kHealth,
    kMetrics,
    kOpenApi,
    kModels,
    kModel,
    kChat,
    kCompletions,
    kRespond,
    kResponse,
    kDeleteResponse,
    kInputItems,
    kEmbeddings,
    kRerank,
    kTokenize,
    kDetokenize,
    kUpload,
    kFiles,
    kFile,
    kDeleteFile,
    kFileContent,
    kFileText,
  };

  Kind kind;
  const char* method;
  std::string_view path;  // It may have one parameter, such as {file_id}.
  const char* summary;
  Json (*schema)() = nullptr;  // Of its body.
};

struct RouteMatch {
  const Route* route = nullptr;  // One that has the path, and if possible the method.
  bool has_method = false;
  std::string methods;   // All that the path takes, as Allow lists them.
  std::string argument;  // What stands for the parameter.
};

RouteMatch match_route(std::string_view method, std::string_view path);

// The bodies of / and of /openapi.json.
std::string list_routes();
std::string describe_routes(bool keyed);

}  // namespace longreach::tools
