#pragma once

#include <cstdint>

#include "engine/attention/space.h"

namespace longreach::executor {

// Which tokens of a sequence its state covers, and which of the workers' slots hold it. A pass writes a slot
// that nothing needs, so a pass that fails, or whose tokens are rejected, changes nothing.
class StateSlots {
 public:
  // The state follows so many tokens. It may be behind its sequence.
  std::int64_t tokens() const { return tokens_; }
  std::int64_t pages() const { return tokens_ / kernels::kPageTokens; }
  int current() const { return current_; }
  int sealed() const { return sealed_; }  // After pages().
  int spare() const { return current_ != sealed_ ? 3 - current_ - sealed_ : (sealed_ + 1) % kStateSlots; }

  // The spare slot now has the state after so many tokens.
  void advance(std::int64_t tokens) {
    current_ = spare();
    tokens_ = tokens;
    if (tokens % kernels::kPageTokens == 0) sealed_ = current_;
  }

  // The sealed slot now has the state after so many pages.
  void hold(std::int64_t count) {
    current_ = sealed_;
    tokens_ = count * kernels::kPageTokens;
  }

  // Goes back to the end of so many pages, or of the last full one if that is earlier. It cannot go further
  // back than that, except to the start.
  void cut_back(std::int64_t count) { hold(count >= pages() ? pages() : 0); }

 private:
  static_assert(kStateSlots == 3);

  std::int64_t tokens_ = 0;
  int current_ = 0;
  int sealed_ = 0;
};

}  // namespace longreach::executor
