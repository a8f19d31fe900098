#pragma once

#include <stdexcept>

namespace longreach::memory {

// The work does not fit in the memory that it was given. The message gives the shortfall and the remedy.
class CapacityError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace longreach::memory
