#include "kernels/cuda/memory.h"

#include <fmt/core.h>

#include <cstdint>
#include <memory>

#include "kernels/cuda/queue.h"

namespace longreach::kernels::cuda {

Buffer Memory::allocate(std::size_t size) {
  if (size == 0) return {};
  void* data = nullptr;
  check(cudaMalloc(&data, size), "cudaMalloc");
  Buffer buffer(static_cast<std::byte*>(data), size, [this](std::byte* start) {
    finish_();
    ranges_.erase(start);
    cudaFree(start);
  });
  ranges_[buffer.data()] = {size, buffer.data()};
  return buffer;
}

// A mapping of our own takes just the size that was asked for, works with O_DIRECT, and is still of use if it
// cannot be pinned. None of that is promised of cudaHostAlloc.
Buffer Memory::allocate_host(std::size_t size) {
  if (size == 0) return {};
  struct Parts {
    Buffer mapping;
    Buffer pinned;
  };
  auto parts = std::make_shared<Parts>(Parts{map_host_memory(size)});
  parts->pinned = pin(parts->mapping.bytes());
  std::byte* const data = parts->mapping.data();
  return {data, size, [parts = std::move(parts)](std::byte* /*start*/) mutable { parts.reset(); }};
}

Buffer Memory::pin(std::span<std::byte> memory) {
  const cudaError_t status =
      cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterMapped | cudaHostRegisterPortable);
  if (status == cudaSuccess) {
    Buffer buffer(memory.data(), memory.size(), [this](std::byte* start) {
      finish_();
      ranges_.erase(start);
      cudaHostUnregister(start);
    });
    void* on_device = nullptr;
    check(cudaHostGetDevicePointer(&on_device, memory.data(), 0), "cudaHostGetDevicePointer");
    ranges_[memory.data()] = {memory.size(), static_cast<std::byte*>(on_device)};
    return buffer;
  }
  cudaGetLastError();  // Or cuBLAS would take the error for that of its next launch.
  if (const Warn warn = std::exchange(warn_, nullptr)) {
    warn(fmt::format(
        "Some RAM could not be pinned for the GPU ({}), so copies from it are slower. A lower --ram "
        "may avoid this.",
        cudaGetErrorString(status)));
  }
  return {};
}

std::byte* Memory::reach(const std::byte* data) const {
  auto range = ranges_.upper_bound(data);
  if (range == ranges_.begin()) return nullptr;
  --range;
  const std::size_t offset =
      reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(range->first);
  return offset < range->second.size ? range->second.on_device + offset : nullptr;
}

}  // namespace longreach::kernels::cuda
