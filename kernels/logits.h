#pragma once

#include <cfloat>
#include <cstdint>
#include <limits>

// A row's likeliest tokens, found without sorting. Token t belongs to group t % kLogitGroups, and each group
// gives its best three. No token that is left out has a higher logit than its group's third.
namespace longreach::kernels {

// So many that three of the best 64 tokens share a group only one time in 25.
inline constexpr std::int64_t kLogitGroups = 1024;

struct TokenLogit {
  std::int32_t token = 0;
  float logit = -std::numeric_limits<float>::infinity();  // That of a place that no token has filled.
};

struct BestOfGroup {
  constexpr void add(std::int32_t token, float logit) {
    if (!(logit >= -FLT_MAX && logit <= FLT_MAX)) all_finite = 0;
    if (!(logit > third.logit)) return;
    const TokenLogit added{token, logit};
    third = logit > second.logit ? second : added;
    if (logit > second.logit) second = logit > first.logit ? first : added;
    if (logit > first.logit) first = added;
  }

  TokenLogit first;
  TokenLogit second;
  TokenLogit third;
  std::int32_t all_finite = 1;
};

}  // namespace longreach::kernels
