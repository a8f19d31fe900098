#include "kernels/cuda/settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <vector>

namespace longreach::kernels::cuda {
namespace {

// The place among `values` of what the variable holds, if it is set.
std::optional<int> choice_of(const char* variable, const std::vector<std::string_view>& values) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return std::nullopt;
  const auto found = std::ranges::find(values, text);
  if (found == values.end())
    throw DeviceError(fmt::format("{} must be one of {}", variable, fmt::join(values, ", ")));
  return static_cast<int>(found - values.begin());
}

}  // namespace

const char* name_of(Kernels kernels) {
  return kernels == Kernels::kPlain ? "plain" : kernels == Kernels::kFused ? "fused" : "mma";
}

Settings Settings::from_environment() {
  Settings settings;
  if (const auto kind =
          choice_of("LONGREACH_GPU_KERNELS",
                    {name_of(Kernels::kPlain), name_of(Kernels::kFused), name_of(Kernels::kTensorCores)}))
    settings.kernels = static_cast<Kernels>(*kind);
  if (const auto on = choice_of("LONGREACH_GPU_GRAPHS", {"off", "on"})) settings.graphs = *on == 1;
  if (const auto power = choice_of("LONGREACH_GPU_ATTENTION_WARPS", {"2", "4", "8"}))
    settings.attention_warps = 2 << *power;
  static_assert(SplitScratch::kMostBlocks == 2 * 1024);
  if (const auto power = choice_of("LONGREACH_GPU_PRODUCT_BLOCKS", {"128", "256", "512", "1024"}))
    settings.product_blocks = 128 << *power;
  if (const auto power = choice_of("LONGREACH_GPU_CHUNK_PAGES", {"1", "2", "4", "8"}))
    settings.chunk_pages = 1 << *power;
  if (const char* file = std::getenv("LONGREACH_GPU_PROFILE")) settings.profile = file;
  return settings;
}

}  // namespace longreach::kernels::cuda
