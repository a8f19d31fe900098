#pragma once

#include <stdexcept>

namespace longreach::models {

// A model cannot be found, fetched, read or run. The message gives the cause and the remedy.
class ModelError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  ~ModelError() override;
};

}  // namespace longreach::models
