#pragma once

#include <span>
#include <vector>

#include "engine/cluster.h"
#include "engine/executor/worker_group.h"

struct longreach::Cluster::Impl {
  // Both are for rank 0. The second does not mind a rank that is lost.
  void tell_all(const executor::Command& command) const;
  void tell_all_who_listen(const executor::Command& command) const noexcept;

  std::unique_ptr<kernels::Network> network;
  bool busy = false;  // Whether an engine has it.
};

namespace longreach::executor {

// Sends each command to all the workers of an engine, in this process and in others. The files must outlive
// it.
class Executor {
 public:
  // Throws as Engine does.
  Executor(models::ModelFiles& files, const models::DecoderConfig& config, const EngineOptions& options,
           std::int64_t tokens, const Observer& observer);

  // Returns when every rank has executed it, with their reports in order. If any has failed, it throws the
  // gravest failure. After a kernels::RankError, nothing more can be computed.
  std::vector<Report> execute(Command command, const Observer& observer = {});

  const WorkerGroup& workers() const { return workers_; }
  std::span<const WorkerInfo> infos() const { return infos_; }
  // Summed over the ranks, as of the last command.
  const memory::TierStats& tier_stats() const { return tier_stats_; }

 private:
  // Has the cluster's other processes for as long as it lives.
  class Followers {
   public:
    explicit Followers(Cluster* cluster);
    ~Followers();

    void send(const Command& command) const;
    void collect(kernels::Network::Wait wait, std::vector<Report>& reports) const;

   private:
    Cluster* cluster_;
  };

  WorkerGroup workers_;
  Followers followers_;  // They are told to close first, since NCCL may wait for them to.
  std::vector<WorkerInfo> infos_;
  memory::TierStats tier_stats_;
};

}  // namespace longreach::executor
