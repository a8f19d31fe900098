#include "engine/executor/executor.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/executor/commands.h"
#include "kernels/gpus.h"
#include "models/error.h"

namespace longreach::executor {
namespace {

using Wait = kernels::Network::Wait;

// Damage can be mended, and a RankError only echoes the failure of another.
enum class Gravity { kNone, kDamage, kEcho, kError, kDevice };

Gravity gravity_of(const Report& report) try {
  if (!report.failure) return Gravity::kNone;
  std::rethrow_exception(report.failure);
} catch (const storage::DamageError&) {
  return Gravity::kDamage;
} catch (const kernels::RankError&) {
  return Gravity::kEcho;
} catch (const kernels::DeviceError&) {
  return Gravity::kDevice;
} catch (...) {
  return Gravity::kError;
}

}  // namespace

Executor::Followers::Followers(Cluster* cluster) : cluster_(cluster) {
  if (cluster == nullptr) return;
  if (cluster->rank() != 0)
    throw std::invalid_argument("Only rank 0 makes an engine. The others call Cluster::follow.");
  if (std::exchange(cluster->impl().busy, true))
    throw std::invalid_argument("A cluster serves one engine at a time.");
}

Executor::Followers::~Followers() {
  if (cluster_ == nullptr) return;
  cluster_->impl().busy = false;
  cluster_->impl().tell_all_who_listen(Close());
}

void Executor::Followers::send(const Command& command) const {
  if (cluster_ != nullptr) cluster_->impl().tell_all(command);
}

void Executor::Followers::collect(Wait wait, std::vector<Report>& reports) const {
  if (cluster_ == nullptr) return;
  kernels::Network& network = *cluster_->impl().network;
  for (int peer = 1; peer < cluster_->ranks(); ++peer)
    reports.push_back(decode_report(network.receive(peer, wait), network.name_of(peer)));
}

Executor::Executor(models::ModelFiles& files, const models::DecoderConfig& config,
                   const EngineOptions& options, std::int64_t tokens, const Observer& observer)
    : workers_(files, config), followers_(options.cluster) {
  Settle settle;
  const std::vector<Report> opened = execute(Open{files.name(), options, tokens}, observer);
  for (const Report& report : opened) {
    if (report.worker.card) settle.cards.push_back(*report.worker.card);
  }
  if (!settle.cards.empty() && settle.cards.size() < opened.size()) {
    throw std::invalid_argument(
        fmt::format("Only {} of the {} ranks have a GPU. Leave the others out, or use --device cpu.",
                    settle.cards.size(), opened.size()));
  }

  execute(settle, observer);  // So that no rank downloads what another will refuse.
  settle.fetch = true;
  Load load{.batch = options.batch};
  for (const Report& report : execute(settle, observer))
    load.batch = std::min(load.batch, report.worker.batch);
  if (settle.cards.size() > 1) load.rendezvous = kernels::make_rendezvous();
  for (Report& report : execute(load, observer)) {
    infos_.push_back(std::move(report.worker));
    if (infos_.back().model == infos_.front().model) continue;
    throw models::ModelError(fmt::format(
        "Rank {} has another checkpoint than rank 0.\nGive every rank the same model, at the same revision.",
        infos_.size() - 1));
  }
}

std::vector<Report> Executor::execute(Command command, const Observer& observer) {
  std::vector<Report> reports;
  try {
    followers_.send(command);
    // A download takes as long as it takes.
    const bool sets_up = std::holds_alternative<Settle>(command) || std::holds_alternative<Load>(command);
    reports = workers_.execute(std::move(command), observer);
    followers_.collect(sets_up ? Wait::kEndless : Wait::kBounded, reports);
  } catch (const kernels::RankError&) {
    reports.push_back({.failure = std::current_exception()});
  }

  tier_stats_ = {};
  for (const Report& report : reports) tier_stats_ += report.tiers;
  const Report& gravest = *std::ranges::max_element(reports, {}, gravity_of);
  if (gravest.failure) std::rethrow_exception(gravest.failure);
  return reports;
}

}  // namespace longreach::executor
