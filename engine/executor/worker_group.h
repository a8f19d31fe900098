#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/executor/runtime_impl.h"
#include "engine/executor/worker.h"
#include "engine/plan/device_choice.h"
#include "kernels/collectives/network.h"
#include "models/hub/files.h"

namespace longreach::executor {

// One process's share of an engine: its plan, its store and a worker for each of its ranks. Those are all
// the ranks, or else one of a cluster's. The files must outlive it.
class WorkerGroup {
 public:
  WorkerGroup(models::ModelFiles& files, models::DecoderConfig config);
  ~WorkerGroup();

  // Returns a report for each of its ranks, or just one, of a failure that is the process's own. A rank that
  // fails while the others wait for it aborts them all.
  std::vector<Report> execute(Command command, const Observer& observer);

  const models::DecoderConfig& config() const { return config_; }
  const std::string& device_reason() const { return runtime_->choice.reason; }
  // These hold once it has loaded.
  const Plan& plan() const { return plan_; }
  const storage::Folder& folder() const { return *folder_; }
  kernels::Device& first_device() const { return *devices().front(); }
  std::span<std::byte> first_weights() const { return {weights_.front().data(), weights_.front().size()}; }

 private:
  std::vector<Report> handle(const Open& command, const Observer& observer);
  std::vector<Report> handle(const Settle& command, const Observer& observer);
  std::vector<Report> handle(const Load& command, const Observer& observer);
  std::vector<Report> handle(const Release& command, const Observer& observer);
  std::vector<Report> handle(const Resize& command, const Observer& observer);
  std::vector<Report> handle(Keep command, const Observer& observer);
  std::vector<Report> handle(const Grow& command, const Observer& observer);
  std::vector<Report> handle(const Save& command, const Observer& observer);
  std::vector<Report> handle(const SaveState& command, const Observer& observer);
  std::vector<Report> handle(const RecallState& command, const Observer& observer);
  std::vector<Report> handle(const Inspect& command, const Observer& observer);
  template <class WorkerCommand>
  std::vector<Report> handle(const WorkerCommand& command, const Observer& observer);

  // Calls work(index) for each of its ranks at once. If they work `together`, an exception aborts all.
  std::vector<Report> on_each(bool together, const std::function<Report(int)>& work);
  const std::vector<std::unique_ptr<kernels::Device>>& devices() const { return runtime_->choice.devices; }
  void allocate_weights();
  // Claims the memory of the plan, and allocates it.
  void start_workers(const Observer& observer);
  void link(const kernels::Rendezvous& rendezvous);
  void abort(int index, const std::exception_ptr& failure);
  std::vector<Report> noting_damage(std::vector<Report> reports, const Observer& observer);
  // Says that the store is being repaired, unless it has said so before.
  void warn_of_damage(const Observer& observer);
  kernels::Network* network() const;

  models::ModelFiles& files_;
  models::DecoderConfig config_;
  std::shared_ptr<Runtime::Impl> runtime_;
  Job job_;
  std::optional<models::TensorFiles> tensors_;
  Plan plan_;
  std::optional<storage::Folder> folder_;
  std::vector<std::unique_ptr<kernels::Collective>> links_;
  std::once_flag aborted_;  // The first failure gives every link its reason, since later ones follow from it.
  std::vector<kernels::Buffer> weights_;            // Of each worker, which they outlast.
  std::vector<std::unique_ptr<KeptWeights>> kept_;  // For each of those, or null.
  std::deque<Worker> workers_;
  bool warned_of_damage_ = false;
};

// The message of any exception.
std::string message_of(const std::exception_ptr& failure);

}  // namespace longreach::executor
