#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "engine/observer.h"
#include "engine/options.h"

namespace longreach {

// The processes that Open MPI's mpirun has started, as the ranks of a model. Rank 0 uses the library as if it
// were alone, with EngineOptions::cluster set. Each of the others calls follow().
class Cluster {
 public:
  struct Options {
    // How long a rank may be silent before it counts as dead. One that is alive may keep the others waiting
    // for ten times as long.
    double timeout_seconds = 30;
    // Whether this process has got SIGTERM, as mpirun sends when another has died. Any thread calls it.
    std::function<bool()> terminated = [] { return false; };
  };

  // This process's rank, if mpirun has started it with others.
  static std::optional<int> launched_rank();

  // Meets the others. A process may make only one. Throws std::runtime_error.
  explicit Cluster(const Options& options);
  // On rank 0, this makes follow() return on the others.
  ~Cluster();

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }
  // The same, among the processes on this machine.
  int local_rank() const { return local_rank_; }
  int local_ranks() const { return local_ranks_; }

  // Takes part in each engine that rank 0 makes. `model` must be the same checkpoint as that one's, and is
  // that one's name if empty. Of `options`, only what describes this machine counts: its device, threads,
  // RAM, disk and store. Failures go to rank 0. Throws std::runtime_error if a rank is lost.
  void follow(const std::string& model, const EngineOptions& options, const Observer& observer = {});

  struct Impl;
  Impl& impl() const { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
  int rank_, ranks_, local_rank_, local_ranks_;
};

}  // namespace longreach
