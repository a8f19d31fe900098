#pragma once

#include <cuda_runtime.h>

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>

#include "kernels/device.h"

namespace longreach::kernels::cuda {

// Throws DeviceError unless `status` is success. A failed kernel is reported by whichever call comes next.
void check(cudaError_t status, const char* call);

// Owns a handle of the runtime or of cuBLAS, all of which are pointers.
template <class Handle, auto Destroy>
using Owned =
    std::unique_ptr<std::remove_pointer_t<Handle>, std::integral_constant<decltype(Destroy), Destroy>>;

class CudaEvent final : public Event {
 public:
  // Marks the work queued so far on a stream of the current device.
  explicit CudaEvent(cudaStream_t stream);

  bool done() const override;
  void synchronize() const override;
  cudaEvent_t handle() const { return event_.get(); }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

// A stream, and a ring of pinned memory from which its kernels read their lists in place. That spares each
// launch a copy, and the host a wait.
class Queue {
 public:
  static constexpr std::int64_t kListBytes = 1 << 20;

  explicit Queue(int device);
  ~Queue() { finish(); }

  // Both make the stream's device the calling thread's current one.
  void enter() const;
  cudaStream_t stream() const;

  // Enters the device and waits for the queued work. A failure is left for the next check() to report.
  void finish() const noexcept {
    cudaSetDevice(device_);
    cudaStreamSynchronize(stream_.get());
  }

  // Room for a list of up to kListBytes. The kernels that read it must be queued before the next call.
  template <class T>
  std::span<T> list(std::int64_t count) {
    return {reinterpret_cast<T*>(take(count * std::int64_t{sizeof(T)})), static_cast<std::size_t>(count)};
  }

 private:
  // The host waits only if it runs three whole segments ahead of the card.
  static constexpr int kSegments = 4;

  std::byte* take(std::int64_t size);

  int device_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<void*, cudaFreeHost> ring_;
  std::array<std::unique_ptr<CudaEvent>, kSegments> readers_;  // Follows the last reader of each segment.
  int segment_ = 0;
  std::int64_t used_ = 0;
};

}  // namespace longreach::kernels::cuda
