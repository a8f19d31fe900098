#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>

#include "kernels/collectives/collective.h"

// The CUDA back end is a module that is loaded at its first use, so the program starts where there is neither
// a driver nor a CUDA library. $LONGREACH_CUDA_MODULE names another module than the one that was built with
// it.
namespace longreach::kernels {

using Warn = std::function<void(std::string_view)>;

// Both throw DeviceError with a clause that says why CUDA, or that card, cannot be used, and what it needs.
int count_gpus();
std::unique_ptr<Device> open_gpu(int index, const Warn& warn);

// NCCL is a module too. Throws DeviceError with such a clause.
void require_nccl();
// One rank makes it, and gives it to all.
Rendezvous make_rendezvous();
// The links of this process's GPUs, which have the ranks from `first_rank` on. They have yet to connect. The
// GPUs must outlive them. Throws DeviceError.
std::vector<std::unique_ptr<Collective>> link_gpus(std::span<const std::unique_ptr<Device>> gpus,
                                                   const Rendezvous& rendezvous, int first_rank, int ranks);

// Whether the machine has an NVIDIA card, usable or not. `root` is where /sys and /dev are found.
bool has_nvidia_card(const std::filesystem::path& root = "/");

}  // namespace longreach::kernels
