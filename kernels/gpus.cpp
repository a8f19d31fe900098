#include "kernels/gpus.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <fstream>

#include "kernels/cuda/module.h"

namespace longreach::kernels {
namespace {

// Found through the program's run path.
constexpr const char* kModuleFile = "liblongreach_cuda.so";

// Nothing is ever unloaded: devices and exceptions point into it.
const cuda::Module& load_module() {
  const char* chosen = std::getenv("LONGREACH_CUDA_MODULE");
  const bool usual = chosen == nullptr || *chosen == '\0';
  // The driver comes first, since cuBLAS is large and slow to load.
  if (usual && dlopen("libcuda.so.1", RTLD_LAZY) == nullptr)
    throw DeviceError("there is no NVIDIA driver. CUDA 12 needs version 525 or later, and CUDA 13 needs 580");
  void* library = dlopen(usual ? kModuleFile : chosen, RTLD_NOW);
  const void* module = library != nullptr ? dlsym(library, cuda::kModuleSymbol) : nullptr;
  if (module != nullptr) return *static_cast<const cuda::Module*>(module);

  const std::string_view reason = dlerror();
  if (usual && reason.starts_with(kModuleFile))
    throw DeviceError("this build has no CUDA back end. Install the CUDA 12 or 13 toolkit, and build again");
  throw DeviceError(fmt::format(
      "the CUDA back end does not load ({}). Install the libraries of the CUDA toolkit that built it",
      reason));
}

std::string first_word(const std::filesystem::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

}  // namespace

int count_gpus() { return load_module().count_gpus(); }

std::unique_ptr<Device> open_gpu(int index, const Warn& warn) { return load_module().open_gpu(index, warn); }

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
