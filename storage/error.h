#pragma once

#include <stdexcept>

namespace longreach::storage {

// The store cannot be made, written or read, or has reached its cap. The message gives the cause and the
// remedy.
class StoreError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The store does not hold the bytes that were written to it.
class DamageError : public StoreError {
 public:
  using StoreError::StoreError;
};

}  // namespace longreach::storage
