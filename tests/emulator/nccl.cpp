// The emulated NCCL, for communicators that do not block. A call is in progress until every rank has made it,
// and only then is its work on their streams. Where real ranks would hang or compute nonsense, these fail.

#include <algorithm>
#include <cstring>

#include "tests/emulator/card.h"

namespace longreach::emulator {

struct Clique {
  struct Call {
    Range values;
    int stream = 0;
  };
  struct Seat {
    std::optional<int> device;  // Once the rank has joined.
    std::optional<Call> call;
  };

  bool complete() const {
    return std::ranges::all_of(seats, [](const Seat& seat) { return seat.device.has_value(); });
  }
  ncclResult_t state(int rank) const {
    return failure != ncclSuccess ? failure : !complete() || seats[rank].call ? ncclInProgress : ncclSuccess;
  }

  std::vector<Seat> seats;
  bool deserted = false;  // A rank has left.
  ncclResult_t failure = ncclSuccess;
};

namespace {

template <class Body>
ncclResult_t call(const Body& body) {
  const LockedCard locked;
  Card& card = *locked.card;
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
  if (!condition) clique.failure = ncclInvalidUsage;
  require(condition, ncclInvalidUsage, format, values...);
}

// The first rank's stream waits for the others, sums, and is waited for by them.
void enqueue_sum(Card& card, Clique& clique) {
  const std::vector<Clique::Seat> seats = clique.seats;
  const int first = seats.front().call->stream;
  for (const Clique::Seat& seat : seats)
    card.streams.enqueue_wait(first, card.streams.end_of(seat.call->stream));
  card.enqueue(first, [&memory = card.memory, seats, queued = card.memory.now()] {
    std::vector<float> sums(seats.front().call->values.size() / sizeof(float));
    for (const auto& [device, term] : seats) {
      memory.run_on(*device);
      memory.open(term->values, queued);
      for (std::size_t i = 0; i < sums.size(); ++i)
        sums[i] += reinterpret_cast<float*>(term->values.data())[i];
    }
    for (const auto& [device, term] : seats)
      std::memcpy(term->values.data(), sums.data(), term->values.size());
  });
  const Streams::Point summed = card.streams.end_of(first);
  for (Clique::Seat& seat : clique.seats) {
    card.streams.enqueue_wait(seat.call->stream, summed);
    seat.call.reset();
  }
  ++card.counts.all_reduces;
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

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return call([&](Card& card) {
    std::int64_t number = 0;
    std::memcpy(&number, id.internal, sizeof number);
    require(card.cliques.contains(number), ncclInvalidArgument, "this process has made no such id");
    require(rank >= 0 && rank < ranks, ncclInvalidArgument, "there is no rank {} of {}", rank, ranks);
    require(config != nullptr && config->blocking == 0, ncclInvalidArgument, "blocking is not emulated");
    Clique& clique = *card.cliques[number];
    if (clique.seats.empty()) clique.seats.resize(ranks);
    require_of(clique, std::ssize(clique.seats) == ranks && !clique.seats[rank].device,
               "the ranks disagree on their numbers");
    require_of(clique, std::ranges::count(clique.seats, card.current(), &Clique::Seat::device) == 0,
               "two ranks are on device {}", card.current());
    clique.seats[rank].device = card.current();
    *comm = card.communicators.add({card.cliques[number], rank, card.current()});
    return ncclInProgress;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return call([&](Card& card) {
    card.communicators[comm].clique->deserted = true;
    card.communicators.remove(comm);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  return call([&](Card& card) {
    const auto& [clique, rank, device] = card.communicators[comm];
    *state = clique->state(rank);
    require(*state != ncclInProgress || !clique->deserted, ncclRemoteError,
            "rank {} waits for one that has left", rank);
    return ncclSuccess;
  });
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream) {
  return call([&](Card& card) {
    const auto& [shared, rank, device] = card.communicators[comm];
    Clique& clique = *shared;
    const Clique::Call own{Range::of(to, count * sizeof(float)), card.stream_numbers[stream]};
    require(from == to && type == ncclFloat32 && operation == ncclSum, ncclInvalidArgument,
            "only sums of float32 in place are emulated");
    require(
        card.memory.kind_of(own.values) == Memory::Kind::kDevice && card.stream_devices[own.stream] == device,
        ncclInvalidArgument, "the values and the stream must be device {}'s", device);
    require_of(clique, clique.state(rank) == ncclSuccess, "rank {}'s last call has not succeeded", rank);
    for (const Clique::Seat& seat : clique.seats) {
      if (!seat.call) continue;
      require_of(clique, seat.call->values.size() == own.values.size(),
                 "mismatched collectives: rank {} sums {} values, and another {}", rank, count,
                 seat.call->values.size() / sizeof(float));
    }
    clique.seats[rank].call = own;
    if (std::ranges::all_of(clique.seats, [](const Clique::Seat& seat) { return seat.call.has_value(); }))
      enqueue_sum(card, clique);
    return ncclInProgress;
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
