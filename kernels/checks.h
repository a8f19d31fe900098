#pragma once

#include <span>
#include <string_view>

#include "kernels/collectives/collective.h"
#include "kernels/workbench.h"

namespace longreach::kernels {

// Runs one kernel on shapes that reach its every edge, and returns all that it computed.
struct Check {
  std::string_view kernel;
  std::vector<float> (*run)(Workbench&);
  double tolerance;  // Of the difference from the reference, as a share of the largest result.
  double half_tolerance = tolerance;  // The same, for a device that rounds to float16.
};

std::span<const Check> all_checks();
// Small ones, of the kernels that a GPU has beyond its plain ones.
std::span<const Check> quick_checks();

// The largest difference between `device` and the reference, as a share of what `check` tolerates. A result
// that is not a number counts as infinitely wrong.
double check_error(const Check& check, Device& device);

// The same for sums of a few sizes over the ranks, all of which must call it at once.
double all_reduce_error(Device& device, Collective& link, int rank, int ranks);

}  // namespace longreach::kernels
