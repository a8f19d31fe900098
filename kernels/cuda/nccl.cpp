#include <fmt/core.h>
#include <nccl.h>

#include <bit>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "kernels/cuda/module.h"
#include "kernels/cuda/stream_device.h"

namespace longreach::kernels::cuda {
namespace {

using Clock = std::chrono::steady_clock;

// How long a rank may keep the others waiting. Only a stuck disk, or a broken link, should take so long.
constexpr std::chrono::seconds kPatience{300};

std::string failure_of(const char* call, std::string_view cause) {
  return fmt::format(
      "The GPUs failed in {}: {}.\nRun 'longreach selftest' with NCCL_DEBUG=WARN, or use --tp 1.", call,
      cause);
}

std::string cause_of(ncclResult_t result) {
  return fmt::format("{} ({})", ncclGetErrorString(result), ncclGetLastError(nullptr));
}

// The communicator does not block, since only then may another thread abort it between two calls. That also
// ends a kernel which waits for a rank that will never come, and so the host's wait for that kernel.
class NcclCollective final : public Collective {
 public:
  explicit NcclCollective(StreamDevice& gpu) : gpu_(gpu) {}
  ~NcclCollective() override {
    watchman_ = {};
    abort({});
  }

  void connect(const Rendezvous& rendezvous, int rank, int ranks) {
    gpu_.compute_stream();
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    const ncclResult_t result =
        ncclCommInitRankConfig(&communicator_, ranks, std::bit_cast<ncclUniqueId>(rendezvous), rank, &config);
    deadline_ = Clock::now() + kPatience;
    watchman_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
    complete("ncclCommInitRankConfig", result);
    finish();
  }

  void all_reduce(std::span<float> values) override {
    cudaStream_t stream = gpu_.compute_stream();
    complete("ncclAllReduce", unless_aborted([&] {
               deadline_ = Clock::now() + kPatience;
               return ncclAllReduce(values.data(), values.data(), values.size(), ncclFloat32, ncclSum,
                                    communicator_, stream);
             }));
  }

  void finish() override {
    gpu_.record(Stream::kCompute)->synchronize();
    unless_aborted([&] {
      deadline_.reset();
      return ncclSuccess;
    });
  }

  void abort(const std::string& reason) override {
    const std::scoped_lock lock(mutex_);
    abort_locked(reason);
  }

 private:
  template <class Call>
  ncclResult_t unless_aborted(const Call& call) {
    const std::scoped_lock lock(mutex_);
    if (communicator_ == nullptr) throw RankError(reason_);
    return call();
  }

  ncclResult_t state() const {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t asked = ncclCommGetAsyncError(communicator_, &state);
    return asked == ncclSuccess ? state : asked;
  }

  // Waits until the call's work is on the stream, so that what is queued next comes after it.
  void complete(const char* call, ncclResult_t result) {
    for (; result == ncclInProgress; result = unless_aborted([&] { return state(); }))
      std::this_thread::yield();
    if (result == ncclSuccess) return;
    // Another rank has left, and its failure is the one to tell.
    if (result == ncclRemoteError) throw RankError(failure_of(call, cause_of(result)));
    throw DeviceError(failure_of(call, cause_of(result)));
  }

  void watch(const std::stop_token& stop) {
    std::condition_variable_any never;
    std::unique_lock lock(mutex_);
    while (!never.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); })) {
      if (communicator_ == nullptr || !deadline_) continue;
      if (const ncclResult_t result = state(); result != ncclSuccess && result != ncclInProgress) {
        abort_locked(failure_of("NCCL", cause_of(result)));
      } else if (Clock::now() > *deadline_) {
        abort_locked(failure_of("NCCL", fmt::format("a rank has not answered for {} s", kPatience.count())));
      }
    }
  }

  void abort_locked(const std::string& reason) {
    if (communicator_ == nullptr) return;
    reason_ = reason;
    ncclCommAbort(std::exchange(communicator_, nullptr));
  }

  StreamDevice& gpu_;
  std::mutex mutex_;
  ncclComm_t communicator_ = nullptr;
  std::optional<Clock::time_point> deadline_;  // While any sum may be unfinished.
  std::string reason_;
  std::jthread watchman_;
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
