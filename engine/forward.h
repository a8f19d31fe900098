#pragma once

#include <span>

#include "engine/engine_parts.h"

// The steps by which a sequence grows. None of them changes its size or its list of pages.
namespace longreach {

// Tokens that follow a sequence within one page, and how to compute them.
struct Chunk {
  std::span<const Token> tokens;
  Purpose purpose = Purpose::kIngest;
  models::Decoder::Until until = models::Decoder::Until::kStored;
  bool reuse_selection = false;
  HeatProbe heat;

  bool decodes() const { return tokens.size() == 1 && until == models::Decoder::Until::kOutput; }
};

Sequence empty_sequence(Engine::Parts& engine);

// Puts the chunk's keys and values in the tail, and returns its rows as the decoder left them.
kernels::ConstMatrix forward(Engine::Parts& engine, const AttentionSettings& settings, Sequence& sequence,
                             const Chunk& chunk);

// The next token of one sequence among several.
struct Decoding {
  const AttentionSettings& settings;
  Sequence& sequence;
  Token token = 0;
};

// As forward(), with a row for each. A sequence reuses its selection if that has life left.
kernels::ConstMatrix forward_together(Engine::Parts& engine, std::span<const Decoding> batch);

// Sketches the tail, which is full, and writes it as `page`, or as a new page if that is none. Throws
// std::runtime_error if it holds a value that is not finite.
memory::Page seal_page(Engine::Parts& engine, const Sequence& sequence, memory::Page page);

// Waits until the sealed pages are written, and those of a chain are durable.
void save(Engine::Parts& engine, const Sequence& sequence, const Observer& observer);

// Throws std::runtime_error, which names `position`, so that a NaN is never ranked or sampled from.
void require_finite(std::span<const float> values, std::int64_t position);

// Brings one row to the host, and checks it so. It is valid until the engine is next used.
std::span<const float> download(Engine::Parts& engine, kernels::ConstMatrix row, std::int64_t position);

}  // namespace longreach
