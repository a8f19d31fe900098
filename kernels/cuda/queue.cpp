#include "kernels/cuda/queue.h"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "kernels/cuda/profile.h"

namespace longreach::kernels::cuda {

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  throw DeviceError(
      fmt::format("The GPU failed in {}: {}.\n{}", call, cudaGetErrorString(status),
                  status == cudaErrorMemoryAllocation
                      ? "Another program may have taken its memory. Try again, or lower --gpu-memory."
                      : "Run 'longreach selftest', or use --device cpu."));
}

CudaEvent::CudaEvent(cudaStream_t stream, unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "cudaEventCreateWithFlags");
  event_.reset(event);
  check(cudaEventRecord(event, stream), "cudaEventRecord");
}

bool CudaEvent::done() const {
  const cudaError_t status = cudaEventQuery(event_.get());
  if (status == cudaErrorNotReady) return false;
  check(status, "cudaEventQuery");
  return true;
}

void CudaEvent::synchronize() const { check(cudaEventSynchronize(event_.get()), "cudaEventSynchronize"); }

Queue::Queue(int device) : device_(device) {
  enter();
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  stream_.reset(stream);
  // Under unified addressing, kernels reach this memory by its host address.
  void* ring = nullptr;
  check(cudaHostAlloc(&ring, kSegments * kListBytes, cudaHostAllocMapped | cudaHostAllocPortable),
        "cudaHostAlloc");
  ring_.reset(ring);
}

Queue::~Queue() { finish(); }

void Queue::profile(const std::string& file) { profile_ = std::make_unique<Profile>(file); }

void Queue::begin_timing(const void* kernel) const { profile_->begin(kernel, stream()); }

void Queue::end_timing() const { profile_->end(stream()); }

void Queue::enter() const { check(cudaSetDevice(device_), "cudaSetDevice"); }

cudaStream_t Queue::stream() const {
  enter();
  return stream_.get();
}

std::byte* Queue::take(std::int64_t size) {
  if (size > kListBytes) throw std::length_error("a list is too long for one launch");
  if (used_ + size > kListBytes) {
    readers_[segment_] = std::make_unique<CudaEvent>(stream());
    const int next = (segment_ + 1) % kSegments;
    // A segment's last list may have been used after the segment was left, so the later event counts.
    const std::unique_ptr<CudaEvent>& readers = readers_[(next + 1) % kSegments];
    if (readers && !readers->done()) readers->synchronize();
    segment_ = next;
    used_ = 0;
  }
  // Whole cache lines, so that the host never writes to one that the card is reading.
  const std::int64_t offset = std::exchange(used_, used_ + round_up(size, 128));
  return static_cast<std::byte*>(ring_.get()) + segment_ * kListBytes + offset;
}

}  // namespace longreach::kernels::cuda
