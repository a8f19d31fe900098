#pragma once

#include <cstdint>
#include <optional>

#include "engine/engine.h"

namespace longreach {

// What the processor can do at best, on the engine's threads.
struct Roofline {
  double bytes_per_second = 0;     // Read from memory.
  double products_per_second = 0;  // Of int8, each with its addition.
};

// Takes about half a second. Nothing, for a GPU, the reference device or several ranks.
std::optional<Roofline> measure_roofline(Engine& engine);

// The weights, blocks and sketches that decoding a token reads, after `depth` others.
std::int64_t decode_bytes(const Engine& engine, std::int64_t depth);

// The products of weights and of attention, whatever their type, in ingesting `count` tokens after `depth`.
double ingest_products(const Engine& engine, std::int64_t depth, std::int64_t count);

}  // namespace longreach
