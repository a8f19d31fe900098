#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/plan/device_choice.h"
#include "engine/ranks/crew.h"
#include "engine/ranks/rank.h"
#include "kernels/collectives/network.h"
#include "models/hub/files.h"

namespace longreach::ranks {

// One process's share of an engine: its plan, its store and its ranks. Those are all the ranks, or else one
// of a cluster's. The files must outlive it.
class Node {
 public:
  Node(models::ModelFiles& files, models::DecoderConfig config) : files_(files), config_(std::move(config)) {}
  ~Node();

  // Returns a report for each of its ranks, or just one, of a failure that is the process's own. A rank that
  // fails while the others wait for it aborts them all.
  std::vector<Report> obey(Order order, const Observer& observer);

  const models::DecoderConfig& config() const { return config_; }
  const std::string& device_reason() const { return choice_.reason; }
  // These hold once it has loaded.
  const Plan& plan() const { return plan_; }
  const storage::Folder& folder() const { return *folder_; }
  kernels::Device& first_device() const { return *choice_.devices.front(); }
  const Rank& first_rank() const { return ranks_.front(); }

 private:
  std::vector<Report> carry_out(const Open& order, const Observer& observer);
  std::vector<Report> carry_out(const Settle& order, const Observer& observer);
  std::vector<Report> carry_out(const Load& order, const Observer& observer);
  std::vector<Report> carry_out(Keep order, const Observer& observer);
  std::vector<Report> carry_out(const Grow& order, const Observer& observer);
  std::vector<Report> carry_out(const Save& order, const Observer& observer);
  std::vector<Report> carry_out(const Inspect& order, const Observer& observer);
  template <class RankOrder>
  std::vector<Report> carry_out(const RankOrder& order, const Observer& observer);

  // Calls work(index) for each of its ranks at once. If they work `together`, an exception aborts all.
  std::vector<Report> on_each(bool together, const std::function<Report(int)>& work);
  void link(const kernels::Rendezvous& rendezvous);
  void abort(int index, const std::exception_ptr& failure);
  // Says that the store is being repaired, unless it has said so before.
  void warn_of_damage(const Observer& observer);
  kernels::Network* network() const;

  models::ModelFiles& files_;
  models::DecoderConfig config_;
  DeviceChoice choice_;
  std::optional<models::TensorFiles> tensors_;
  Plan plan_;
  std::optional<storage::Folder> folder_;
  std::vector<std::unique_ptr<kernels::Collective>> links_;
  std::once_flag aborted_;  // The first failure gives every link its reason, since later ones follow from it.
  std::deque<Rank> ranks_;
  std::optional<Crew> crew_;
  bool warned_of_damage_ = false;
};

// The message of any exception.
std::string message_of(const std::exception_ptr& failure);

}  // namespace longreach::ranks
