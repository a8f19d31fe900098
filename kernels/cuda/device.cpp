#include "kernels/cuda/device.h"

#include <fmt/core.h>

#include <algorithm>

namespace longreach::kernels::cuda {
namespace {

// The least that the driver maps. It is a counter for each of 2,048 query heads of the largest batch.
constexpr std::size_t kCounterBytes = 2 << 20;

}  // namespace

CudaDevice::CudaDevice(int index, const cudaDeviceProp& card, const Warn& warn)
    : settings_(Settings::from_environment()),
      compute_(index),
      copy_(index),
      memory_(
          [this] {
            compute_.finish();
            copy_.finish();
          },
          warn),
      blas_(compute_, memory_.allocate(Blas::kWorkspaceBytes)),
      counters_(memory_.allocate(kCounterBytes)),
      card_name_(card.name),
      name_(fmt::format("cuda:{} ({})", index, card.name)),
      // cuBLAS repeats its bits only within one version, architecture and count of multiprocessors.
      arithmetic_(fmt::format("{}, sm_{}{} x {}, CUDA {}, cuBLAS {}", card.name, card.major, card.minor,
                              card.multiProcessorCount, CUDART_VERSION, blas_.version())) {
  if (10 * card.major + card.minor < 75) limit_kernels(Kernels::kFused);
  check(cudaMemsetAsync(counters_.data(), 0, counters_.size(), compute_.stream()), "cudaMemsetAsync");
  if (!settings_.profile.empty()) compute_.profile(settings_.profile);
}

std::string CudaDevice::arithmetic() const {
  return fmt::format("{}, {} kernels of {} blocks", arithmetic_, name_of(settings_.kernels),
                     settings_.product_blocks);
}

std::optional<Card> CudaDevice::card() const {
  compute_.enter();
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  return Card{card_name_, static_cast<std::int64_t>(total),
              static_cast<std::int64_t>(std::min(free + kContextBytes, total))};
}

Buffer CudaDevice::allocate(std::size_t size) {
  compute_.enter();
  return memory_.allocate(size);
}

Buffer CudaDevice::allocate_host(std::size_t size) {
  compute_.enter();
  return memory_.allocate_host(size);
}

Buffer CudaDevice::pin(std::span<std::byte> memory) {
  compute_.enter();
  return memory_.pin(memory);
}

std::unique_ptr<Event> CudaDevice::record(Stream stream) {
  return std::make_unique<CudaEvent>(queue(stream).stream());
}

void CudaDevice::wait(Stream stream, const Event& event) {
  check(cudaStreamWaitEvent(queue(stream).stream(), static_cast<const CudaEvent&>(event).handle(), 0),
        "cudaStreamWaitEvent");
}

std::byte* CudaDevice::scratch(std::int64_t size) {
  if (std::ssize(scratch_.bytes()) < size) {
    ++scratch_moves_;
    scratch_ = {};
    scratch_ = allocate(allocated_bytes(size));
  }
  return scratch_.data();
}

}  // namespace longreach::kernels::cuda
