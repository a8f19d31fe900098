#include <limits>

#include "kernels/cpu/device.h"

LONGREACH_BEGIN_ISA
namespace {

constexpr float kUnfilled = -std::numeric_limits<float>::infinity();

// A BestOfGroup in each lane.
struct BestOfGroups {
  void add(Ints token, Floats logit) {
    LONGREACH_UNROLLED_FOR(int place = 2; place >= 0; --place) {
      const Ints beats = logit > logits[place];
      if (place < 2) {
        tokens[place + 1] = beats ? tokens[place] : tokens[place + 1];
        logits[place + 1] = beats ? logits[place] : logits[place + 1];
      }
      tokens[place] = beats ? token : tokens[place];
      logits[place] = beats ? logit : logits[place];
    }
  }

  TokenLogit at(int place, int lane) const { return {tokens[place][lane], logits[place][lane]}; }

  Ints tokens[3];
  Floats logits[3];
};

}  // namespace

void CpuDevice::find_likeliest(ConstMatrix logits, MatrixView<BestOfGroup> best) {
  for_each_row(logits, [&](std::int64_t row) {
    for (std::int64_t group = 0; group < kLogitGroups; group += kLanes) {
      BestOfGroups own{{}, {splat(kUnfilled), splat(kUnfilled), splat(kUnfilled)}};
      Ints finite = ~Ints{};
      for (std::int64_t token = group; token < logits.cols; token += kLogitGroups) {
        const Floats some = load_some(logits.row(row) + token, logits.cols - token);
        finite &= abs(some) <= std::numeric_limits<float>::max();
        own.add(lane_indices() + static_cast<std::int32_t>(token),
                keep_first(some, logits.cols - token, kUnfilled));
      }
      for (int lane = 0; lane < kLanes; ++lane)
        best.row(row)[group + lane] = {own.at(0, lane), own.at(1, lane), own.at(2, lane), finite[lane] & 1};
    }
  });
}

LONGREACH_END_ISA
