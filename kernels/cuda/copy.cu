#include <cstring>
#include <utility>
#include <vector>

#include "kernels/cuda/device.h"
#include "kernels/cuda/kernel.cuh"

namespace longreach::kernels::cuda {
namespace {

// A larger copy is cut up, so that many blocks share it.
constexpr std::size_t kPieceBytes = 32 << 10;
// These keep 1 MiB in flight, which is more than PCIe needs, and leave most of the card to the computation.
constexpr std::int64_t kCopyBlocks = 64;
constexpr int kInFlight = 4;
// Pageable memory passes through the ring in parts of this size, which holds any row of logits.
constexpr std::size_t kBounceBytes = Queue::kListBytes;
constexpr std::int64_t kBounceAlignment = 64;

// The runtime's batched copy needs CUDA 12.8, and a call for each block would take longer than its bytes do.
__global__ void __launch_bounds__(kThreads) copy_pieces(const Copy* pieces, int count) {
  for (int index = blockIdx.x; index < count; index += gridDim.x) {
    const Copy piece = pieces[index];
    const auto* from = reinterpret_cast<const uint4*>(piece.from);
    auto* to = reinterpret_cast<uint4*>(piece.to);
    in_batches<kInFlight>(
        thread(), static_cast<int>(piece.size / sizeof(uint4)), kThreads, [from](int i) { return from[i]; },
        [to](int i, uint4 word) { to[i] = word; });
  }
}

bool suits_kernel(const Copy& copy) {
  const std::uintptr_t bits =
      reinterpret_cast<std::uintptr_t>(copy.to) | reinterpret_cast<std::uintptr_t>(copy.from) | copy.size;
  return bits % sizeof(uint4) == 0;
}

}  // namespace

// The runtime would take a call for each piece of pageable memory, and might wait for the card in each.
void CudaDevice::copy(std::span<const Copy> copies, Stream stream) {
  std::vector<Copy> direct;
  std::vector<Copy> bounced;
  std::size_t bounced_bytes = 0;
  for (const Copy& copy : copies) {
    if (memory_.reach(copy.to) != nullptr && memory_.reach(copy.from) != nullptr) {
      direct.push_back(copy);
      continue;
    }
    for (std::size_t at = 0; at < copy.size; at += kBounceBytes) {
      const std::size_t size = std::min(kBounceBytes, copy.size - at);
      const auto room = static_cast<std::size_t>(round_up(size, kBounceAlignment));
      if (bounced_bytes + room > kBounceBytes) {
        copy_through_ring(std::exchange(bounced, {}), queue(stream));
        bounced_bytes = 0;
      }
      bounced.push_back({copy.to + at, copy.from + at, size});
      bounced_bytes += room;
    }
  }
  if (!direct.empty()) copy_directly(direct, queue(stream));
  if (!bounced.empty()) copy_through_ring(bounced, queue(stream));
}

void CudaDevice::upload(void* to, std::span<const std::byte> bytes) {
  const Copy whole{static_cast<std::byte*>(to), bytes.data(), bytes.size()};
  copy({&whole, 1}, Stream::kCompute);
}

void CudaDevice::copy_through_ring(std::span<const Copy> copies, Queue& on) {
  std::int64_t bytes = 0;
  for (const Copy& copy : copies) bytes += round_up(copy.size, kBounceAlignment);
  std::byte* room = on.list<std::byte>(bytes).data();
  std::vector<Copy> queued;
  std::vector<Copy> afterwards;
  for (const Copy& copy : copies) {
    if (memory_.reach(copy.to) != nullptr) {
      std::memcpy(room, copy.from, copy.size);
      queued.push_back({copy.to, room, copy.size});
    } else {
      queued.push_back({room, copy.from, copy.size});
      afterwards.push_back({copy.to, room, copy.size});
    }
    room += round_up(copy.size, kBounceAlignment);
  }
  copy_directly(queued, on);
  if (afterwards.empty()) return;
  check(cudaStreamSynchronize(on.stream()), "cudaStreamSynchronize");
  for (const Copy& copy : afterwards) std::memcpy(copy.to, copy.from, copy.size);
}

void CudaDevice::copy_directly(std::span<const Copy> copies, Queue& on) {
  // Kernels reach the ring by its own address.
  const auto reach = [&](const std::byte* data) {
    std::byte* const reached = memory_.reach(data);
    return reached != nullptr ? reached : const_cast<std::byte*>(data);
  };
  std::vector<Copy> pieces;
  const auto send = [&] {
    const std::span<Copy> list = on.list<Copy>(std::ssize(pieces));
    std::ranges::copy(pieces, list.begin());
    launch(on, {.x = std::min<std::int64_t>(kCopyBlocks, std::ssize(list))}, copy_pieces, list.data(),
           static_cast<int>(list.size()));
    pieces.clear();
  };
  for (const Copy& copy : copies) {
    const Copy reached{reach(copy.to), reach(copy.from), copy.size};
    if (copies.size() == 1 || !suits_kernel(reached)) {
      check(cudaMemcpyAsync(copy.to, copy.from, copy.size, cudaMemcpyDefault, on.stream()),
            "cudaMemcpyAsync");
      continue;
    }
    for (std::size_t at = 0; at < copy.size; at += kPieceBytes) {
      if (pieces.size() == Queue::kListBytes / sizeof(Copy)) send();
      pieces.push_back({reached.to + at, reached.from + at, std::min(kPieceBytes, copy.size - at)});
    }
  }
  send();
}

cudaError_t probe_kernels() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, copy_pieces);
}

}  // namespace longreach::kernels::cuda
