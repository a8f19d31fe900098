#pragma once

#include "engine/forecast.h"
#include "engine/plan/plan.h"

namespace longreach {

// For a context of job.tokens, which must be at least one.
Forecast::Traffic traffic_of(const Job& job, const Plan& plan);

}  // namespace longreach
