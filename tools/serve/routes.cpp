#include "tools/serve/routes.h"

#include "tools/serve/request.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

using enum Route::Kind;

constexpr std::string_view kModelFolder = "/v1/models/";

constexpr Route kRoutes[] = {
    {kChat, "POST", "/v1/chat/completions", "Answer a conversation"},
    {kCompletions, "POST", "/v1/completions", "Continue a text, or score it"},
    {kModels, "GET", "/v1/models", "List the model"},
    {kModel, "GET", "/v1/models/{model}", "Describe the model"},
    {kHealth, "GET", "/health", "Say that the server is up. It needs no key"},
    {kMetrics, "GET", "/metrics", "Counters for Prometheus"},
    {kOpenApi, "GET", "/openapi.json", "Describe these routes in OpenAPI"},
    {kIndex, "GET", "/", "List these routes"},
};

Json describe(const Route& route) {
  Json::Members operation{{"summary", route.summary}};
  if (route.kind == kHealth) operation.emplace_back("security", Json::literal("[]"));
  if (route.kind == kModel)
    operation.emplace_back(
        "parameters",
        Json::literal(
            R"([{"name": "model", "in": "path", "required": true, "schema": {"type": "string"}}])"));
  if (route.kind == kChat || route.kind == kCompletions) {
    const Json schema = request_schema(route.kind == kChat ? Endpoint::kChat : Endpoint::kCompletions);
    operation.emplace_back(
        "requestBody",
        Json::object(
            {{"required", true},
             {"content", Json::object({{"application/json", Json::object({{"schema", schema}})}})}}));
  }
  operation.emplace_back(
      "responses",
      Json::literal(R"({"200": {"description": "Success"}, )"
                    R"("default": {"description": "An error with message, type, param and code"}})"));
  return Json::object({{lower_ascii(route.method), Json::object(operation)}});
}

}  // namespace

const Route* find_route(std::string_view path) {
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  for (const Route& route : kRoutes) {
    if (route.kind == kModel ? path.starts_with(kModelFolder) : path == route.path) return &route;
  }
  return nullptr;
}

std::string_view model_in(std::string_view path) { return path.substr(kModelFolder.size()); }

std::string list_routes() {
  std::vector<Json> routes;
  for (const auto& [kind, method, path, summary] : kRoutes)
    routes.push_back(Json::object({{"method", method}, {"path", std::string(path)}, {"summary", summary}}));
  return Json::object(
             {{"name", "longreach"}, {"version", LONGREACH_VERSION}, {"routes", Json::array(routes)}})
      .line();
}

std::string describe_routes(bool keyed) {
  Json::Members paths;
  for (const Route& route : kRoutes) paths.emplace_back(route.path, describe(route));
  return Json::object(
             {{"openapi", "3.1.0"},
              {"info", Json::object({{"title", "longreach"}, {"version", LONGREACH_VERSION}})},
              {"paths", Json::object(paths)},
              {"components",
               Json::literal(R"({"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}})")},
              {"security", Json::literal(keyed ? R"([{"key": []}])" : "[]")}})
      .line();
}

}  // namespace longreach::tools
