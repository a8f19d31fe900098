#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <utility>

#include "kernels/buffer.h"
#include "kernels/gpus.h"

namespace longreach::kernels::cuda {

// Allocates on the current device and in pinned RAM, and knows which addresses its kernels can reach. It must
// outlive its buffers.
class Memory {
 public:
  // `finish` waits for all queued work, and is called before any memory goes.
  Memory(std::function<void()> finish, Warn warn) : finish_(std::move(finish)), warn_(std::move(warn)) {}

  Buffer allocate(std::size_t size);
  // With both, memory that cannot be pinned serves all the same, with one warning.
  Buffer allocate_host(std::size_t size);
  Buffer pin(std::span<std::byte> memory);

  // The address by which a kernel reaches `data`, or null if that is pageable memory.
  std::byte* reach(const std::byte* data) const;

 private:
  struct Range {
    std::size_t size;
    std::byte* on_device;
  };

  std::function<void()> finish_;
  Warn warn_;
  std::map<const std::byte*, Range> ranges_;
};

}  // namespace longreach::kernels::cuda
