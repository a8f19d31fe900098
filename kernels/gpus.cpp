#include "kernels/gpus.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <fstream>

#include "kernels/collectives/lockstep.h"
#include "kernels/cuda/module.h"

namespace longreach::kernels {
namespace {

// Found through the program's run path.
constexpr const char* kModuleFile = "liblongreach_cuda.so";
constexpr const char* kNcclModuleFile = "liblongreach_nccl.so";

const char* chosen_module() {
  const char* chosen = std::getenv("LONGREACH_CUDA_MODULE");
  return chosen != nullptr && *chosen != '\0' ? chosen : nullptr;
}

// Null if it does not load, as dlerror() then tells. Nothing is ever unloaded: devices and exceptions point
// into it.
const void* find(const char* usual_file, const char* symbol) {
  void* library = dlopen(chosen_module() != nullptr ? chosen_module() : usual_file, RTLD_NOW);
  return library != nullptr ? dlsym(library, symbol) : nullptr;
}

const cuda::Module& load_module() {
  // The driver comes first, since cuBLAS is large and slow to load.
  if (chosen_module() == nullptr && dlopen("libcuda.so.1", RTLD_LAZY) == nullptr)
    throw DeviceError("there is no NVIDIA driver. CUDA 12 needs version 525 or later, and CUDA 13 needs 580");
  if (const void* module = find(kModuleFile, cuda::kModuleSymbol))
    return *static_cast<const cuda::Module*>(module);
  const std::string_view reason = dlerror();
  if (reason.starts_with(kModuleFile))
    throw DeviceError("this build has no CUDA back end. Install the CUDA 12 or 13 toolkit, and build again");
  throw DeviceError(fmt::format(
      "the CUDA back end does not load ({}). Install the libraries of the CUDA toolkit that built it",
      reason));
}

const cuda::NcclModule& load_nccl() {
  if (const void* module = find(kNcclModuleFile, cuda::kNcclModuleSymbol))
    return *static_cast<const cuda::NcclModule*>(module);
  const std::string_view reason = dlerror();
  if (reason.starts_with(kNcclModuleFile))
    throw DeviceError("this build has no NCCL, which joins GPUs. Install libnccl-dev, and build again");
  throw DeviceError(fmt::format("NCCL, which joins GPUs, does not load ({}). Install libnccl2", reason));
}

std::string first_word(const std::filesystem::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

}  // namespace

int count_gpus() { return load_module().count_gpus(); }

std::unique_ptr<Device> open_gpu(int index, const Warn& warn) { return load_module().open_gpu(index, warn); }

void require_nccl() { load_nccl(); }

Rendezvous make_rendezvous() { return load_nccl().make_rendezvous(); }

std::vector<std::unique_ptr<Collective>> link_gpus(std::span<const std::unique_ptr<Device>> gpus,
                                                   const Rendezvous& rendezvous, int first_rank, int ranks) {
  std::vector<std::unique_ptr<Collective>> links;
  for (const auto& gpu : gpus) links.push_back(load_nccl().link_gpu(*gpu, rendezvous, first_rank++, ranks));
  return in_lockstep(std::move(links));
}

bool has_nvidia_card(const std::filesystem::path& root) {
  std::error_code missing;
  // WSL2 shows no PCI device, but mounts the driver of the card.
  for (const char* sign : {"dev/nvidiactl", "usr/lib/wsl/lib/libcuda.so.1"}) {
    if (std::filesystem::exists(root / sign, missing)) return true;
  }
  for (const auto& device : std::filesystem::directory_iterator(root / "sys/bus/pci/devices", missing)) {
    const bool is_display = first_word(device.path() / "class").starts_with("0x03");
    if (is_display && first_word(device.path() / "vendor") == "0x10de") return true;
  }
  return false;
}

}  // namespace longreach::kernels
