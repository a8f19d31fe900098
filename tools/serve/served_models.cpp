#include "tools/serve/served_models.h"

#include <fmt/core.h>

#include <ctime>

#include "tools/serve/api_error.h"

namespace longreach::tools {
namespace {

ApiError not_served(std::string_view asked, std::string_view served) {
  return {404, fmt::format("The model '{}' is not served here. Ask for '{}'.", brief(asked), served),
          "model_not_found", "model"};
}

}  // namespace

ServedModels::ServedModels(const Service& service, std::string name)
    : service_(service), name_(std::move(name)), started_(std::time(nullptr)) {}

void ServedModels::require(const std::optional<std::string>& asked) const {
  if (asked && asked != name_) throw not_served(*asked, name_);
}

std::string ServedModels::require_encoder(const std::optional<std::string>& asked,
                                          const std::optional<std::string>& encoder, std::string_view kind,
                                          std::string_view foreign_prefix) const {
  if (!encoder)
    throw ApiError(404, fmt::format("This server has no {0}. Start it with --{0} NAME.", kind),
                   "model_not_found", "model");
  if (asked && asked != encoder && asked != name_ && !asked->starts_with(foreign_prefix))
    throw not_served(*asked, *encoder);
  return *encoder;
}

std::string ServedModels::require_embedder(const std::optional<std::string>& asked) const {
  return require_encoder(asked, service_.embedder(), "embedder", "text-embedding-");
}

std::string ServedModels::require_reranker(const std::optional<std::string>& asked) const {
  return require_encoder(asked, service_.reranker(), "reranker", "rerank-");
}

Json ServedModels::list() const {
  return Json::object({{"object", "list"}, {"data", Json::array(std::vector{describe(name_)})}});
}

Json ServedModels::describe(std::string_view asked) const {
  const auto is_asked = [&](const std::string& name) { return asked == name || asked == name + "/"; };
  const auto members_of = [&](const std::string& name) {
    return Json::Members{{"id", name}, {"object", "model"}, {"created", started_}, {"owned_by", "longreach"}};
  };
  if (is_asked(name_)) {
    Json::Members members = members_of(name_);
    members.emplace_back("max_model_len", service_.context_limit());
    members.emplace_back("embedder", service_.embedder());
    members.emplace_back("reranker", service_.reranker());
    return Json::object(members);
  }
  for (const std::optional<std::string>& encoder : {service_.embedder(), service_.reranker()}) {
    if (encoder && is_asked(*encoder)) return Json::object(members_of(*encoder));
  }
  throw not_served(asked, name_);
}

}  // namespace longreach::tools
