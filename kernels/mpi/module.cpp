#include "kernels/mpi/module.h"

#include <fmt/core.h>
#include <mpi.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <vector>

namespace longreach::kernels::mpi {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A signal is a sign of life if it is empty, a rank's last if it is kFarewell, and else the reason of an
// abort.
enum Tag { kData, kSignal };
constexpr std::string_view kFarewell = ".";

constexpr auto kPulse = 100ms;
// mpirun kills the ranks a second after it has told them to end.
constexpr auto kLastPatience = 4 * kPulse;
constexpr int kStuckPatiences = 10;
constexpr std::size_t kPieceBytes = 1 << 30;  // MPI counts in an int.
constexpr std::string_view kRemedy = "Finished pages are kept: run the command again to go on.";

// No call of MPI blocks, so each wait can end in an error. After one, MPI is never called again, since its
// requests may point to memory that has gone.
class MpiNetwork final : public Network {
 public:
  explicit MpiNetwork(Settings settings) : settings_(std::move(settings)) {
    int support = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &support);
    if (support < MPI_THREAD_SERIALIZED)
      throw RankError("This MPI library does not support threads.\nUse Open MPI 4 or later.");
    MPI_Comm_rank(MPI_COMM_WORLD, &place_.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &place_.ranks);
    MPI_Comm machine = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &place_.local_rank);
    MPI_Comm_size(machine, &place_.local_ranks);
    MPI_Comm_free(&machine);

    Host own{};
    int length = 0;
    MPI_Get_processor_name(own.data(), &length);
    hosts_.resize(place_.ranks);
    MPI_Allgather(own.data(), sizeof own, MPI_CHAR, hosts_.data(), sizeof own, MPI_CHAR, MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    heard_.assign(place_.ranks, Clock::now());
    watchman_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  }

  // A process that ends without MPI_Finalize makes mpirun end the others.
  ~MpiNetwork() override {
    watchman_ = {};
    if (!failure_) part();
    if (!failure_) MPI_Finalize();
  }

  Place place() const override { return place_; }

  std::string name_of(int rank) const override {
    return fmt::format("Rank {}, on {},", rank, hosts_[rank].data());
  }

  void exchange(std::span<const Transfer> out, std::span<const Transfer> in, Wait wait) override {
    std::vector<MPI_Request> requests;
    std::vector<int> peers;
    const auto start = [&](std::span<const Transfer> transfers, auto call) {
      for (const auto& [peer, bytes] : transfers) {
        for (std::size_t at = 0; at < bytes.size() && !failure_; at += kPieceBytes) {
          const auto size = static_cast<int>(std::min(kPieceBytes, bytes.size() - at));
          check(call(&bytes[at], size, MPI_BYTE, peer, kData, MPI_COMM_WORLD, &requests.emplace_back()),
                peer);
          peers.push_back(peer);
        }
      }
    };
    std::unique_lock lock(mutex_);
    start(in, MPI_Irecv);
    start(out, MPI_Isend);

    const Clock::time_point begin = Clock::now();
    for (std::size_t next = 0; !failure_;) {
      if (next == requests.size()) return;
      int done = 0;
      check(MPI_Test(&requests[next], &done, MPI_STATUS_IGNORE), peers[next]);
      if (done != 0) {
        ++next;
        continue;
      }
      const Clock::duration waited = Clock::now() - begin;
      if (wait == Wait::kBounded && waited > kStuckPatiences * settings_.patience) {
        fail(fmt::format("{} is alive, but has kept the others waiting for {:g} s. Check its disk.\n{}",
                         name_of(peers[next]), kStuckPatiences * settings_.patience.count(), kRemedy));
      }
      lock.unlock();
      // Ranks that are in step never sleep, and one that is idle hardly wakes.
      waited < 20ms ? std::this_thread::yield()
                    : std::this_thread::sleep_for(std::min<Clock::duration>(waited / 256, 5ms));
      lock.lock();
    }
    throw RankError(*failure_);
  }

  void abort(const std::string& reason) override {
    const std::scoped_lock lock(mutex_);
    fail(reason);
  }

  void attach(Collective* collective) override {
    const std::scoped_lock lock(mutex_);
    attached_ = collective;
  }

 private:
  using Host = std::array<char, MPI_MAX_PROCESSOR_NAME>;

  // Rank 0 watches all the others, and they watch it.
  bool watches(int peer) const { return (peer == 0) != (place_.rank == 0); }

  void watch(const std::stop_token& stop) {
    std::condition_variable_any never;
    std::unique_lock lock(mutex_);
    while (!failure_ && !stop.stop_requested()) {
      signal({});
      listen();
      check_pulses(false);
      never.wait_for(lock, stop, kPulse, [] { return false; });
    }
  }

  // A rank that has left is missed only by one that goes on.
  void check_pulses(bool parting) {
    const std::chrono::duration<double> patience = settings_.ending() ? kLastPatience : settings_.patience;
    for (int peer = 0; peer < place_.ranks; ++peer) {
      if (watches(peer) && !(parting && parted_.contains(peer)) && Clock::now() - heard_[peer] > patience)
        fail(fmt::format("{} has died or cannot be reached.\n{}", name_of(peer), kRemedy));
    }
  }

  // MPI must not be finalised with messages unreceived. Signals keep their order, so none follows a farewell.
  void part() {
    signal(kFarewell);
    const int watched = place_.rank == 0 ? place_.ranks - 1 : 1;
    for (listen(); std::ssize(parted_) < watched && !failure_; listen()) {
      check_pulses(true);
      std::this_thread::sleep_for(1ms);
    }
  }

  // `text` must outlive MPI's use of it.
  void signal(std::string_view text) {
    for (int peer = 0; peer < place_.ranks; ++peer) {
      MPI_Request request = MPI_REQUEST_NULL;
      if (watches(peer) && MPI_Isend(text.data(), static_cast<int>(text.size()), MPI_CHAR, peer, kSignal,
                                     MPI_COMM_WORLD, &request) == MPI_SUCCESS)
        MPI_Request_free(&request);
    }
  }

  void listen() {
    // A probe that finds nothing fetches what has come meanwhile, for the next one.
    for (int misses = 0; misses < 2 && !failure_;) {
      int found = 0;
      MPI_Status status{};
      MPI_Iprobe(MPI_ANY_SOURCE, kSignal, MPI_COMM_WORLD, &found, &status);
      misses = found != 0 ? 0 : misses + 1;
      if (found == 0) continue;
      int size = 0;
      MPI_Get_count(&status, MPI_CHAR, &size);
      std::string reason(size, '\0');
      MPI_Recv(reason.data(), size, MPI_CHAR, status.MPI_SOURCE, kSignal, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      heard_[status.MPI_SOURCE] = Clock::now();
      if (reason == kFarewell) {
        parted_.insert(status.MPI_SOURCE);
      } else if (size > 0) {
        fail(reason);
      }
    }
  }

  void check(int result, int peer) {
    if (result == MPI_SUCCESS) return;
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(result, text.data(), &length);
    fail(fmt::format("{} cannot be reached: {}.\n{}", name_of(peer), text.data(), kRemedy));
  }

  // The first reason stands, and is passed on. It is short enough to be sent without a handshake.
  void fail(const std::string& reason) {
    if (failure_) return;
    failure_ = reason;
    signal(std::string_view(*failure_).substr(0, 2048));
    if (attached_ != nullptr) attached_->abort(reason);
  }

  const Settings settings_;
  Place place_;
  std::vector<Host> hosts_;

  std::mutex mutex_;  // For MPI itself, too.
  std::vector<Clock::time_point> heard_;
  std::set<int> parted_;
  std::optional<std::string> failure_;
  Collective* attached_ = nullptr;
  std::jthread watchman_;
};

std::unique_ptr<Network> join(const Network::Settings& settings) {
  return std::make_unique<MpiNetwork>(settings);
}

}  // namespace
}  // namespace longreach::kernels::mpi

extern "C" [[gnu::visibility("default")]] const longreach::kernels::mpi::Module longreach_mpi_module{
    longreach::kernels::mpi::join};
