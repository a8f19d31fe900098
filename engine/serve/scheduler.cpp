#include "engine/serve/scheduler.h"

#include <algorithm>
#include <set>

#include "kernels/device.h"

namespace longreach::serve {
namespace {

// A prompt with no more left than this goes before decoding, so that its answer joins the batch.
constexpr std::int64_t kQuickTokens = 2 * kernels::kPageTokens;
// And it goes before bulk, until quick work is this many seconds ahead.
constexpr double kOverdraftSeconds = 2;
// One with more than this keeps its room for long, unless the store has it.
constexpr std::int64_t kLongTokens = 4096;

template <class Work>
void attempt(Job& job, const Work& work) {
  try {
    work();
  } catch (const kernels::DeviceError&) {
    throw;
  } catch (const std::exception&) {
    job.fail(std::current_exception());
  }
}

}  // namespace

Scheduler::~Scheduler() { fail_all(std::make_exception_ptr(ServiceClosed("The service has ended."))); }

void Scheduler::add(std::list<Job>& jobs) {
  may_admit_ |= !jobs.empty();
  waiting_.splice(waiting_.end(), jobs);
}

void Scheduler::fail_all(const std::exception_ptr& failure) {
  for (std::list<Job>* jobs : {&running_, &waiting_}) {
    for (Job& job : *jobs) {
      job.stop();
      job.fail(failure);
    }
    jobs->clear();
  }
}

void Scheduler::retire() {
  for (std::list<Job>* jobs : {&running_, &waiting_}) {
    may_admit_ |= 0 < jobs->remove_if([&](Job& job) {
      if (!job.finished() && !job.abandoned()) return false;
      workshop_.stats.abandoned += job.finished() ? 0 : 1;
      job.stop();
      return true;
    });
  }
  workshop_.stats.running = std::ssize(running_);
  workshop_.stats.waiting = std::ssize(waiting_);
}

// A submission of many prompts gets more than its share of the contexts only if no other wants them.
void Scheduler::admit() {
  if (waiting_.empty()) return;
  std::set<const Mailbox*> submissions;
  for (const std::list<Job>* jobs : {&running_, &waiting_}) {
    for (const Job& job : *jobs) submissions.insert(job.submission());
  }
  if (admit(std::max<std::int64_t>(room_.contexts / std::ssize(submissions), 1))) admit(room_.contexts);
}

// In order of arrival. A job lets others pass while it waits for a long prompt, or for the room of one.
// Returns false if it has stopped at one that waits only for answers to end.
bool Scheduler::admit(std::int64_t share) {
  bool long_one_waits = false;
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    const auto job = next++;
    Room taken;
    Room taken_for_long;
    std::int64_t own_contexts = 0;
    for (const Job& other : running_) {
      taken = taken + other.room();
      taken_for_long =
          taken_for_long +
          (other.backlog() > kLongTokens ? other.room() : Room{.text_pages = other.room().text_pages});
      own_contexts += other.submission() == job->submission() ? other.room().contexts : 0;
    }
    const bool is_long = job->backlog() > kLongTokens;
    if (own_contexts >= share || (is_long && long_one_waits)) continue;
    if (std::ranges::any_of(running_, [&](const Job& other) { return other.will_read_for(*job); })) continue;
    const bool crowds = is_long && taken_for_long.contexts >= std::max<std::int64_t>(room_.contexts / 2, 1);
    if (crowds || !room_.holds(taken_for_long + job->room())) {
      long_one_waits |= is_long;
      continue;
    }
    if (!room_.holds(taken + job->room())) return false;
    start(job);
  }
  return true;
}

void Scheduler::start(std::list<Job>::iterator job) {
  for (Job& other : running_) attempt(other, [&] { other.share_with(*job); });
  running_.splice(running_.end(), waiting_, job);
  attempt(*job, [&] { job->open(); });
  if (!job->abandoned()) return;
  job->stop();
  running_.erase(job);
}

// The nearest to its answer. Bulk alternates that with the oldest, which could otherwise wait for ever.
Job* Scheduler::next_to_advance(bool bulk) {
  Job* next = nullptr;
  for (Job& job : running_) {
    if (job.decoding() || job.abandoned() || (job.backlog() > kQuickTokens) != bulk) continue;
    if (next == nullptr || (job.backlog() < next->backlog() && !(bulk && oldest_next_))) next = &job;
  }
  return next;
}

void Scheduler::decode() {
  std::vector<Context::Move> moves;
  for (Job& job : running_) job.add_moves(moves);
  ++workshop_.stats.decode_steps;
  bool together = true;
  try {
    Context::extend_together(moves, workshop_.observer);
  } catch (const kernels::DeviceError&) {
    throw;
  } catch (const std::exception&) {
    together = false;
  }
  for (Job& job : running_) {
    if (!job.decoding()) continue;
    attempt(job, [&] {
      job.settle();
      if (together) return;
      // Alone, the failure shows whose it is.
      moves.clear();
      job.add_moves(moves);
      Context::extend_together(moves, workshop_.observer);
      job.settle();
    });
  }
}

bool Scheduler::step() {
  retire();
  if (std::exchange(may_admit_, false)) admit();
  Job* quick = next_to_advance(false);
  Job* bulk = next_to_advance(true);
  const bool decodes = std::ranges::any_of(running_, &Job::decoding);
  const bool bulk_due = bulk != nullptr && (quick != nullptr ? quick_credit_ <= -kOverdraftSeconds
                                                             : !decodes || quick_credit_ <= 0);

  const auto began = std::chrono::steady_clock::now();
  if (Job* job = bulk_due ? bulk : quick) {
    attempt(*job, [&] { job->advance(); });
    may_admit_ = true;
  } else if (decodes) {
    decode();
  }
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  // Time that one kind has had to itself is not owed to the other.
  quick_credit_ = bulk == nullptr ? 0
                  : bulk_due      ? std::min(quick_credit_, 0.0) + seconds
                                  : quick_credit_ - seconds;
  oldest_next_ ^= bulk_due;
  retire();
  return quick != nullptr || bulk != nullptr || decodes || may_admit_;
}

}  // namespace longreach::serve
