#include "kernels/cuda/profile.h"

#include <cxxabi.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <utility>

namespace longreach::kernels::cuda {
namespace {

constexpr std::size_t kMostPending = 4096;

std::string name_of(const void* kernel) {
  if (kernel == nullptr) return "cuBLAS";
#if CUDART_VERSION >= 12030
  const char* mangled = nullptr;
  check(cudaFuncGetName(&mangled, kernel), "cudaFuncGetName");
  const Owned<char*, std::free> plain(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr));
  if (!plain) return mangled;
  std::string name = plain.get();
  name.erase(std::min(name.rfind('('), name.size()));
  const std::size_t scope = name.rfind("::", name.find('<'));
  return name.substr(scope == std::string::npos ? 0 : scope + 2);
#else
  return fmt::format("{}", kernel);
#endif
}

}  // namespace

Profile::~Profile() {
  try {
    collect();
    std::vector<std::pair<const void*, Total>> kernels(totals_.begin(), totals_.end());
    std::ranges::sort(kernels, std::greater(), [](const auto& kernel) { return kernel.second.milliseconds; });
    std::ofstream out(file_, std::ios::app);
    for (const auto& [kernel, total] : kernels) {
      out << fmt::format("{:10.1f} ms {:8} launches {:9.1f} us each  {}\n", total.milliseconds,
                         total.launches, 1000 * total.milliseconds / static_cast<double>(total.launches),
                         name_of(kernel));
    }
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch)
    // The card has failed, which the run has reported.
  }
}

void Profile::begin(const void* kernel, cudaStream_t stream) {
  if (launches_.size() == kMostPending) collect();
  launches_.push_back({kernel, CudaEvent(stream, cudaEventDefault)});
}

void Profile::end(cudaStream_t stream) { launches_.back().end.emplace(stream, cudaEventDefault); }

void Profile::collect() {
  for (const auto& [kernel, begin, end] : std::exchange(launches_, {})) {
    if (!end) continue;
    end->synchronize();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, begin.handle(), end->handle()), "cudaEventElapsedTime");
    totals_[kernel].milliseconds += milliseconds;
    ++totals_[kernel].launches;
  }
}

}  // namespace longreach::kernels::cuda
