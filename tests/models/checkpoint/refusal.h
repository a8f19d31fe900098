#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <string>

#include "models/error.h"

namespace longreach::test {

// The message of the ModelError that `action` must throw: two lines at most, and no control characters.
inline std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const models::ModelError& error) {
    std::string message = error.what();
    EXPECT_LE(std::ranges::count(message, '\n'), 1) << message;
    EXPECT_TRUE(std::ranges::none_of(message, [](unsigned char c) { return c < ' ' && c != '\n'; }))
        << message;
    return message;
  }
  return "nothing was thrown";
}

}  // namespace longreach::test
