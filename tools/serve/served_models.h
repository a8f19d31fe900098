#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "engine/service.h"
#include "tools/json.h"

namespace longreach::tools {

// The names that requests may give as their `model`. It is immutable, and the service must outlive it. What
// is not served is an ApiError.
class ServedModels {
 public:
  ServedModels(const Service& service, std::string name);

  const std::string& name() const { return name_; }
  void require(const std::optional<std::string>& asked) const;
  // Each returns the encoder's own name. A client may also ask for the server's model, or for one of OpenAI's
  // or Cohere's, which is what many do by default.
  std::string require_embedder(const std::optional<std::string>& asked) const;
  std::string require_reranker(const std::optional<std::string>& asked) const;

  // The bodies of /v1/models and /v1/models/NAME. The list has the one model that writes, since clients offer
  // all that it has for a chat.
  Json list() const;
  Json describe(std::string_view asked) const;

 private:
  std::string require_encoder(const std::optional<std::string>& asked,
                              const std::optional<std::string>& encoder, std::string_view kind,
                              std::string_view foreign_prefix) const;

  const Service& service_;
  const std::string name_;
  const std::int64_t started_;
};

}  // namespace longreach::tools
