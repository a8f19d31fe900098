#pragma once

#include <memory>
#include <vector>

#include "kernels/collectives/collective.h"

namespace longreach::kernels {

// Links ranks that are threads of this process, on the CPU. To abort one is to abort all.
std::vector<std::unique_ptr<Collective>> link_threads(int ranks);

}  // namespace longreach::kernels
