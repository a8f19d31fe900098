#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

namespace longreach {

// The log-probability of each token, given logits that must outlive it.
class LogSoftmax {
 public:
  explicit LogSoftmax(std::span<const float> logits) : logits_(logits), peak_(std::ranges::max(logits)) {
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - peak_);
    log_total_ = std::log(total);
  }

  double operator[](std::size_t token) const { return logits_[token] - peak_ - log_total_; }

 private:
  std::span<const float> logits_;
  float peak_;
  double log_total_ = 0;
};

}  // namespace longreach
