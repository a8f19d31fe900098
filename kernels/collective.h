#pragma once

#include "kernels/tensor.h"

namespace longreach::kernels {

// The ranks among which a model is split. This base is a single rank, with nothing to exchange.
class Collective {
 public:
  virtual ~Collective() = default;

  virtual int rank() const { return 0; }
  // Replaces `values`, on every rank, by their sum over the ranks. It is queued on the compute stream.
  virtual void all_reduce(Matrix /*values*/) {}
};

}  // namespace longreach::kernels
