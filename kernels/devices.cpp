#include "kernels/devices.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "kernels/cpu/open.h"
#include "kernels/reference/device.h"

namespace longreach::kernels {

std::vector<std::string> usable_instruction_sets() {
  std::vector<std::string> sets{"reference"};
#if defined(__x86_64__)
  // Every processor with these two has F16C as well.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  sets.emplace_back("avx2");
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512vnni")) {
    return sets;
  }
  sets.emplace_back("avx512");
  // Intel issues the bfloat16 product at a quarter of the rate of a float32 one, so it is the slower there.
  if (__builtin_cpu_supports("avx512bf16"))
    sets.insert(sets.end() - (__builtin_cpu_is("amd") ? 0 : 1), "avx512-bf16");
#endif
  return sets;
}

std::unique_ptr<Device> open_cpu(std::string_view instruction_set, int threads) {
  const std::vector<std::string> usable = usable_instruction_sets();
  if (instruction_set == "auto") instruction_set = usable.back();
  if (std::ranges::find(usable, instruction_set) == usable.end()) {
    throw std::invalid_argument(
        fmt::format("This processor cannot run the instruction set '{}'. Give --isa one of: auto, {}.",
                    instruction_set, fmt::join(usable, ", ")));
  }
#if defined(__x86_64__)
  if (instruction_set == "avx2") return avx2::open({threads});
  if (instruction_set.starts_with("avx512")) {
    // Wide tiles are the faster on Ice Lake, and the slower on Zen 5.
    return avx512::open({.threads = threads,
                         .bfloat_dot = instruction_set == "avx512-bf16",
                         .wide_tiles = !__builtin_cpu_is("amd")});
  }
#endif
  return std::make_unique<reference::ReferenceDevice>(threads);
}

}  // namespace longreach::kernels
