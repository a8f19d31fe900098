#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace longreach::storage {

// The store cannot be made, written or read, or has reached its cap. The message gives the cause and the
// remedy.
class StoreError : public std::runtime_error {
 public:
  explicit StoreError(const std::string& message, std::error_code cause = {})
      : std::runtime_error(message), cause_(cause) {}

  // What the system reported, if anything.
  std::error_code cause() const { return cause_; }
  bool disk_full() const { return cause_.value() == ENOSPC || cause_.value() == EDQUOT; }
  // Whether the disk is full or read-only, or the folder is closed to writing.
  bool unwritable() const { return disk_full() || cause_.value() == EROFS || cause_.value() == EACCES; }

 private:
  std::error_code cause_;
};

// A text cannot fit under the store's cap.
class CapError : public StoreError {
 public:
  using StoreError::StoreError;
};

// The store does not give back the bytes that were written to it.
class DamageError : public StoreError {
 public:
  using StoreError::StoreError;
};

}  // namespace longreach::storage
