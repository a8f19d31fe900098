#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "engine/prompt/prompt.h"

namespace longreach::test {

// A text of 40 stretches, each long enough to hide its sentence from the next. Four bytes are a token.
class SparseText : public testing::Test {
 protected:
  static constexpr std::int64_t kStretchTokens = 512;

  static std::int64_t middle_of(int stretch) { return stretch * kStretchTokens + kStretchTokens / 2; }

  void write(const std::map<int, std::string>& sentences) {
    for (int i = 0; i < 40; ++i) {
      const std::string sentence = sentences.contains(i) ? fmt::format(" {}. ", sentences.at(i)) : "";
      text_ += fmt::format("{:.^{}}", sentence, 4 * kStretchTokens);
    }
    for (std::int64_t byte = 0; byte < std::ssize(text_); byte += 4) starts_.push_back(byte);
    document_ = {0, std::ssize(text_)};
  }

  PromptMap map() const { return {text_, starts_, {&document_, 1}}; }

  std::string text_;
  std::vector<std::int64_t> starts_;
  Extent document_;
};

}  // namespace longreach::test
