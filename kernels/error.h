#pragma once

#include <stdexcept>

namespace longreach::kernels {

// A GPU has failed, or has run out of memory that the plan counted on. The message has the remedy.
class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Another rank has failed, or cannot be reached. Nothing more can be computed with it.
class RankError : public DeviceError {
 public:
  using DeviceError::DeviceError;
};

}  // namespace longreach::kernels
