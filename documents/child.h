#pragma once

#include <sys/types.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace longreach::documents {

// A file in RAM. Unlike a pipe, it needs no reader while it is written. Failures are std::system_error.
class MemoryFile {
 public:
  explicit MemoryFile(std::initializer_list<std::string_view> pieces = {});
  MemoryFile(const MemoryFile&) = delete;
  ~MemoryFile();

  int descriptor() const { return descriptor_; }
  std::string contents() const;

 private:
  int descriptor_;
};

// Another program, which is killed when this goes. Its standard input and output are files in RAM, and it has
// no other descriptor of ours. One thread may use it.
class Child {
 public:
  // In a process group of its own, Ctrl-C does not reach it, and what it has started is killed with it.
  enum class Group : std::uint8_t { kOurs, kOwn };

  // The first argument names it. Throws std::system_error, with ENOENT if `program` is not found.
  Child(const char* program, std::vector<std::string> arguments, const MemoryFile& input, Group group);
  Child(const Child&) = delete;
  ~Child();

  // Waits for its end, and returns true. It returns false as soon as the program has more RAM of its own than
  // `most_bytes`. `poll` is called many times a second and after the end, and may throw.
  bool wait(std::int64_t most_bytes, const std::function<void()>& poll);

  // These are for one that has ended. The signal is 0 if none ended it.
  bool succeeded() const { return end_.si_status == 0; }
  int signal() const { return end_.si_code == CLD_EXITED ? 0 : end_.si_status; }
  std::string output() const { return output_.contents(); }

 private:
  bool ended();

  const MemoryFile output_;
  const Group group_;
  pid_t id_ = 0;  // 0 once it may be another process's.
  siginfo_t end_{};
};

}  // namespace longreach::documents
