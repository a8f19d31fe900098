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
  return copy.to != nullptr && copy.from != nullptr && bits % sizeof(uint4) == 0;
}

}  // namespace

void CudaDevice::copy(std::span<const Copy> copies, Stream stream) {
  Queue& on = queue(stream);
  std::vector<Copy> pieces;
  const auto send = [&] {
    const std::span<Copy> list = on.list<Copy>(std::ssize(pieces));
    std::ranges::copy(pieces, list.begin());
    launch(on, {.x = std::min<std::int64_t>(kCopyBlocks, std::ssize(list))}, copy_pieces, list.data(),
           static_cast<int>(list.size()));
    pieces.clear();
  };
  for (const Copy& copy : copies) {
    const Copy reached{memory_.reach(copy.to), memory_.reach(copy.from), copy.size};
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
