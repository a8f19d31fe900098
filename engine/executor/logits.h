#pragma once

#include <span>

#include "engine/context.h"
#include "engine/executor/commands.h"

// How the likeliest tokens come from the ranks to a sampler.
namespace longreach::executor {

// From what a device found in one row of a rank's logits.
LikeliestPart likeliest_of(std::span<const kernels::BestOfGroup> groups, std::int64_t first_token);
// From one row of every rank's report. Throws as throw_not_finite().
Likeliest join_likeliest(std::span<const Report> reports, std::int64_t row, std::int64_t position);

// Throws std::runtime_error, which names `position`, so that a NaN is never stored, ranked or sampled from.
[[noreturn]] void throw_not_finite(std::int64_t position);

}  // namespace longreach::executor
