#pragma once

#include <cstdint>
#include <memory>

#include "engine/service.h"

namespace longreach::serve {

// What running requests take of an engine's plan.
struct Room {
  std::int64_t contexts = 0;
  std::int64_t text_pages = 0;     // Of prompts, which the store may keep.
  std::int64_t scratch_pages = 0;  // Of all else.

  Room operator+(const Room& other) const {
    return {contexts + other.contexts, text_pages + other.text_pages, scratch_pages + other.scratch_pages};
  }
  bool holds(const Room& other) const {
    return other.contexts <= contexts && other.text_pages <= text_pages &&
           other.scratch_pages <= scratch_pages;
  }
};

struct Capacity {
  std::unique_ptr<Engine> engine;
  Room room;
  std::int64_t context_tokens = 0;  // The most for one request.
  std::int64_t answer_tokens = 0;
};

// Makes the roomiest engine that fits the machine and the options. Throws as an Engine does.
Capacity plan_capacity(const Model& model, const ServiceOptions& options, const Observer& observer);

}  // namespace longreach::serve
