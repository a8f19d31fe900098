#include "tools/serve/routes.h"

#include <algorithm>
#include <optional>

#include "tools/serve/files.h"
#include "tools/serve/pooling.h"
#include "tools/serve/request.h"
#include "tools/serve/response_request.h"
#include "tools/serve/tokens.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

using enum Route::Kind;

constexpr Route kRoutes[] = {
    {kChat, "POST", "/v1/chat/completions", "Answer a conversation",
     [] { return request_schema(Endpoint::kChat); }},
    {kCompletions, "POST", "/v1/completions", "Continue a text, or score it",
     [] { return request_schema(Endpoint::kCompletions); }},
    {kRespond, "POST", "/v1/responses", "Answer an input, perhaps after a stored response",
     response_request_schema},
    {kResponse, "GET", "/v1/responses/{response_id}", "Give a stored response"},
    {kDeleteResponse, "DELETE", "/v1/responses/{response_id}", "Delete a stored response"},
    {kInputItems, "GET", "/v1/responses/{response_id}/input_items", "List the input of a stored response"},
    {kUpload, "POST", "/v1/files", "Upload a file, for messages to name", FileRoutes::form_schema},
    {kFiles, "GET", "/v1/files", "List the files"},
    {kFile, "GET", "/v1/files/{file_id}", "Describe a file, and how far it has been read"},
    {kDeleteFile, "DELETE", "/v1/files/{file_id}", "Delete a file"},
    {kFileContent, "GET", "/v1/files/{file_id}/content", "Download a file"},
    {kFileText, "GET", "/v1/files/{file_id}/text", "Give the text that the model reads of a file"},
    {kEmbeddings, "POST", "/v1/embeddings", "Embed texts", PoolingRoutes::embeddings_schema},
    {kRerank, "POST", "/v1/rerank", "Score documents for a query", PoolingRoutes::rerank_schema},
    {kRerank, "POST", "/rerank", "The same as /v1/rerank", PoolingRoutes::rerank_schema},
    {kRerank, "POST", "/v2/rerank", "The same, where Cohere's client looks", PoolingRoutes::rerank_schema},
    {kTokenize, "POST", "/tokenize", "Give the tokens of a prompt or a conversation",
     TokenRoutes::tokenize_schema},
    {kDetokenize, "POST", "/detokenize", "Give the text of tokens", TokenRoutes::detokenize_schema},
    {kModels, "GET", "/v1/models", "List the model"},
    {kModel, "GET", "/v1/models/{model}", "Describe the model, the embedder or the reranker"},
    {kHealth, "GET", "/health", "Say that the server is up. It needs no key"},
    {kMetrics, "GET", "/metrics", "Counters for Prometheus"},
    {kOpenApi, "GET", "/openapi.json", "Describe these routes in OpenAPI"},
    {kIndex, "GET", "/", "List these routes. A browser gets the web page, which needs no key"},
    {kWeb, "GET", "/web/{name}", "A file of the web page. It needs no key"},
};

// What stands in the path for the route's parameter, if the two match. Only a model's name has slashes.
std::optional<std::string_view> argument_in(const Route& route, std::string_view path) {
  const bool slashes = route.kind == kModel;
  if (!slashes && path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  const std::size_t open = route.path.find('{');
  if (open == std::string_view::npos)
    return path == route.path ? std::optional<std::string_view>("") : std::nullopt;
  const std::string_view end = route.path.substr(route.path.find('}') + 1);
  if (path.size() <= open + end.size() || !path.starts_with(route.path.substr(0, open)) ||
      !path.ends_with(end))
    return std::nullopt;
  path = path.substr(open, path.size() - open - end.size());
  return slashes || path.find('/') == std::string_view::npos ? std::optional(path) : std::nullopt;
}

Json parameters_in(const Route& route) {
  std::vector<Json> parameters;
  const auto add = [&](std::string_view name, bool in_path, const char* type = "string") {
    parameters.push_back(Json::object({{"name", std::string(name)},
                                       {"in", in_path ? "path" : "query"},
                                       {"required", in_path},
                                       {"schema", Json::object({{"type", type}})}}));
  };
  if (const std::size_t open = route.path.find('{'); open != std::string_view::npos)
    add(route.path.substr(open + 1, route.path.find('}') - open - 1), true);
  if (route.kind == kFiles || route.kind == kInputItems) {
    add("after", false);
    add("limit", false, "integer");
    add("order", false);
  }
  if (route.kind == kFiles) add("purpose", false);
  return Json::array(parameters);
}

Json describe(const Route& route) {
  Json::Members operation{{"summary", route.summary}, {"parameters", parameters_in(route)}};
  if (route.kind == kHealth || route.kind == kWeb) operation.emplace_back("security", Json::literal("[]"));
  if (route.schema != nullptr) {
    const char* type = route.kind == kUpload ? "multipart/form-data" : "application/json";
    operation.emplace_back(
        "requestBody",
        Json::object({{"required", true},
                      {"content", Json::object({{type, Json::object({{"schema", route.schema()}})}})}}));
  }
  operation.emplace_back(
      "responses",
      Json::literal(R"({"200": {"description": "Success"}, )"
                    R"("default": {"description": "An error with message, type, param and code"}})"));
  return Json::object(operation);
}

}  // namespace

RouteMatch match_route(std::string_view method, std::string_view path) {
  if (method == "HEAD") method = "GET";
  RouteMatch match;
  for (const Route& route : kRoutes) {
    const std::optional<std::string_view> argument = argument_in(route, path);
    if (!argument) continue;
    match.methods.append(match.methods.empty() ? "" : ", ").append(route.method);
    if (match.has_method) continue;
    match.route = &route;
    match.has_method = method == route.method;
    match.argument = *argument;
  }
  return match;
}

std::string list_routes() {
  std::vector<Json> routes;
  for (const Route& route : kRoutes)
    routes.push_back(Json::object(
        {{"method", route.method}, {"path", std::string(route.path)}, {"summary", route.summary}}));
  return Json::object(
             {{"name", "longreach"}, {"version", LONGREACH_VERSION}, {"routes", Json::array(routes)}})
      .line();
}

std::string describe_routes(bool keyed) {
  Json::Members paths;
  for (const Route& first : kRoutes) {
    if (std::ranges::count(paths, first.path, &Json::Members::value_type::first) > 0) continue;
    Json::Members operations;
    for (const Route& route : kRoutes) {
      if (route.path == first.path) operations.emplace_back(lower_ascii(route.method), describe(route));
    }
    paths.emplace_back(first.path, Json::object(operations));
  }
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
