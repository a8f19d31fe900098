#include <fmt/core.h>
#include <nccl.h>

#include <bit>
#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

#include "kernels/cuda/module.h"
#include "kernels/cuda/stream_device.h"

namespace longreach::kernels::cuda {
namespace {

// For the ranks to connect, which NCCL does at the start and at the first collective of each size.
constexpr std::chrono::seconds kPatience{300};

std::string failure_of(const char* call, std::string_view cause) {
  return fmt::format(
      "The GPUs failed in {}: {}.\nRun 'longreach selftest' with NCCL_DEBUG=WARN, or use --tp 1.", call,
      cause);
}

// The communicator does not block, since only then may another thread abort it between two calls. That also
// ends a kernel which waits for a rank that will never come.
class NcclCollective final : public Collective {
 public:
  explicit NcclCollective(StreamDevice& gpu) : gpu_(gpu) {}
  ~NcclCollective() override { abort({}); }

  void connect(const Rendezvous& rendezvous, int rank, int ranks) {
    gpu_.compute_stream();
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    complete("ncclCommInitRankConfig",
             ncclCommInitRankConfig(&communicator_, ranks, std::bit_cast<ncclUniqueId>(rendezvous), rank,
                                    &config));
  }

  void all_reduce(std::span<float> values) override {
    cudaStream_t stream = gpu_.compute_stream();
    complete("ncclAllReduce", unless_aborted([&] {
               return ncclAllReduce(values.data(), values.data(), values.size(), ncclFloat32, ncclSum,
                                    communicator_, stream);
             }));
  }

  void abort(const std::string& reason) override {
    const std::scoped_lock lock(mutex_);
    if (communicator_ == nullptr) return;
    reason_ = reason;
    ncclCommAbort(std::exchange(communicator_, nullptr));
  }

 private:
  template <class Call>
  ncclResult_t unless_aborted(const Call& call) {
    const std::scoped_lock lock(mutex_);
    if (communicator_ == nullptr) throw RankError(reason_);
    return call();
  }

  // Waits until the call's work is on the stream, so that what is queued next comes after it.
  void complete(const char* call, ncclResult_t result) {
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (result == ncclInProgress) {
      if (std::chrono::steady_clock::now() > deadline)
        throw DeviceError(failure_of(call, "the others did not answer"));
      std::this_thread::yield();
      result = unless_aborted([&] {
        ncclResult_t state = ncclSuccess;
        const ncclResult_t asked = ncclCommGetAsyncError(communicator_, &state);
        return asked == ncclSuccess ? state : asked;
      });
    }
    if (result != ncclSuccess)
      throw DeviceError(
          failure_of(call, fmt::format("{} ({})", ncclGetErrorString(result), ncclGetLastError(nullptr))));
  }

  StreamDevice& gpu_;
  std::mutex mutex_;
  ncclComm_t communicator_ = nullptr;
  std::string reason_;
};

Rendezvous make_rendezvous() {
  ncclUniqueId id{};
  if (const ncclResult_t result = ncclGetUniqueId(&id); result != ncclSuccess)
    throw DeviceError(failure_of("ncclGetUniqueId", ncclGetErrorString(result)));
  return std::bit_cast<Rendezvous>(id);
}

std::unique_ptr<Collective> link_gpu(Device& gpu, const Rendezvous& rendezvous, int rank, int ranks) {
  auto link = std::make_unique<NcclCollective>(static_cast<StreamDevice&>(gpu));
  link->connect(rendezvous, rank, ranks);
  return link;
}

}  // namespace
}  // namespace longreach::kernels::cuda

extern "C" [[gnu::visibility("default")]] const longreach::kernels::cuda::NcclModule longreach_nccl_module{
    longreach::kernels::cuda::make_rendezvous, longreach::kernels::cuda::link_gpu};
