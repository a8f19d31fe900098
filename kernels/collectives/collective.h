#pragma once

#include <array>
#include <span>
#include <string>

#include "kernels/device.h"

namespace longreach::kernels {

// One rank's link to the others among which a model is split. This base is a single rank, with nothing to
// exchange. All ranks must make the same calls, with the same sizes.
class Collective {
 public:
  virtual ~Collective() = default;

  // Meets the other ranks, each of which calls it on a thread of its own, before any sum. Throws DeviceError.
  virtual void connect() {}

  // Replaces `values`, in device memory, by their sum over the ranks. It is queued on the compute stream. On
  // the CPU the terms are added in the order of the ranks. Throws RankError.
  virtual void all_reduce(std::span<float> /*values*/) {}

  // Waits until the sums so far are done, and throws RankError if an abort may have cut one short. Call it
  // before anything that came of them is kept.
  virtual void finish() {}

  // Ends this rank's waiting, now and later, with a RankError that gives the reason. Any thread may call it.
  virtual void abort(const std::string& /*reason*/) {}
};

// What the GPUs of one model find each other by.
using Rendezvous = std::array<char, 128>;

}  // namespace longreach::kernels
