#include "kernels/collectives/network.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <vector>

#include "kernels/collectives/sum.h"
#include "kernels/mpi/module.h"

namespace longreach::kernels {
namespace {

using Transfers = std::vector<Network::Transfer>;

// MPI_Allreduce adds in an order that depends on the count, so a row's bits would depend on its batch.
class ProcessCollective final : public Collective {
 public:
  explicit ProcessCollective(Network& network) : network_(network), place_(network.place()) {}

  // Each rank gets one part from all, sums it, and sends that back. Where it costs no more bytes, or the time
  // goes into waiting, each gets and sums the whole, in half as many steps.
  void all_reduce(std::span<float> values) override {
    constexpr std::int64_t kFewValues = 8 << 10;
    const bool whole = place_.ranks == 2 || std::ssize(values) <= kFewValues;
    const auto part = [&](int rank) { return whole ? values : part_of(values, rank, place_.ranks); };
    const std::span<float> own = part(place_.rank);
    received_.resize(own.size() * place_.ranks);

    std::vector<float*> terms(place_.ranks, own.data());
    Transfers parts, offers, sums;
    for (int peer = 0; peer < place_.ranks; ++peer) {
      if (peer == place_.rank) continue;
      terms[peer] = received_.data() + peer * own.size();
      parts.push_back({peer, std::as_writable_bytes(part(peer))});
      offers.push_back({peer, std::as_writable_bytes(std::span(terms[peer], own.size()))});
      sums.push_back({peer, std::as_writable_bytes(own)});
    }
    network_.exchange(parts, offers, Network::Wait::kBounded);
    sum_in_order(terms, std::ssize(own), {&terms[place_.rank], 1});
    if (!whole) network_.exchange(sums, parts, Network::Wait::kBounded);
  }

  void abort(const std::string& reason) override { network_.abort(reason); }

 private:
  Network& network_;
  Network::Place place_;
  std::vector<float> received_;
};

}  // namespace

void Network::send(int peer, std::string_view message) {
  std::uint64_t size = message.size();
  const std::span text(const_cast<char*>(message.data()), size);
  const Transfer out[] = {{peer, std::as_writable_bytes(std::span(&size, 1))},
                          {peer, std::as_writable_bytes(text)}};
  exchange(out, {}, Wait::kBounded);
}

std::string Network::receive(int peer, Wait wait) {
  std::uint64_t size = 0;
  const Transfer header{peer, std::as_writable_bytes(std::span(&size, 1))};
  exchange({}, {&header, 1}, wait);
  std::string message(size, '\0');
  const Transfer body{peer, std::as_writable_bytes(std::span(message))};
  exchange({}, {&body, 1}, Wait::kBounded);
  return message;
}

std::optional<int> launched_rank() {
  const auto number = [](const char* variable) {
    const char* text = std::getenv(variable);
    return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : 0;
  };
  if (number("OMPI_COMM_WORLD_SIZE") > 1) return number("OMPI_COMM_WORLD_RANK");
  // srun sets these for a job step. Without PMI its tasks are separate runs, and MPI could not join them.
  const bool joinable = std::getenv("PMIX_RANK") != nullptr || std::getenv("PMI_RANK") != nullptr;
  if (joinable && number("SLURM_STEP_NUM_TASKS") > 1) return number("SLURM_PROCID");
  return number("PMI_SIZE") > 1 ? std::optional(number("PMI_RANK")) : std::nullopt;
}

std::unique_ptr<Network> join_network(const Network::Settings& settings) {
  // It is never unloaded, and Open MPI's own plug-ins need its symbols.
  void* library = dlopen(mpi::kModuleFile, RTLD_NOW | RTLD_GLOBAL);
  const void* module = library != nullptr ? dlsym(library, mpi::kModuleSymbol) : nullptr;
  if (module != nullptr) return static_cast<const mpi::Module*>(module)->join(settings);
  throw RankError(
      fmt::format("This was started by mpirun, but the MPI module does not load ({}).\n"
                  "Install libopenmpi-dev and build again. On one machine, --tp N needs no mpirun.",
                  dlerror()));
}

std::unique_ptr<Collective> link_processes(Network& network) {
  return std::make_unique<ProcessCollective>(network);
}

}  // namespace longreach::kernels
