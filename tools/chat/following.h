#pragma once

#include <functional>
#include <list>
#include <string>

#include "tools/chat/follower.h"
#include "tools/stopwatch.h"

namespace longreach::tools {

// The files that a conversation follows, and when their text is added to it. A file that fails, or whose text
// does not fit, is followed no more, and `warn` says so. The conversation must outlive it.
class Following {
 public:
  using Warn = std::function<void(std::string_view)>;

  Following(Conversation& conversation, std::optional<std::string> encoding, Warn warn);

  // Adds what the file has now, and returns the line at which that starts. Throws std::runtime_error, and
  // then does not follow it.
  std::int64_t start(const std::string& name, const Observer& observer);
  // All of them, if `name` is empty. Returns how many that were.
  std::int64_t stop(const std::string& name);

  // Reads from the files. It does not touch the conversation, and so may be called while that is at work.
  void gather();
  // Whether text is waiting, and it is time to store the conversation again.
  bool is_due() const;
  // Adds the whole lines that are waiting. With `all`, it adds all that the files have now.
  void feed(bool all, const Observer& observer);

  struct Entry {
    Follower follower;
    std::optional<Follower::Stretch> taken;  // Until the conversation has it.
    std::string failure;
    bool warned_of_bytes = false;
  };
  const std::list<Entry>& entries() const { return entries_; }

 private:
  void feed(Entry& entry, bool all, const Observer& observer);

  Conversation& conversation_;
  std::optional<std::string> encoding_;
  Warn warn_;
  std::list<Entry> entries_;
  Stopwatch since_feed_;
  Stopwatch since_gather_;
  std::int64_t left_bytes_ = 0;  // What the last feed left waiting.
};

}  // namespace longreach::tools
