#pragma once

#include "kernels/error.h"
#include "memory/error.h"
#include "models/error.h"
#include "storage/error.h"

// Wrong options and wrong input throw std::invalid_argument. Any other failure is a std::runtime_error, and
// mostly one of these. A message gives the cause and the remedy.
namespace longreach {

using kernels::DeviceError;
using kernels::RankError;
using memory::CapacityError;
using models::ModelError;
using storage::DamageError;
using storage::StoreError;

}  // namespace longreach
