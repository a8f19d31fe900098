#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/observer.h"
#include "engine/plan/plan.h"

namespace longreach {

struct DeviceChoice {
  std::vector<std::unique_ptr<kernels::Device>> devices;  // One for each rank of this process.
  std::string reason;                                     // A clause, to follow their names.
  Job job;  // On those devices, which it points to. It may not fit.
};

// Opens the devices that the options name: by default the first GPU with room for the job, else as many as it
// needs, else the CPU. A GPU that is passed over gets a warning. `job` needs neither its device nor its
// machine. In a cluster, the result lacks the cards of the other processes. Throws kernels::DeviceError if
// CUDA was asked for and cannot be used.
DeviceChoice choose_devices(const Job& job, const Observer& observer);

struct CardChoice {
  std::vector<std::size_t> cards;  // In rising order.
  std::string reason;
  bool fits = false;
  WeightFormat weights = WeightFormat::kAuto;
};

// The roomiest of the job's cards: as many as the options say, or else as few as it needs. If the weights
// are left to it and do not fit, it takes int8, and then int4. Throws std::invalid_argument if there are too
// few.
CardChoice choose_cards(const Job& job);

// Such as "cuda:0 (A100) + cuda:1 (A100)", or "2 ranks of cpu (avx2, 4 threads)".
std::string describe_devices(std::span<const std::string> names);

// For a run on a GPU.
void warn_of_cpu_options(const EngineOptions& options, const Observer& observer);

// Opens each of the GPUs `indices`, or of all if that is empty, until `visit` returns false. One that cannot
// be used gets a warning. If none can, and `kind` is kCuda, that is a kernels::DeviceError instead.
void for_each_gpu(DeviceKind kind, const std::vector<int>& indices, const Observer& observer,
                  const std::function<bool(std::unique_ptr<kernels::Device>)>& visit);

}  // namespace longreach
