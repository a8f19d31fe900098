#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>

#include "tools/descriptor.h"
#include "tools/json.h"

namespace longreach::tools::python {

// The caller did something that the object's state does not allow.
struct Misuse : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// One piece of work, between the thread that does it and the one that wants it. The work pauses at each of
// its events until the caller has handled that, as a generator does. Events and the outcome are JSON.
class Call {
 public:
  // It returns the value of the outcome.
  using Work = std::function<Json()>;

  // A call that `must_run` is begun even if it is cancelled first.
  explicit Call(Work work, bool must_run = false);

  // For the caller. None of these blocks.

  // An eventfd that is written to whenever there is a new event, or the outcome.
  int descriptor() const { return ready_.get(); }
  // Says that the last event has been handled, and takes the next, if there is one.
  std::optional<std::string> next();
  // Once it has ended and all its events are taken: {"value"}, or {"error", "message"}.
  std::optional<std::string> outcome() const;
  // The work ends at its next check(), and pauses no more. `reason` becomes its error.
  void cancel(const std::string& reason);
  // Before this thread waits for a later call, which would otherwise be for ever. It cancels a stream that
  // the thread has left open, and throws Misuse if the thread is within one of this call's callbacks.
  void make_way();

  // For the thread that works.

  void run();
  // With `leaves`, the caller's own code goes on after the event, and may never come back.
  void emit(const Json& event, bool leaves = false);
  // Throws if it is cancelled.
  void check() const;

 private:
  struct Event {
    std::string json;
    bool leaves = false;
  };

  void end(const Json& outcome);

  Work work_;
  const bool must_run_;
  const Descriptor ready_;
  mutable std::mutex mutex_;
  std::condition_variable resumed_;
  std::deque<Event> events_;
  std::optional<std::string> cancelled_;
  std::optional<std::string> outcome_;
  std::thread::id caller_ = std::this_thread::get_id();  // The last to take an event.
  bool begun_ = false;
  bool handled_ = true;
  bool left_ = false;
};

}  // namespace longreach::tools::python
