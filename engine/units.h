#pragma once

#include "kernels/blocks.h"
#include "storage/digest.h"

// What the program's own code counts and hashes with, as the engine does.
namespace longreach {

using kernels::ceil_div;
using kernels::kBlockTokens;
using kernels::kPageTokens;
using storage::Hasher;

}  // namespace longreach
