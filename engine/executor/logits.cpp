#include "engine/executor/logits.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

namespace longreach::executor {

LikeliestPart likeliest_of(std::span<const kernels::BestOfGroup> groups, std::int64_t first_token) {
  LikeliestPart part{.floor = -std::numeric_limits<float>::infinity()};
  for (const kernels::BestOfGroup& group : groups) {
    part.floor = std::max(part.floor, group.third.logit);
    part.all_finite &= group.all_finite != 0;
  }
  for (const kernels::BestOfGroup& group : groups) {
    for (const auto& [token, logit] : {group.first, group.second}) {
      if (logit > part.floor) part.tokens.push_back({static_cast<std::int32_t>(first_token + token), logit});
    }
  }
  return part;
}

Likeliest join_likeliest(std::span<const Report> reports, std::int64_t row, std::int64_t position) {
  Likeliest all{.floor = reports.front().likeliest[row].floor};
  std::vector<kernels::TokenLogit> tokens;
  for (const Report& report : reports) {
    const LikeliestPart& part = report.likeliest[row];
    if (!part.all_finite) throw_not_finite(position);
    all.floor = std::max(all.floor, part.floor);
    std::ranges::copy(part.tokens, std::back_inserter(tokens));
  }
  std::ranges::sort(tokens, {}, &kernels::TokenLogit::token);
  for (const auto& [token, logit] : tokens) {
    if (logit <= all.floor) continue;
    all.tokens.push_back(token);
    all.logits.push_back(logit);
  }
  return all;
}

void throw_not_finite(std::int64_t position) {
  throw std::runtime_error(
      fmt::format("The model computed a value that is not finite, near token {}.\n"
                  "Its weights may be damaged: fetch the checkpoint again.",
                  position));
}

}  // namespace longreach::executor
