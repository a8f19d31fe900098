#pragma once

#include "kernels/gpus.h"

namespace longreach::kernels {

// Whether a batch that decodes through block tables gets the very bits that lists of the same blocks give,
// also from a graph. The device must follow block tables.
bool decodes_as_listed(Device& gpu, DType kv_type);

// The first time that a process meets a kind of card, compares its kernels with their references. If one
// differs, it says so, and every such card takes its plain kernels. Throws DeviceError if those differ too.
void vet_kernels(Device& gpu, const Warn& warn);

}  // namespace longreach::kernels
