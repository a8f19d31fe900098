#include "engine/scheduler/scheduler.h"

#include <algorithm>
#include <set>

#include "kernels/device.h"

namespace longreach {
namespace {

// A prompt with no more left than this goes before decoding, so that its answer joins the batch.
constexpr std::int64_t kQuickTokens = 2 * kernels::kPageTokens;
// And it goes before bulk, until quick work is this many seconds ahead.
constexpr double kOverdraftSeconds = 2;
// One with more than this keeps its room for long, unless the store has it.
constexpr std::int64_t kLongTokens = 4096;

// While all requests wait for their scans, new ones wait no longer than this.
constexpr std::chrono::milliseconds kScanPatience{2};

}  // namespace

Scheduler::~Scheduler() { fail_all(std::make_exception_ptr(ServiceClosed("The service has ended."))); }

template <class Work>
bool Scheduler::attempt(RequestState* request, const Work& work) {
  try {
    work();
    return true;
  } catch (const kernels::DeviceError&) {
    throw;
  } catch (const std::exception&) {
    if (request != nullptr) request->fail(std::current_exception());
    return false;
  }
}

void Scheduler::add(std::list<RequestState>& requests) {
  may_admit_ |= !requests.empty();
  waiting_.splice(waiting_.end(), requests);
}

void Scheduler::fail_all(const std::exception_ptr& failure) {
  for (std::list<RequestState>* requests : {&running_, &waiting_}) {
    for (RequestState& request : *requests) {
      request.stop();
      request.fail(failure);
    }
    requests->clear();
  }
}

void Scheduler::retire() {
  for (std::list<RequestState>* requests : {&running_, &waiting_}) {
    may_admit_ |= 0 < requests->remove_if([&](RequestState& request) {
      if (request.busy() || (!request.finished() && !request.abandoned())) return false;
      with_.stats.abandoned += request.finished() ? 0 : 1;
      request.stop();
      return true;
    });
  }
  with_.stats.running = std::ssize(running_);
  with_.stats.waiting = std::ssize(waiting_);
}

// A submission of many prompts gets more than its share of the contexts only if no other wants them.
void Scheduler::admit() {
  if (waiting_.empty()) return;
  if (!with_.serves) {
    // The engine's plan has room for any one, whatever is set aside for a batch.
    Reservation taken = waiting_.front().reservation();
    for (const RequestState& other : running_) taken = taken + other.reservation();
    if (running_.empty() || capacity_.holds(taken)) start(waiting_.begin());
    return;
  }
  std::set<const OutputQueue*> submissions;
  for (const std::list<RequestState>* requests : {&running_, &waiting_}) {
    for (const RequestState& request : *requests) submissions.insert(request.submission());
  }
  if (admit(std::max<std::int64_t>(capacity_.contexts / std::ssize(submissions), 1)))
    admit(capacity_.contexts);
}

// In order of arrival. A request lets others pass while it waits for a long prompt, or for the room of one.
// Returns false if it has stopped at one that waits only for answers to end.
bool Scheduler::admit(std::int64_t share) {
  bool long_one_waits = false;
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto request = next++;
    Reservation taken;
    Reservation taken_for_long;
    std::int64_t own_contexts = 0;
    for (const RequestState& other : running_) {
      taken = taken + other.reservation();
      taken_for_long = taken_for_long + (other.backlog() > kLongTokens
                                             ? other.reservation()
                                             : Reservation{.text_pages = other.reservation().text_pages});
      own_contexts += other.submission() == request->submission() ? other.reservation().contexts : 0;
    }
    const bool is_long = request->backlog() > kLongTokens;
    if (own_contexts >= share || (is_long && long_one_waits)) continue;
    if (std::ranges::any_of(running_,
                            [&](const RequestState& other) { return other.will_read_for(*request); }))
      continue;
    const bool crowds =
        is_long && taken_for_long.contexts >= std::max<std::int64_t>(capacity_.contexts / 2, 1);
    if (crowds || !capacity_.holds(taken_for_long + request->reservation())) {
      long_one_waits |= is_long;
      continue;
    }
    if (!capacity_.holds(taken + request->reservation())) return false;
    start(request);
  }
  return true;
}

void Scheduler::start(std::list<RequestState>::iterator request) {
  for (RequestState& other : running_) attempt(&other, [&] { other.share_with(*request); });
  running_.splice(running_.end(), waiting_, request);
  attempt(&*request, [&] { request->open(); });
  if (!request->abandoned()) return;
  request->stop();
  running_.erase(request);
}

bool Scheduler::is_bulk(const RequestState& request) const {
  return with_.serves && request.backlog() > kQuickTokens;
}

// In a service, the nearest to its answer. Bulk alternates that with the oldest, which could otherwise wait
// for ever.
RequestState* Scheduler::next_to_advance(bool bulk) {
  const bool oldest = !with_.serves || (bulk && oldest_next_);
  RequestState* next = nullptr;
  for (RequestState& request : running_) {
    if (request.busy() || request.decoding() || request.abandoned() || is_bulk(request) != bulk) continue;
    if (next == nullptr || (!oldest && request.backlog() < next->backlog())) next = &request;
  }
  return next;
}

// The one decode loop. A chunk is never cut to fit, since a request must get what it would get alone.
void Scheduler::forward(RequestState* first) {
  std::vector<RequestState*> members;
  std::vector<Context::Chunk> chunks;
  std::int64_t rows = 0;
  std::int64_t answers = 0;
  for (const RequestState& request : running_) answers += request.abandoned() ? 0 : request.answers();
  std::int64_t undrafted_rows = answers;
  const auto add = [&](RequestState& request) {
    std::vector<Context::Chunk> own;
    attempt(&request, [&] { own = request.chunks(answers, undrafted_rows); });  // A draft model may fail.
    std::int64_t more = 0;
    for (const Context::Chunk& chunk : own) more += std::ssize(chunk.tokens);
    if (more == 0 || rows + more > kTokensPerPage) return;
    rows += more;
    members.push_back(&request);
    std::ranges::move(own, std::back_inserter(chunks));
  };
  if (first != nullptr) add(*first);
  undrafted_rows += rows;
  for (const bool decodes : {true, false}) {
    for (RequestState& request : running_) {
      if (&request == first || request.decoding() != decodes || request.abandoned()) continue;
      if (decodes || (!request.busy() && !is_bulk(request))) add(request);
    }
  }
  with_.stats.decode_steps += std::ranges::any_of(members, &RequestState::decoding) ? 1 : 0;

  const bool together = attempt(nullptr, [&] { Context::forward(chunks, with_.observer); });
  for (RequestState* request : members) {
    attempt(request, [&] {
      request->settle();
      if (together || (request->busy() && !request->decoding())) return;
      Context::forward(request->chunks(), with_.observer);  // Alone, a failure shows whose it is.
      request->settle();
    });
  }
}

bool Scheduler::step() {
  retire();
  if (std::exchange(may_admit_, false)) admit();
  for (RequestState& request : running_) {
    if (!request.busy() && !request.abandoned()) attempt(&request, [&] { request.settle(); });
  }
  RequestState* quick = next_to_advance(false);
  RequestState* bulk = next_to_advance(true);
  const bool decodes = std::ranges::any_of(running_, [](const RequestState& request) {
    return request.decoding() && !request.finished() && !request.abandoned();
  });
  const bool bulk_due = bulk != nullptr && (quick != nullptr ? quick_credit_ <= -kOverdraftSeconds
                                                             : !decodes || quick_credit_ <= 0);

  const auto began = std::chrono::steady_clock::now();
  RequestState* next = bulk_due ? bulk : quick;
  // A stream waits for one step of another request at most.
  if (std::exchange(decode_owed_, false) && decodes && next != nullptr && next->chunks().empty())
    next = nullptr;
  may_admit_ |= next != nullptr;
  if (next != nullptr && next->chunks().empty()) {
    decode_owed_ = with_.serves;
    attempt(next, [&] {
      next->advance();
      next->settle();
    });
  } else if (next != nullptr || decodes) {
    forward(next);
  } else if (!running_.empty()) {
    running_.front().busy(kScanPatience);
  }
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  // Time that one kind has had to itself is not owed to the other.
  const bool was_bulk = bulk_due && next != nullptr;
  quick_credit_ = bulk == nullptr ? 0
                  : was_bulk      ? std::min(quick_credit_, 0.0) + seconds
                                  : quick_credit_ - seconds;
  oldest_next_ ^= was_bulk;
  retire();
  return !running_.empty() || decodes || may_admit_;
}

}  // namespace longreach
