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
  explicit CudaEvent(cudaStream_t stream, unsigned flags = cudaEventDisableTiming);

  bool done() const override;
  void synchronize() const override;
  cudaEvent_t handle() const { return event_.get(); }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

class Profile;

// A stream, and a ring of pinned memory from which its kernels read their lists in place. That spares each
// launch a copy, and the host a wait.
class Queue {
 public:
  static constexpr std::int64_t kListBytes = 1 << 20;

  explicit Queue(int device);
  ~Queue();

  // Both make the stream's device the calling thread's current one.
  void enter() const;
  cudaStream_t stream() const;

  // Enters the device and waits for the queued work. A failure is left for the next check() to report.
  void finish() const noexcept {
    cudaSetDevice(device_);
    cudaStreamSynchronize(stream_.get());
  }

  // From now on, times all that goes through run(), and at the end writes that to the file.
  void profile(const std::string& file);
  // Calls `enqueue`, which queues the kernel, or a call of cuBLAS if that is null.
  template <class Enqueue>
  void run(const void* kernel, const Enqueue& enqueue) const {
    if (profile_) begin_timing(kernel);
    enqueue();
    if (profile_) end_timing();
  }

  // Room for a list of up to kListBytes. What uses it must be queued before the call after the next.
  template <class T>
  std::span<T> list(std::int64_t count) {
    return {reinterpret_cast<T*>(take(count * std::int64_t{sizeof(T)})), static_cast<std::size_t>(count)};
  }

 private:
  // The host waits only if it runs two whole segments ahead of the card.
  static constexpr int kSegments = 4;

  std::byte* take(std::int64_t size);
  void begin_timing(const void* kernel) const;
  void end_timing() const;

  int device_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  Owned<void*, cudaFreeHost> ring_;
  std::array<std::unique_ptr<CudaEvent>, kSegments> readers_;  // Recorded as each segment is left.
  int segment_ = 0;
  std::int64_t used_ = 0;
  std::unique_ptr<Profile> profile_;
};

}  // namespace longreach::kernels::cuda
