#pragma once

#include <string>

#include "engine/plan/plan.h"

namespace longreach {

// Two lines on a job whose plan does not fit: what is short, and what to do. Options are named only once a
// plan with all of them has been seen to fit.
std::string refusal_of(const Job& job);

// The job's plan. Throws memory::CapacityError with its refusal, unless it fits.
Plan require_plan(const Job& job);

}  // namespace longreach
