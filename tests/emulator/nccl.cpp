// The emulated NCCL. As on real cards, a call of a sum returns at once, and its stream then spins until every
// rank's has come as far, or the rank aborts. Where real ranks would compute nonsense, these fail.

#include <algorithm>
#include <cstring>
#include <utility>

#include "tests/emulator/card.h"

namespace longreach::emulator {

struct Clique {
  struct Term {
    Range values;
    int device = 0;
    Streams::Point start;
    Memory::Time queued = 0;
  };
  struct Sum {
    std::map<int, Term> terms;  // By rank.
    bool done = false;
  };
  struct Seat {
    std::optional<int> device;  // Once the rank has joined.
    std::int64_t sums = 0;
    bool left = false;
  };

  bool complete() const {
    return std::ranges::all_of(seats, [](const Seat& seat) { return seat.device.has_value(); });
  }
  bool deserted() const { return std::ranges::any_of(seats, &Seat::left); }

  std::vector<Seat> seats;
  std::map<std::int64_t, std::shared_ptr<Sum>> lone_sums;  // Those that some rank has yet to call.
  bool spoiled = false;
};

void Card::require_no_lone_sum(const char* call) const {
  for (const auto& [id, clique] : cliques) {
    require(clique->lone_sums.empty() || clique->deserted() || clique->spoiled, cudaErrorLaunchFailure,
            "{} can deadlock beside a sum that only some ranks have launched", call);
  }
}

namespace {

template <class Body>
ncclResult_t call(const Body& body) {
  const LockedCard locked;
  Card& card = *locked.card;
  wake_sleepers();
  try {
    return body(card);
  } catch (const Failure<ncclResult_t>& failure) {
    card.nccl_description = failure.description;
    return failure.code;
  } catch (const Error& error) {
    card.nccl_description = error.description;
    return ncclUnhandledCudaError;
  }
}

// A mistake that spoils the communicator for all its ranks.
template <class... Values>
void require_of(Clique& clique, bool condition, fmt::format_string<const Values&...> format,
                const Values&... values) {
  if (!condition) clique.spoiled = true;
  require(condition, ncclInvalidUsage, format, values...);
}

void add_up(Memory& memory, const Clique::Sum& sum) {
  std::vector<float> sums(sum.terms.at(0).values.size() / sizeof(float));
  for (const auto& [rank, term] : sum.terms) {
    memory.run_on(term.device);
    memory.open(term.values, term.queued);
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += reinterpret_cast<float*>(term.values.data())[i];
  }
  for (const auto& [rank, term] : sum.terms) std::memcpy(term.values.data(), sums.data(), term.values.size());
}

// The first stream to pass does the work of all.
void enqueue_spin(Card& card, int stream, const Communicator& own, const std::shared_ptr<Clique::Sum>& sum) {
  const auto work = [&memory = card.memory, own, sum] {
    if (!own.clique->deserted() && !std::exchange(sum->done, true)) add_up(memory, *sum);
  };
  const auto gate = [&streams = card.streams, own, sum]() -> Streams::Point {
    if (sum->done || own.clique->seats[own.rank].left) return {};
    if (sum->terms.size() < own.clique->seats.size()) return {Streams::kNever};
    for (const auto& [rank, term] : sum->terms) {
      if (!streams.reached(term.start)) return term.start;
    }
    return {};
  };
  card.streams.enqueue(stream, work, gate);
}

}  // namespace
}  // namespace longreach::emulator

using namespace longreach::emulator;

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return call([&](Card& card) {
    const std::int64_t number = std::ssize(card.cliques) + 1;
    card.cliques[number] = std::make_shared<Clique>();
    std::memcpy(id->internal, &number, sizeof number);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  return call([&](Card& card) {
    std::int64_t number = 0;
    std::memcpy(&number, id.internal, sizeof number);
    require(card.cliques.contains(number), ncclInvalidArgument, "this process has made no such id");
    require(rank >= 0 && rank < ranks, ncclInvalidArgument, "there is no rank {} of {}", rank, ranks);
    require(rank != card.settings.unconnected_rank, ncclSystemError, "rank {} cannot connect", rank);
    const std::shared_ptr<Clique> joined = card.cliques[number];
    Clique& clique = *joined;
    if (clique.seats.empty()) clique.seats.resize(ranks);
    require_of(clique, std::ssize(clique.seats) == ranks && !clique.seats[rank].device,
               "the ranks disagree on their numbers");
    require_of(clique, std::ranges::count(clique.seats, card.current(), &Clique::Seat::device) == 0,
               "two ranks are on device {}", card.current());
    clique.seats[rank].device = card.current();
    // If a rank never comes this never returns, so its thread may outlive the card.
    while (!clique.complete()) sleep_on_card();
    *comm = card.communicators.add({joined, rank, card.current()});
    return ncclSuccess;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return call([&](Card& card) {
    const auto& [clique, rank, device] = card.communicators[comm];
    clique->seats[rank].left = true;
    card.communicators.remove(comm);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  return call([&](Card& card) {
    const auto& [clique, rank, device] = card.communicators[comm];
    require(!clique->deserted() || clique->lone_sums.empty(), ncclRemoteError,
            "rank {} waits for one that has left", rank);
    *state = clique->spoiled ? ncclInvalidUsage : ncclSuccess;
    return ncclSuccess;
  });
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream) {
  return call([&](Card& card) {
    const Communicator& own = card.communicators[comm];
    Clique& clique = *own.clique;
    const Range values = Range::of(to, count * sizeof(float));
    const int number = card.stream_numbers[stream];
    require(from == to && type == ncclFloat32 && operation == ncclSum, ncclInvalidArgument,
            "only sums of float32 in place are emulated");
    require(card.memory.kind_of(values) == Memory::Kind::kDevice && card.stream_devices[number] == own.device,
            ncclInvalidArgument, "the values and the stream must be device {}'s", own.device);
    const std::int64_t index = clique.seats[own.rank].sums++;
    const std::shared_ptr<Clique::Sum> sum =
        clique.lone_sums.try_emplace(index, std::make_shared<Clique::Sum>()).first->second;
    for (const auto& [rank, term] : sum->terms) {
      require_of(clique, term.values.size() == values.size(),
                 "mismatched collectives: rank {} sums {} values, and another {}", own.rank, count,
                 term.values.size() / sizeof(float));
    }
    sum->terms[own.rank] = {values, own.device, card.streams.end_of(number), card.memory.now()};
    enqueue_spin(card, number, own, sum);
    if (sum->terms.size() == clique.seats.size()) card.counts.all_reduces += clique.lone_sums.erase(index);
    return ncclSuccess;
  });
}

const char* ncclGetErrorString(ncclResult_t result) {
  const LockedCard locked;
  return keep(fmt::format("emulated NCCL error {}", static_cast<int>(result)));
}

const char* ncclGetLastError(ncclComm_t /*comm*/) {
  const LockedCard locked;
  return keep(locked.card->nccl_description);
}
