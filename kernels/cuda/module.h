#pragma once

#include "kernels/gpus.h"

namespace longreach::kernels::cuda {

// What the CUDA module offers to a program that loads it. Both throw DeviceError, with what to install.
struct Module {
  int (*count_gpus)();
  std::unique_ptr<Device> (*open_gpu)(int index, const Warn& warn);
};

// The same for the NCCL module.
struct NcclModule {
  Rendezvous (*make_rendezvous)();
  std::unique_ptr<Collective> (*link_gpu)(Device& gpu, const Rendezvous& rendezvous, int rank, int ranks);
};

// The names under which the modules export those.
inline constexpr const char* kModuleSymbol = "longreach_cuda_module";
inline constexpr const char* kNcclModuleSymbol = "longreach_nccl_module";

}  // namespace longreach::kernels::cuda
