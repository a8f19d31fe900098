#include <fmt/core.h>
#include <nccl.h>

#include <bit>
#include <chrono>
#include <condition_variable>
#include <future>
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
  if (result == ncclSuccess) return {};
  return fmt::format("{} ({})", ncclGetErrorString(result), ncclGetLastError(nullptr));
}

constexpr std::string_view kConnectingHints =
    "\nRTX 50 cards need NCCL 2.28 or later. Cards without peer-to-peer access may need "
    "NCCL_CUMEM_HOST_ENABLE=0, and Docker needs --shm-size 1g.";

// The communicator blocks, since one that does not starts a thread for every sum. An abort ends a kernel
// which waits for a rank that will never come, and so the host's wait for that kernel.
class NcclCollective final : public Collective {
 public:
  NcclCollective(StreamDevice& gpu, const Rendezvous& rendezvous, int rank, int ranks)
      : gpu_(gpu), id_(std::bit_cast<ncclUniqueId>(rendezvous)), rank_(rank), ranks_(ranks) {}
  ~NcclCollective() override {
    watchman_ = {};
    abort({});
  }

  void connect() override try {
    // NCCL sets up each of its algorithms at the first sum that takes it, which these two sizes do now.
    const Buffer trial = gpu_.allocate(kTrialValues * sizeof(float));
    const std::span values(trial.as<float>(), kTrialValues);
    gpu_.zero(values);
    join();
    watchman_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
    all_reduce(values.first(1));
    all_reduce(values);
    finish();
  } catch (const RankError&) {
    throw;
  } catch (const DeviceError& error) {
    throw DeviceError(fmt::format("{}{}", error.what(), kConnectingHints));
  }

  void all_reduce(std::span<float> values) override {
    cudaStream_t stream = gpu_.compute_stream();
    std::unique_lock lock(mutex_);
    if (reason_) throw RankError(*reason_);
    deadline_ = Clock::now() + kPatience;
    ncclComm_t communicator = communicator_;
    in_call_ = true;
    lock.unlock();
    const ncclResult_t result = ncclAllReduce(values.data(), values.data(), values.size(), ncclFloat32,
                                              ncclSum, communicator, stream);
    lock.lock();
    in_call_ = false;
    changed_.notify_all();
    if (reason_) throw RankError(*reason_);
    require_success("ncclAllReduce", result, cause_of(result));
  }

  void finish() override {
    gpu_.record(Stream::kCompute)->synchronize();
    const std::scoped_lock lock(mutex_);
    if (reason_) throw RankError(*reason_);
    deadline_.reset();
  }

  void abort(const std::string& reason) override {
    std::unique_lock lock(mutex_);
    abort_locked(lock, reason);
  }

 private:
  static constexpr std::size_t kTrialValues = 1 << 19;

  struct Joined {
    ncclResult_t result = ncclSuccess;
    ncclComm_t communicator = nullptr;
    std::string cause;
  };

  static void require_success(const char* call, ncclResult_t result, std::string_view cause) {
    // Another rank has left, and its failure is the one to tell.
    if (result == ncclRemoteError) throw RankError(failure_of(call, cause));
    if (result != ncclSuccess) throw DeviceError(failure_of(call, cause));
  }

  // Nothing can end a wait within ncclCommInitRank, so that has a thread of its own, which an abort leaves
  // behind.
  void join() {
    std::promise<void> entered;
    std::promise<Joined> promise;
    std::future<void> has_entered = entered.get_future();
    std::future<Joined> outcome = promise.get_future();
    std::thread([&gpu = gpu_, id = id_, rank = rank_, ranks = ranks_, entered = std::move(entered),
                 promise = std::move(promise)]() mutable {
      try {
        gpu.compute_stream();
      } catch (...) {
        return entered.set_exception(std::current_exception());
      }
      entered.set_value();
      Joined joined;
      joined.result = ncclCommInitRank(&joined.communicator, ranks, id, rank);
      joined.cause = cause_of(joined.result);
      promise.set_value(std::move(joined));
    }).detach();
    has_entered.get();
    const Clock::time_point deadline = Clock::now() + kPatience;
    while (outcome.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
      const std::scoped_lock lock(mutex_);
      if (reason_) throw RankError(*reason_);
      if (Clock::now() > deadline) throw DeviceError(failure_of("ncclCommInitRank", silence()));
    }
    const Joined joined = outcome.get();
    require_success("ncclCommInitRank", joined.result, joined.cause);
    const std::scoped_lock lock(mutex_);
    communicator_ = joined.communicator;
  }

  static std::string silence() { return fmt::format("a rank has not answered for {} s", kPatience.count()); }

  void watch(const std::stop_token& stop) {
    std::condition_variable_any never;
    std::unique_lock lock(mutex_);
    while (!never.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); })) {
      if (communicator_ == nullptr || !deadline_) continue;
      ncclResult_t state = ncclSuccess;
      if (const ncclResult_t asked = ncclCommGetAsyncError(communicator_, &state); asked != ncclSuccess)
        state = asked;
      if (state != ncclSuccess) {
        abort_locked(lock, failure_of("NCCL", cause_of(state)));
      } else if (Clock::now() > *deadline_) {
        abort_locked(lock, failure_of("NCCL", silence()));
      }
    }
  }

  // An abort frees the communicator, so it lets a call end first. One that does not is stuck, and needs it.
  void abort_locked(std::unique_lock<std::mutex>& lock, const std::string& reason) {
    if (!reason_) reason_ = reason;
    changed_.wait_for(lock, std::chrono::seconds(2), [&] { return !in_call_; });
    if (communicator_ != nullptr) ncclCommAbort(std::exchange(communicator_, nullptr));
  }

  StreamDevice& gpu_;
  const ncclUniqueId id_;
  const int rank_;
  const int ranks_;
  std::mutex mutex_;
  std::condition_variable changed_;
  ncclComm_t communicator_ = nullptr;
  bool in_call_ = false;
  std::optional<Clock::time_point> deadline_;  // While any sum may be unfinished.
  std::optional<std::string> reason_;          // Of an abort.
  std::jthread watchman_;
};

Rendezvous make_rendezvous() {
  ncclUniqueId id{};
  if (const ncclResult_t result = ncclGetUniqueId(&id); result != ncclSuccess)
    throw DeviceError(failure_of("ncclGetUniqueId", ncclGetErrorString(result)));
  return std::bit_cast<Rendezvous>(id);
}

std::unique_ptr<Collective> link_gpu(Device& gpu, const Rendezvous& rendezvous, int rank, int ranks) {
  return std::make_unique<NcclCollective>(static_cast<StreamDevice&>(gpu), rendezvous, rank, ranks);
}

}  // namespace
}  // namespace longreach::kernels::cuda

extern "C" [[gnu::visibility("default")]] const longreach::kernels::cuda::NcclModule longreach_nccl_module{
    longreach::kernels::cuda::make_rendezvous, longreach::kernels::cuda::link_gpu};
