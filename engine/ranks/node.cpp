#include "engine/ranks/node.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "engine/model_parts.h"
#include "engine/plan/refusal.h"
#include "engine/ranks/cluster_parts.h"
#include "kernels/collectives/threads.h"
#include "kernels/gpus.h"
#include "memory/machine.h"
#include "storage/size_text.h"
#include "storage/transaction.h"

namespace longreach::ranks {
namespace {

// A store that is too new, or cannot be written, is refused before the download.
void try_store(const std::filesystem::path& path) {
  try {
    storage::Folder folder(path);
    storage::store_exists(folder);
    folder.prepare({});
  } catch (const storage::StoreError& error) {
    throw storage::StoreError(fmt::format("{} To keep nothing, add --no-store.", error.what()),
                              error.cause());
  }
}

bool any_failed(const std::vector<Report>& reports) {
  return std::ranges::any_of(reports, [](const Report& report) { return report.failure != nullptr; });
}

}  // namespace

std::string message_of(const std::exception_ptr& failure) try {
  std::rethrow_exception(failure);
} catch (const std::bad_alloc&) {
  return "out of memory. Lower --ram, or choose a smaller model.";
} catch (const std::exception& error) {
  return error.what();
} catch (...) {
  return "it was cancelled.";
}

Node::~Node() {
  if (network() != nullptr) network()->attach(nullptr);
}

kernels::Network* Node::network() const {
  const Cluster* cluster = choice_.job.options.cluster;
  return cluster != nullptr ? cluster->parts().network.get() : nullptr;
}

std::vector<Report> Node::on_each(bool together, const std::function<Report(int)>& work) {
  std::vector<Report> reports(choice_.devices.size());
  crew_->run([&](int index) {
    try {
      reports[index] = work(index);
    } catch (...) {
      reports[index].failure = std::current_exception();
      if (together) std::call_once(aborted_, [&] { abort(index, reports[index].failure); });
    }
  });
  return reports;
}

void Node::abort(int index, const std::exception_ptr& failure) {
  const int rank = static_cast<int>(plan_.local.first) + index;
  const std::string reason = fmt::format(
      "{} failed: {}", network() != nullptr ? network()->name_of(rank) : fmt::format("Rank {}", rank),
      message_of(failure));
  for (const auto& link : links_) link->abort(reason);
  if (network() != nullptr) network()->abort(reason);
}

template <class RankOrder>
std::vector<Report> Node::carry_out(const RankOrder& order, const Observer& /*observer*/) {
  if constexpr (requires { ranks_.front().obey(order); }) {
    constexpr bool kTogether =
        std::same_as<RankOrder, Forward> || std::same_as<RankOrder, Embed> || std::same_as<RankOrder, Encode>;
    return on_each(kTogether, [&](int index) {
      Report report = ranks_[index].obey(order);
      if (kTogether) links_[index]->finish();
      return report;
    });
  } else {
    throw std::logic_error("this order is for a cluster, and not for a node");
  }
}

std::vector<Report> Node::obey(Order order, const Observer& observer) {
  std::vector<Report> reports;
  try {
    reports = std::visit([&](auto& one) { return carry_out(std::move(one), observer); }, order);
  } catch (...) {
    return {{.failure = std::current_exception()}};
  }
  for (std::size_t i = 0; i < ranks_.size(); ++i) reports[i].tiers = ranks_[i].tier_stats();
  return reports;
}

std::vector<Report> Node::carry_out(const Open& order, const Observer& observer) {
  const RopeOptions& rope = order.options.rope;
  if (!(rope.base.value_or(1) >= 1 && rope.scale > 0))
    throw std::invalid_argument("The rope's base must be 1 or more, and its scale above 0.");
  if (rope.base && models::stretches_rope(config_) && !order.options.attention.trained_length) {
    observer.warn(fmt::format(
        "--rope-base drops the scaling that lets this model reach {} tokens. Give the length that it reaches "
        "without as --trained-length.",
        config_.trained_length));
  }
  models::change_rope(config_, rope.base, rope.scale);
  Job job{&config_, config_.stored_type.value_or(kernels::DType::kBF16), order.options, order.tokens};
  if (order.options.cluster != nullptr) job.only_rank = order.options.cluster->rank();
  choice_ = choose_devices(job, observer);
  crew_.emplace(static_cast<int>(choice_.devices.size()));
  return on_each(false,
                 [&](int index) { return Report{.member = {.card = choice_.devices[index]->card()}}; });
}

// A plan that cannot fit is refused before the download. The tensors then have the last word on their type.
std::vector<Report> Node::carry_out(const Settle& order, const Observer& observer) {
  Job& job = choice_.job;
  job.machine.cards = order.cards;
  if (require_plan(job).keeps) try_store(job.options.store);
  if (!order.fetch) return std::vector<Report>(choice_.devices.size());
  tensors_.emplace(files_, download_progress(observer));
  for (const auto& [prefix, replacement] : config_.other_prefixes) tensors_->rename(prefix, replacement);
  job.stored_type = models::settle_tensors(config_, *tensors_);
  if (config_.vision)
    models::check_tensors(models::TowerWeights(tower_shape(config_, job.stored_type)).tensors, *tensors_);
  job.machine = this_machine(job.options, order.cards);
  return std::vector(choice_.devices.size(), Report{.member = {.batch = require_plan(job).batch}});
}

std::vector<Report> Node::carry_out(const Load& order, const Observer& observer) {
  Job& job = choice_.job;
  job.options.batch = order.batch;
  plan_ = make_plan(job);
  link(order.rendezvous);
  if (plan_.disk_bytes > 0 && memory::is_ram_backed(job.options.store)) {
    observer.warn(
        fmt::format("The store {} is itself in RAM, so what is written there takes RAM too. Give --store a "
                    "folder on a disk.",
                    job.options.store.string()));
  }
  folder_.emplace(job.options.store);
  std::set<std::string> warned;
  const storage::Warn warn_once = [&](std::string_view warning) {
    if (warned.emplace(warning).second) observer.warn(warning);
  };
  for (std::int64_t lane = 0; const RankPlan& rank : plan_.local_ranks()) {
    const models::ParallelDevice worker{*choice_.devices[ranks_.size()], *links_[ranks_.size()],
                                        rank.shard.split.rank};
    ranks_.emplace_back(config_, plan_, worker, rank.holds_kv() ? lane++ : 0, *folder_, warn_once);
  }

  // Only the caller's thread may report progress. The ranks read at much the same pace.
  std::atomic<bool> failed = false;
  std::vector<Report> reports = on_each(false, [&](int index) {
    const auto report = [&](const models::Loaded& loaded) {
      if (failed) throw kernels::RankError("Another rank has failed to load.");
      if (index == 0)
        observer.progress(
            {Stage::kLoad, {}, loaded.done * plan_.local.count, loaded.total * plan_.local.count});
    };
    try {
      return Report{.member = ranks_[index].load(*tensors_, report)};
    } catch (...) {
      failed = true;
      throw;
    }
  });
  storage::Hasher model;
  model.add(tensors_->sample()).add(plan_.weight_type).add_bytes(models::summary_of(config_).bytes());
  for (Report& report : reports) report.member.model = model.digest();
  tensors_.reset();
  return reports;
}

void Node::link(const kernels::Rendezvous& rendezvous) {
  const int ranks = choice_.job.ranks();
  if (ranks == 1) {
    links_.push_back(std::make_unique<kernels::Collective>());
  } else if (choice_.job.on_gpu()) {
    links_.resize(choice_.devices.size());
    const auto connect = [&](int index) {
      links_[index] =
          link_gpu(*choice_.devices[index], rendezvous, static_cast<int>(plan_.local.first) + index, ranks);
      return Report();
    };
    for (const Report& report : on_each(false, connect)) {
      if (report.failure) std::rethrow_exception(report.failure);
    }
    if (network() != nullptr) network()->attach(links_.front().get());
  } else if (network() != nullptr) {
    links_.push_back(link_processes(*network()));
  } else {
    links_ = kernels::link_threads(ranks);
  }
}

// The ranks of a process share one chain, so that its store has the text once.
std::vector<Report> Node::carry_out(Keep order, const Observer& observer) {
  storage::PageSource source{order.fingerprint, order.tokens, kernels::kPageTokens, {},
                             order.images,      order.growth};
  for (const RankPlan& rank : plan_.local_ranks()) {
    if (rank.holds_kv())
      source.lanes.push_back({memory::page_disk_bytes(rank.layout), rank.shard.split.rank});
  }
  const auto chain = std::make_shared<storage::Chain>(*folder_, plan_.chain_limits(), std::move(order.input),
                                                      source, observer.warn, order.predecessor);
  if (chain->lost() > 0) warn_of_damage(observer);
  const std::int64_t pages = std::ssize(order.tokens) / kernels::kPageTokens;
  return on_each(false, [&](int index) {
    ranks_[index].join(order.id, chain);
    return Report{.holding = {chain->id(), chain->known(), ranks_[index].found(order.id, 0, pages)}};
  });
}

std::vector<Report> Node::carry_out(const Grow& order, const Observer& observer) {
  std::vector<Report> reports = carry_out<Grow>(order, observer);
  if (any_failed(reports)) return reports;
  storage::Chain& chain = *ranks_.front().chain(order.id);
  chain.grow(order.first, order.tokens, order.images, order.text_bytes, observer.warn);
  if (chain.lost() > 0) warn_of_damage(observer);
  const std::int64_t end = order.first + std::ssize(order.tokens) / kernels::kPageTokens;
  for (std::size_t i = 0; i < reports.size(); ++i)
    reports[i].holding.found = ranks_[i].found(order.id, order.first, end);
  return reports;
}

std::vector<Report> Node::carry_out(const Save& order, const Observer& observer) {
  std::vector<Report> reports = carry_out<Save>(order, observer);
  const auto& chain = ranks_.front().chain(order.id);
  if (!chain || any_failed(reports)) return reports;
  chain->flush(observer.warn);
  if (const std::int64_t evicted = chain->take_evicted(); evicted > 0) {
    const std::string target = storage::size_text(plan_.store.target);
    observer.note(fmt::format(
        "Evicted {} of the least recently used texts, to keep the store {}.", storage::size_text(evicted),
        choice_.job.options.disk_bytes ? "within --disk " + target
                                       : "near its share of " + target + ". --disk gives it more"));
  }
  return reports;
}

std::vector<Report> Node::carry_out(const Inspect& order, const Observer& observer) {
  std::vector<Report> reports = carry_out<Inspect>(order, observer);
  if (std::ranges::any_of(reports, [](const Report& report) { return report.damaged.has_value(); }))
    warn_of_damage(observer);
  return reports;
}

void Node::warn_of_damage(const Observer& observer) {
  if (std::exchange(warned_of_damage_, true)) return;
  observer.warn(
      fmt::format("Some pages in the store in {} are damaged or missing, and will be computed again. "
                  "If this recurs, check that disk.",
                  folder_->path().string()));
}

}  // namespace longreach::ranks
