#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "engine/engine.h"

// What `bench` and `eval` measure with.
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

// A hash that is the same in every release, for naming and seeding the questions of an evaluation.
std::uint64_t stable_hash(std::span<const std::string> texts, std::uint64_t seed = 0,
                          std::optional<std::int64_t> index = {});

}  // namespace longreach
