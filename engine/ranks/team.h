#pragma once

#include <span>
#include <vector>

#include "engine/ranks/node.h"

namespace longreach::ranks {

// All the ranks of an engine, as rank 0's process sees them. The files must outlive it.
class Team {
 public:
  // Throws as Engine does.
  Team(models::ModelFiles& files, const models::DecoderConfig& config, const EngineOptions& options,
       std::int64_t tokens, const Observer& observer);

  // Returns when every rank has obeyed, with their reports in order. If any has failed, it throws the gravest
  // failure. After a kernels::RankError, nothing more can be computed.
  std::vector<Report> order(Order order, const Observer& observer = {});

  const Node& node() const { return node_; }
  std::span<const Member> members() const { return members_; }
  // Summed over the ranks, as of the last order.
  const memory::TierStats& tier_stats() const { return tier_stats_; }

 private:
  // Has the cluster's other processes for as long as it lives.
  class Followers {
   public:
    explicit Followers(Cluster* cluster);
    ~Followers();

    void send(const Order& order) const;
    void collect(kernels::Network::Wait wait, std::vector<Report>& reports) const;

   private:
    Cluster* cluster_;
  };

  Node node_;
  Followers followers_;  // They are told to close first, since NCCL may wait for them to.
  std::vector<Member> members_;
  memory::TierStats tier_stats_;
};

}  // namespace longreach::ranks
