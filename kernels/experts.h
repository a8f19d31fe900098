#pragma once

#include <cstdint>

#include "kernels/gate.h"
#include "kernels/tensor.h"

// A mixture of experts. A *pair* is a row and one of the experts that it was routed to.
namespace longreach::kernels {

inline constexpr std::int64_t kMaxExperts = 1024;
inline constexpr std::int64_t kMaxActiveExperts = 32;

struct RoutedExpert {
  std::int32_t expert = 0;
  float weight = 0;
};

// A row's weights are the softmax of its router's logits.
struct Routing {
  bool among_chosen = true;       // Otherwise it is over all the experts.
  const float* scales = nullptr;  // If set, each expert's weight is multiplied by its own.
};

// The same matrix of each expert, and its bias if it has one.
struct ExpertMatrix {
  constexpr Weights of(std::int64_t expert) const {
    Weights own = first;
    own.data += expert * stride;
    return own;
  }
  constexpr const float* bias_of(std::int64_t expert) const {
    return bias != nullptr ? bias + expert * first.outputs : nullptr;
  }

  Weights first;
  std::int64_t stride = 0;  // In bytes.
  const float* bias = nullptr;
};

// Each is a gated MLP, whose `up` has the gate's outputs first.
struct Experts {
  std::int64_t count = 0;
  ExpertMatrix up;
  ExpertMatrix down;
  Gate gate;
};

}  // namespace longreach::kernels
