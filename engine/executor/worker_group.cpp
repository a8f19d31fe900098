#include "engine/executor/worker_group.h"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "engine/executor/executor.h"
#include "engine/executor/kept_weights.h"
#include "engine/plan/plan.h"
#include "engine/prompt/model_impl.h"
#include "kernels/collectives/threads.h"
#include "kernels/gpus.h"
#include "memory/machine.h"
#include "storage/size_text.h"
#include "storage/transaction.h"

namespace longreach::executor {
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

WorkerGroup::WorkerGroup(models::ModelFiles& files, models::DecoderConfig config)
    : files_(files), config_(std::move(config)) {}

WorkerGroup::~WorkerGroup() {
  if (runtime_) runtime_->claims.erase(this);
  if (network() != nullptr) network()->attach(nullptr);
}

kernels::Network* WorkerGroup::network() const {
  const Cluster* cluster = job_.options.cluster;
  return cluster != nullptr ? cluster->impl().network.get() : nullptr;
}

std::vector<Report> WorkerGroup::on_each(bool together, const std::function<Report(int)>& work) {
  std::vector<Report> reports(devices().size());
  runtime_->threads->run([&](int index) {
    try {
      reports[index] = work(index);
    } catch (...) {
      reports[index].failure = std::current_exception();
      if (together) std::call_once(aborted_, [&] { abort(index, reports[index].failure); });
    }
  });
  return reports;
}

void WorkerGroup::abort(int index, const std::exception_ptr& failure) {
  const int rank = static_cast<int>(plan_.local.first) + index;
  const std::string reason = fmt::format(
      "{} failed: {}", network() != nullptr ? network()->name_of(rank) : fmt::format("Rank {}", rank),
      message_of(failure));
  for (const auto& link : links_) link->abort(reason);
  if (network() != nullptr) network()->abort(reason);
}

template <class WorkerCommand>
std::vector<Report> WorkerGroup::handle(const WorkerCommand& command, const Observer& /*observer*/) {
  if constexpr (requires { workers_.front().execute(command); }) {
    constexpr bool kTogether = std::same_as<WorkerCommand, Forward> || std::same_as<WorkerCommand, Encode>;
    return on_each(kTogether, [&](int index) {
      Report report = workers_[index].execute(command);
      if (kTogether) links_[index]->finish();
      return report;
    });
  } else {
    throw std::logic_error("this command is for a cluster, and not for a worker group");
  }
}

std::vector<Report> WorkerGroup::execute(Command command, const Observer& observer) {
  std::vector<Report> reports;
  try {
    reports = std::visit([&](auto& one) { return handle(std::move(one), observer); }, command);
  } catch (...) {
    return {{.failure = std::current_exception()}};
  }
  for (std::size_t i = 0; i < workers_.size(); ++i) reports[i].tiers = workers_[i].tier_stats();
  return reports;
}

std::vector<Report> WorkerGroup::handle(const Open& command, const Observer& observer) {
  const RopeOptions& rope = command.options.rope;
  if (!(rope.base.value_or(1) >= 1 && rope.scale > 0))
    throw std::invalid_argument("The rope's base must be 1 or more, and its scale above 0.");
  if (rope.base && models::stretches_rope(config_) && !command.options.attention.trained_length) {
    observer.warn(fmt::format(
        "--rope-base drops the scaling that lets this model reach {} tokens. Give the length that it reaches "
        "without as --trained-length.",
        config_.trained_length));
  }
  models::change_rope(config_, rope.base, rope.scale);
  runtime_ = command.options.runtime != nullptr ? command.options.runtime->impl() : Runtime().impl();
  Job job{&config_, config_.stored_type.value_or(kernels::DType::kBF16), command.options, command.tokens};
  if (command.options.cluster != nullptr) job.only_rank = command.options.cluster->rank();
  job_ = runtime_->open(std::move(job), observer);
  std::vector<Report> reports(devices().size());
  for (std::size_t i = 0; i < job_.machine.cards.size(); ++i) reports[i].worker.card = job_.machine.cards[i];
  return reports;
}

// A plan that cannot fit is refused before the download. The tensors then have the last word on their type.
std::vector<Report> WorkerGroup::handle(const Settle& command, const Observer& observer) {
  job_.machine = runtime_->machine_for(this, job_.options, command.cards);
  if (require_plan(job_).keeps) try_store(job_.options.store);
  if (!command.fetch) return std::vector<Report>(devices().size());
  tensors_.emplace(files_, download_progress(observer));
  for (const auto& [prefix, replacement] : config_.other_prefixes) tensors_->rename(prefix, replacement);
  job_.stored_type = models::settle_tensors(config_, *tensors_);
  if (config_.vision)
    models::check_tensors(models::TowerWeights(tower_shape(config_, job_.stored_type)).tensors, *tensors_);
  job_.machine = runtime_->machine_for(this, job_.options, command.cards);
  return std::vector(devices().size(), Report{.worker = {.batch = require_plan(job_).batch}});
}

std::vector<Report> WorkerGroup::handle(const Load& command, const Observer& observer) {
  job_.options.batch = command.batch;
  plan_ = make_plan(job_);
  link(command.rendezvous);
  if (plan_.disk_bytes > 0 && memory::is_ram_backed(job_.options.store)) {
    observer.warn(
        fmt::format("The store {} is itself in RAM, so what is written there takes RAM too. Give --store a "
                    "folder on a disk.",
                    job_.options.store.string()));
  }
  folder_.emplace(job_.options.store);
  allocate_weights();
  start_workers(observer);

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
      return Report{.worker = workers_[index].load(*tensors_, kept_[index].get(), report)};
    } catch (...) {
      failed = true;
      throw;
    }
  });
  // Kept weights take no more than half of the free disk, and none of what this run may spill.
  const std::int64_t limit = std::min({plan_.store.target, plan_.store.cap - plan_.store.spill,
                                       job_.machine.store_bytes + job_.machine.free_disk_bytes / 2});
  for (std::size_t i = 0; i < kept_.size() && !any_failed(reports); ++i) {
    if (kept_[i]) kept_[i]->keep(reports[i].worker.weights, *tensors_, limit, observer.warn);
  }
  storage::Hasher model;
  model.add(tensors_->sample()).add(plan_.weight_type).add_bytes(models::summary_of(config_).bytes());
  for (Report& report : reports) report.worker.model = model.digest();
  tensors_.reset();
  return reports;
}

// Weights that are not quantised are only laid out, and their copy would be as large as the checkpoint.
void WorkerGroup::allocate_weights() {
  const auto bytes_of = [](const RankPlan& rank) { return rank.weights_bytes + rank.vision_bytes; };
  std::int64_t all = 0;
  for (const RankPlan& rank : plan_.ranks) all += bytes_of(rank);
  const std::optional<std::int64_t>& least = job_.options.keep_weights_from;
  const bool keeps = least && all >= *least && !job_.on_gpu() && is_quantized(plan_.weight_type) &&
                     !job_.options.store.empty() && !memory::is_ram_backed(job_.options.store);
  std::error_code no_path;
  const std::filesystem::path path = std::filesystem::canonical(files_.name(), no_path);
  for (const RankPlan& rank : plan_.local_ranks()) {
    kernels::Device& device = *devices()[weights_.size()];
    weights_.push_back(keeps ? memory::map_huge_pages(bytes_of(rank)) : device.allocate(bytes_of(rank)));
    std::unique_ptr<KeptWeights>& kept = kept_.emplace_back();
    if (!keeps) continue;
    std::string form = fmt::format("{}, {}", weights_name(config_, plan_), device.arithmetic());
    if (plan_.ranks.size() > 1)
      form += fmt::format(", rank {} of {}", rank.shard.split.rank, plan_.ranks.size());
    kept = std::make_unique<KeptWeights>(*folder_, weights_.back().bytes(),
                                         no_path ? files_.name() : path.string(), std::move(form),
                                         thread_count(job_.options));
  }
}

std::vector<Report> WorkerGroup::handle(const Release& /*command*/, const Observer& /*observer*/) {
  workers_.clear();
  malloc_trim(0);  // A plan counts all that is resident.
  return std::vector<Report>(devices().size());
}

std::vector<Report> WorkerGroup::handle(const Resize& command, const Observer& observer) {
  Job job = job_;
  job.options = command.options;
  job.options.weights = job_.options.weights;
  job.options.batch = plan_.batch;
  job.options.split = plan_.ranks.front().shard.split.parts;
  job.tokens = command.tokens;
  job.machine =
      runtime_->machine_for(this, job.options, job_.machine.cards, plan_.ram.weights + plan_.ram.vision);
  for (const auto& kept : kept_) job.machine.free_ram_bytes -= kept ? kept->mapped_bytes() : 0;
  plan_ = require_plan(job);
  job_ = std::move(job);
  start_workers(observer);
  return std::vector<Report>(devices().size());
}

void WorkerGroup::start_workers(const Observer& observer) {
  Runtime::Impl::Claim& claim = runtime_->claims[this] = {plan_.ram.total() - job_.machine.resident_bytes};
  for (const RankPlan& rank : plan_.ranks) claim.gpus.push_back(rank.gpu.total() - rank.gpu.overhead);
  std::set<std::string> warned;
  const storage::Warn warn_once = [&](std::string_view warning) {
    if (warned.emplace(warning).second) observer.warn(warning);
  };
  for (std::int64_t lane = 0; const RankPlan& rank : plan_.local_ranks()) {
    const std::size_t index = workers_.size();
    const models::ParallelDevice parallel{*devices()[index], *links_[index], rank.shard.split.rank};
    workers_.emplace_back(config_, plan_, parallel, weights_[index], rank.holds_kv() ? lane++ : 0, *folder_,
                          warn_once);
  }
}

void WorkerGroup::link(const kernels::Rendezvous& rendezvous) {
  const int ranks = job_.ranks();
  if (ranks == 1) {
    links_.push_back(std::make_unique<kernels::Collective>());
  } else if (job_.on_gpu()) {
    links_ = kernels::link_gpus(devices(), rendezvous, static_cast<int>(plan_.local.first), ranks);
    if (network() != nullptr) network()->attach(links_.front().get());
    std::exception_ptr first;  // Those of the others only echo it.
    runtime_->threads->run([&](int index) {
      try {
        links_[index]->connect();
      } catch (...) {
        std::call_once(aborted_, [&] { abort(index, first = std::current_exception()); });
      }
    });
    if (first) std::rethrow_exception(first);
  } else if (network() != nullptr) {
    links_.push_back(link_processes(*network()));
  } else {
    links_ = kernels::link_threads(ranks);
  }
}

// The ranks of a process share one chain, so that its store has the text once.
std::vector<Report> WorkerGroup::handle(Keep command, const Observer& observer) {
  storage::PageSource source{command.fingerprint, command.tokens, kernels::kPageTokens, {},
                             command.images,      command.growth};
  for (const RankPlan& rank : plan_.local_ranks()) {
    if (rank.holds_kv())
      source.lanes.push_back({memory::page_disk_bytes(rank.layout), rank.shard.split.rank});
    if (rank.state_bytes > 0) source.states.parts.push_back({rank.shard.split.rank, rank.state_bytes});
  }
  source.states.interval = plan_.state_pages;
  const auto chain = std::make_shared<storage::Chain>(
      *folder_, plan_.chain_limits(), std::move(command.input), source, observer.warn, command.predecessor);
  if (chain->lost() > 0) warn_of_damage(observer);
  const std::int64_t pages = std::ssize(command.tokens) / kernels::kPageTokens;
  return on_each(false, [&](int index) {
    workers_[index].join(command.id, chain);
    return Report{.stored = workers_[index].found(command.id, 0, pages)};
  });
}

std::vector<Report> WorkerGroup::handle(const Grow& command, const Observer& observer) {
  std::vector<Report> reports = handle<Grow>(command, observer);
  if (any_failed(reports)) return reports;
  storage::Chain& chain = *workers_.front().chain(command.id);
  chain.grow(command.first, command.tokens, command.images, command.text_bytes, observer.warn);
  if (chain.lost() > 0) warn_of_damage(observer);
  const std::int64_t end = command.first + std::ssize(command.tokens) / kernels::kPageTokens;
  for (std::size_t i = 0; i < reports.size(); ++i)
    reports[i].stored = workers_[i].found(command.id, command.first, end);
  return reports;
}

std::vector<Report> WorkerGroup::handle(const Save& command, const Observer& observer) {
  std::vector<Report> reports = handle<Save>(command, observer);
  const auto& chain = workers_.front().chain(command.id);
  if (!chain || any_failed(reports)) return reports;
  chain->flush(observer.warn);
  if (const std::int64_t evicted = chain->take_evicted(); evicted > 0) {
    const std::string target = storage::size_text(plan_.store.target);
    observer.note(fmt::format(
        "Evicted {} of the least recently used texts, to keep the store {}.", storage::size_text(evicted),
        job_.options.disk_bytes ? "within --disk " + target
                                : "near its share of " + target + ". --disk gives it more"));
  }
  return reports;
}

std::vector<Report> WorkerGroup::handle(const SaveState& command, const Observer& observer) {
  if (!workers_.front().chain(command.id)->add_state(command.pages, observer.warn))
    return std::vector<Report>(devices().size());
  return handle<SaveState>(command, observer);
}

std::vector<Report> WorkerGroup::handle(const RecallState& command, const Observer& observer) {
  return noting_damage(handle<RecallState>(command, observer), observer);
}

std::vector<Report> WorkerGroup::handle(const Inspect& command, const Observer& observer) {
  return noting_damage(handle<Inspect>(command, observer), observer);
}

std::vector<Report> WorkerGroup::noting_damage(std::vector<Report> reports, const Observer& observer) {
  if (std::ranges::any_of(reports, [](const Report& report) { return report.damaged.has_value(); }))
    warn_of_damage(observer);
  return reports;
}

void WorkerGroup::warn_of_damage(const Observer& observer) {
  if (std::exchange(warned_of_damage_, true)) return;
  observer.warn(
      fmt::format("Some pages in the store in {} are damaged or missing, and will be computed again. "
                  "If this recurs, check that disk.",
                  folder_->path().string()));
}

}  // namespace longreach::executor
