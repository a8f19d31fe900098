#include "tools/python/call.h"

#include <sys/eventfd.h>

#include <cerrno>
#include <new>
#include <system_error>
#include <utility>

#include "documents/read.h"
#include "engine/error.h"

namespace longreach::tools::python {
namespace {

// It is no std::runtime_error, which a reader of a folder would take for the fault of one file.
struct Cancelled : std::exception {};

// `type` names a class of longreach/_errors.py.
Json failure(const char* type, const std::string& message) {
  return Json::object({{"error", type}, {"message", message}});
}

Json outcome_of(const Call::Work& work) try {
  return Json::object({{"value", work()}});
} catch (const Cancelled&) {
  throw;
} catch (const std::invalid_argument& error) {
  return failure("UsageError", error.what());
} catch (const Misuse& error) {
  return failure("StateError", error.what());
} catch (const documents::ReadError& error) {
  return failure("ReadError", error.what());
} catch (const ModelError& error) {
  return failure("ModelError", error.what());
} catch (const StoreError& error) {
  return failure("StoreError", error.what());
} catch (const DeviceError& error) {
  return failure("DeviceError", error.what());
} catch (const CapacityError& error) {
  return failure("CapacityError", error.what());
} catch (const std::bad_alloc&) {
  return failure("CapacityError", "out of memory. Lower --ram, or choose a smaller model.");
} catch (const std::exception& error) {
  return failure("Error", error.what());
}

}  // namespace

Call::Call(Work work, bool must_run)
    : work_(std::move(work)), must_run_(must_run), ready_(eventfd(0, EFD_CLOEXEC)) {
  if (!ready_) throw std::system_error(errno, std::generic_category(), "cannot make an eventfd");
}

std::optional<std::string> Call::next() {
  const std::scoped_lock lock(mutex_);
  caller_ = std::this_thread::get_id();
  handled_ = events_.empty();
  left_ = !handled_ && events_.front().leaves;
  if (handled_) {
    resumed_.notify_all();
    return std::nullopt;
  }
  std::string event = std::move(events_.front().json);
  events_.pop_front();
  return event;
}

std::optional<std::string> Call::outcome() const {
  const std::scoped_lock lock(mutex_);
  return events_.empty() ? outcome_ : std::nullopt;
}

void Call::cancel(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (cancelled_ || outcome_) return;
  cancelled_ = reason;
  resumed_.notify_all();
  if (!begun_ && !must_run_) end(failure("StateError", reason));
}

void Call::make_way() {
  {
    const std::scoped_lock lock(mutex_);
    if (cancelled_ || outcome_ || caller_ != std::this_thread::get_id()) return;
    if (!left_) throw Misuse("a conversation cannot be used from its own callback. To stop its work, raise.");
  }
  cancel("this stream was ended by a later call on its conversation. Read it to its end first.");
}

void Call::run() {
  {
    const std::scoped_lock lock(mutex_);
    if (outcome_) return;
    begun_ = true;
  }
  std::optional<Json> outcome;
  try {
    outcome = outcome_of(std::exchange(work_, nullptr));
  } catch (const Cancelled&) {
    outcome = failure("StateError", *cancelled_);
  }
  const std::scoped_lock lock(mutex_);
  end(*outcome);
}

void Call::emit(const Json& event, bool leaves) {
  std::unique_lock lock(mutex_);
  events_.push_back({event.text(), leaves});
  handled_ = false;
  eventfd_write(ready_.get(), 1);
  resumed_.wait(lock, [&] { return handled_ || cancelled_; });
}

void Call::check() const {
  const std::scoped_lock lock(mutex_);
  if (cancelled_) throw Cancelled();
}

void Call::end(const Json& outcome) {
  outcome_ = outcome.text();
  eventfd_write(ready_.get(), 1);
}

}  // namespace longreach::tools::python
