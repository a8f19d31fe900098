#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "documents/text/encoding.h"
#include "engine/conversation.h"
#include "tools/documents/open_file.h"

namespace longreach::tools {

// Gathers what a file or a pipe has to say as it grows, and never waits for it. It goes on through rotation,
// whether the file is renamed and made anew, or copied and cut.
class Follower {
 public:
  // Text that has yet to be added to a conversation.
  struct Stretch {
    Document document;  // It ends with no white space, which waits for the next.
    bool goes_on = false;
  };

  // The most that it gathers before any is taken. A pipe's writer then waits.
  static constexpr std::int64_t kMostWaitingBytes = 4 << 20;

  // It starts after `end` if the file still has that line, and otherwise at the top. Throws
  // std::runtime_error for what cannot be read, or is no plain text.
  Follower(std::string name, std::optional<std::string> encoding, const std::optional<FollowedEnd>& end = {});

  const std::string& name() const { return name_; }
  const std::string& path() const { return path_; }
  // The line that it has come to.
  std::int64_t line() const { return files_.back().line; }
  bool is_pipe() const { return pipe_; }
  std::int64_t waiting_bytes() const;
  // Invalid bytes so far.
  std::int64_t replaced() const { return replaced_ + decoder_.replaced(); }

  // Reads what has come, and returns false if it had no room for all. Throws std::runtime_error.
  bool gather();
  // The oldest of that, if it holds any text. An unfinished last line is taken only if `all`.
  std::optional<Stretch> take(bool all);

 private:
  // What is waiting of one of the files that have had the name.
  struct Waiting {
    std::string text;
    std::int64_t line = 1;  // Of its start.
    bool goes_on = false;
  };

  // Returns false at the end of what there is.
  bool read_some();
  void start_over();
  bool was_cut() const;
  bool was_replaced() const;
  bool skip_to(const FollowedEnd& end);

  std::string name_;
  std::string path_;
  std::optional<std::string> encoding_;
  Descriptor file_;
  bool pipe_;
  std::int64_t offset_ = 0;
  std::string last_bytes_;  // Those before the offset, which show whether the file is still the same.
  documents::StreamDecoder decoder_;
  std::int64_t replaced_ = 0;
  std::deque<Waiting> files_{1};
};

}  // namespace longreach::tools
