#pragma once

namespace longreach::kernels {

// How one value gates another.
struct Gate {
  enum class Form {
    kSilu,     // silu(gate) * up
    kGelu,     // gelu(gate) * up, with the approximation by tanh
    kSigmoid,  // sigmoid(gate) * up
    kLinear,   // gate * up
    // gpt-oss's: gate * sigmoid(slope * gate) * (up + 1), with the gate at most `limit`, and `up` within
    // that.
    kClamped,
  };

  Form form = Form::kSilu;
  float slope = 1;
  float limit = 0;
};

}  // namespace longreach::kernels
