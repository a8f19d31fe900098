#pragma once

#include <stdexcept>

namespace longreach::models::jinja {

// A template is malformed, uses something that is not implemented, or passes a limit.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A template called raise_exception. The message is the template's own.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace longreach::models::jinja
