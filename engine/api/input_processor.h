#pragma once

#include <optional>
#include <string_view>

#include "engine/scheduler/engine_request.h"
#include "engine/service.h"

namespace longreach {

// A service's engine, and what its plan has room for.
struct Capacity {
  std::unique_ptr<Engine> engine;
  Reservation total;
  std::int64_t context_tokens = 0;  // The most for one request.
  std::int64_t answer_tokens = 0;
  std::int64_t text_cache_bytes = 0;
};

// Checks a caller's request, renders its template and tokenizes it. Any thread may call it. Throws
// std::invalid_argument, or its ContextTooLong.
EngineRequest process_input(const ServiceOptions& options, const Capacity& capacity, Retriever& retriever,
                            TextCache& texts, Request params);

// The tokens that it would give a request of text alone.
std::vector<Token> tokenize_input(const ServiceOptions& options, const Model::Impl& model, Request params);

// Throws std::invalid_argument for a number of tokens that cannot be reread, and calls it `name`.
void require_sensible_reread(std::optional<std::int64_t> tokens, std::int64_t trained_length,
                             std::string_view name);

}  // namespace longreach
