#include <fmt/core.h>

#include <map>

#include "engine/executor/commands.h"
#include "engine/executor/executor.h"
#include "engine/executor/worker_group.h"
#include "engine/prompt/model_impl.h"

namespace longreach {
namespace {

using namespace executor;

// Raise it with any change to a command or a report.
constexpr std::string_view kGreeting = "longreach " LONGREACH_VERSION ", commands 3";

auto limits_of(const GpuOptions& gpu) {
  return std::tuple(gpu.memory_bytes, gpu.total_share, gpu.cache_share, gpu.cache_tokens);
}

// The process of any rank but the first.
class Follower {
 public:
  Follower(std::string model, GpuOptions caps, const Observer& observer)
      : name_(std::move(model)), caps_(std::move(caps)), observer_(observer) {}

  Report execute(Command command) {
    if (const auto* opening = std::get_if<Open>(&command)) {
      try {
        open(*opening);
      } catch (...) {
        return {.failure = std::current_exception()};
      }
    }
    if (auto* keep = std::get_if<Keep>(&command)) translate(*keep);
    if (auto* grow = std::get_if<Grow>(&command)) grow->images.clear();
    if (const auto* adopt = std::get_if<Adopt>(&command)) contexts_[adopt->context] = last_context_;
    Report report = std::move(workers_->execute(std::move(command), observer_).front());
    last_context_ = report.stored.context;
    return report;
  }

  void close() { workers_.reset(); }

 private:
  void open(const Open& command) {
    // All the ranks plan all the cards, by the same rules.
    if (caps_.limits_memory() && limits_of(caps_) != limits_of(command.options.gpu))
      throw std::invalid_argument(
          "its options for GPU memory differ from rank 0's. Give all the same, and use --tensor-split.");
    files_.emplace(name_.empty() ? command.model : name_);
    workers_.emplace(*files_, read_config(*files_, download_progress(observer_)));
  }

  // This store has its own name for each context, and leaves images to rank 0's.
  void translate(Keep& keep) {
    const auto known =
        keep.predecessor ? contexts_.extract(*keep.predecessor) : decltype(contexts_)::node_type();
    keep.predecessor = known ? std::optional(known.mapped()) : std::nullopt;
    keep.images.clear();
  }

  std::string name_;
  GpuOptions caps_;
  const Observer& observer_;
  std::optional<models::ModelFiles> files_;
  std::optional<WorkerGroup> workers_;
  std::map<std::uint64_t, std::uint64_t> contexts_;  // By rank 0's name.
  std::uint64_t last_context_ = 0;
};

}  // namespace

void Cluster::Impl::tell_all(const Command& command) const {
  const std::string bytes = encode_command(command);
  for (int peer = 1; peer < network->place().ranks; ++peer) network->send(peer, bytes);
}

void Cluster::Impl::tell_all_who_listen(const Command& command) const noexcept try {
  tell_all(command);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  // The network has told them of the loss.
}

std::optional<int> Cluster::launched_rank() { return kernels::launched_rank(); }

Cluster::Cluster(const Options& options)
    : impl_(new Impl{kernels::join_network(
          {std::chrono::duration<double>(options.timeout_seconds), options.terminated})}),
      rank_(impl_->network->place().rank),
      ranks_(impl_->network->place().ranks),
      local_rank_(impl_->network->place().local_rank),
      local_ranks_(impl_->network->place().local_ranks) {
  kernels::Network& network = *impl_->network;
  if (rank() != 0) {
    network.send(0, kGreeting);
    return;
  }
  for (int peer = 1; peer < ranks(); ++peer) {
    if (network.receive(peer, kernels::Network::Wait::kBounded) == kGreeting) continue;
    const std::string reason = fmt::format(
        "{} runs another version of longreach.\nInstall the same on every machine.", network.name_of(peer));
    network.abort(reason);
    throw kernels::RankError(reason);
  }
}

Cluster::~Cluster() {
  if (rank() == 0) impl_->tell_all_who_listen(Quit());
}

void Cluster::follow(const std::string& model, const EngineOptions& options, const Observer& observer) {
  if (rank() == 0) throw std::invalid_argument("Rank 0 follows no one.");
  EngineOptions own = options;
  own.cluster = this;
  own.image_pixels = 0;
  kernels::Network& network = *impl_->network;
  Follower follower(model, options.gpu, observer);
  for (;;) {
    Command command = decode_command(network.receive(0, kernels::Network::Wait::kEndless), own);
    if (std::holds_alternative<Quit>(command)) return;
    std::holds_alternative<Close>(command)
        ? follower.close()
        : network.send(0, encode_report(follower.execute(std::move(command))));
  }
}

}  // namespace longreach
