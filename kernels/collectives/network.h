#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "kernels/collectives/collective.h"

namespace longreach::kernels {

// The processes that one mpirun has started, each of which is a rank. They show each other that they are
// alive, so no wait for one that is not lasts long. One thread at a time may use it.
class Network {
 public:
  struct Settings {
    std::chrono::duration<double> patience{30};  // How long a rank may be silent.
    // Whether this process has been told to end, as mpirun tells the rest when one dies. Any thread calls it.
    std::function<bool()> ending = [] { return false; };
  };

  struct Place {
    int rank = 0;
    int ranks = 1;
    int local_rank = 0;  // These two count the ranks of one machine.
    int local_ranks = 1;
  };

  struct Transfer {
    int peer = 0;
    std::span<std::byte> bytes;
  };

  // For a rank that is alive: ten times the patience, which only a stuck disk should take, or without limit.
  enum class Wait { kBounded, kEndless };

  virtual ~Network() = default;

  virtual Place place() const = 0;
  // Such as "Rank 1, on host-b,".
  virtual std::string name_of(int rank) const = 0;

  // Returns when all are done. Between two ranks, transfers keep their order. Throws RankError.
  virtual void exchange(std::span<const Transfer> out, std::span<const Transfer> in, Wait wait) = 0;

  // Ends the waiting of all ranks, with a RankError that gives the reason.
  virtual void abort(const std::string& reason) = 0;
  // While one is set, it is aborted too when the network is, or loses a rank.
  virtual void attach(Collective* collective) = 0;

  void send(int peer, std::string_view message);
  std::string receive(int peer, Wait wait);
};

// This process's rank, if mpirun or srun has started it with others.
std::optional<int> launched_rank();

// Loads the MPI module, and meets the other processes. Call it once at most. Throws RankError.
std::unique_ptr<Network> join_network(const Network::Settings& settings);

// Links this process's rank, on the CPU, to the others. The network must outlive the result.
std::unique_ptr<Collective> link_processes(Network& network);

}  // namespace longreach::kernels
