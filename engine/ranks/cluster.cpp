#include <fmt/core.h>

#include <map>

#include "engine/model_parts.h"
#include "engine/ranks/cluster_parts.h"
#include "engine/ranks/node.h"
#include "engine/ranks/wire.h"

namespace longreach {
namespace {

using namespace ranks;

// Raise it with any change to an order or a report.
constexpr std::string_view kGreeting = "longreach " LONGREACH_VERSION ", orders 2";

auto limits_of(const GpuOptions& gpu) {
  return std::tuple(gpu.memory_bytes, gpu.total_share, gpu.cache_share, gpu.cache_tokens);
}

// The process of any rank but the first.
class Follower {
 public:
  Follower(std::string model, GpuOptions caps, const Observer& observer)
      : name_(std::move(model)), caps_(std::move(caps)), observer_(observer) {}

  Report obey(Order order) {
    if (const auto* opening = std::get_if<Open>(&order)) {
      try {
        open(*opening);
      } catch (...) {
        return {.failure = std::current_exception()};
      }
    }
    if (auto* keep = std::get_if<Keep>(&order)) translate(*keep);
    if (auto* grow = std::get_if<Grow>(&order)) grow->images.clear();
    if (const auto* adopt = std::get_if<Adopt>(&order)) contexts_[adopt->context] = last_context_;
    Report report = std::move(node_->obey(std::move(order), observer_).front());
    last_context_ = report.holding.context;
    return report;
  }

  void close() { node_.reset(); }

 private:
  void open(const Open& order) {
    // All the ranks plan all the cards, by the same rules.
    if (caps_.limits_memory() && limits_of(caps_) != limits_of(order.options.gpu))
      throw std::invalid_argument(
          "its options for GPU memory differ from rank 0's. Give all the same, and use --tensor-split.");
    files_.emplace(name_.empty() ? order.model : name_);
    node_.emplace(*files_, read_config(*files_, download_progress(observer_)));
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
  std::optional<Node> node_;
  std::map<std::uint64_t, std::uint64_t> contexts_;  // By rank 0's name.
  std::uint64_t last_context_ = 0;
};

}  // namespace

void Cluster::Parts::tell_all(const Order& order) const {
  const std::string bytes = encode_order(order);
  for (int peer = 1; peer < network->place().ranks; ++peer) network->send(peer, bytes);
}

void Cluster::Parts::tell_all_who_listen(const Order& order) const noexcept try {
  tell_all(order);
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  // The network has told them of the loss.
}

std::optional<int> Cluster::launched_rank() { return kernels::launched_rank(); }

Cluster::Cluster(const Options& options)
    : parts_(new Parts{kernels::join_network(
          {std::chrono::duration<double>(options.timeout_seconds), options.terminated})}) {
  kernels::Network& network = *parts_->network;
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
  if (rank() == 0) parts_->tell_all_who_listen(Quit());
}

int Cluster::rank() const { return parts_->network->place().rank; }
int Cluster::ranks() const { return parts_->network->place().ranks; }
int Cluster::local_rank() const { return parts_->network->place().local_rank; }
int Cluster::local_ranks() const { return parts_->network->place().local_ranks; }

void Cluster::follow(const std::string& model, const EngineOptions& options, const Observer& observer) {
  if (rank() == 0) throw std::invalid_argument("Rank 0 follows no one.");
  EngineOptions own = options;
  own.cluster = this;
  own.image_pixels = 0;
  kernels::Network& network = *parts_->network;
  Follower follower(model, options.gpu, observer);
  for (;;) {
    Order order = decode_order(network.receive(0, kernels::Network::Wait::kEndless), own);
    if (std::holds_alternative<Quit>(order)) return;
    std::holds_alternative<Close>(order) ? follower.close()
                                         : network.send(0, encode_report(follower.obey(std::move(order))));
  }
}

}  // namespace longreach
