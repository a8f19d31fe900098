#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/observer.h"
#include "engine/plan.h"

namespace longreach {

struct DeviceChoice {
  std::unique_ptr<kernels::Device> device;
  std::string reason;  // A clause, to follow the device's name.
  Job job;             // On that device, which it points to. It may not fit.
};

// Opens the device that the options name: by default the first GPU with room for the job, else the CPU. A
// GPU that is passed over gets a warning. `job` needs neither its device nor its machine. Throws
// kernels::DeviceError if CUDA was asked for and cannot be used.
DeviceChoice choose_device(const Job& job, const Observer& observer);

// For a run on a GPU.
void warn_of_cpu_options(const EngineOptions& options, const Observer& observer);

// Opens each of the GPUs `indices`, or of all if that is empty, until `visit` returns false. One that cannot
// be used gets a warning. If none can, and `kind` is kCuda, that is a kernels::DeviceError instead.
void for_each_gpu(DeviceKind kind, const std::vector<int>& indices, const Observer& observer,
                  const std::function<bool(std::unique_ptr<kernels::Device>)>& visit);

}  // namespace longreach
