#pragma once

#include <memory>
#include <vector>

#include "kernels/collectives/collective.h"

namespace longreach::kernels {

// Makes the GPUs of one process launch each sum together. A sum spins until every rank has launched it.
// Meanwhile a call that waits for the card, as the first launch of any kernel may, can hold a lock of the
// driver that the other ranks need for their launch. To abort or destroy one link ends the waiting of all.
std::vector<std::unique_ptr<Collective>> in_lockstep(std::vector<std::unique_ptr<Collective>> links);

}  // namespace longreach::kernels
