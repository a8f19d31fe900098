#include "documents/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <fstream>
#include <system_error>
#include <thread>

namespace longreach::documents {
namespace {

// In this time a program touches some tens of megabytes at most.
constexpr std::chrono::milliseconds kChildWait(5);

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (std::size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

// What is resident, but for the pages of its libraries and other files.
std::int64_t own_bytes_of(pid_t id) {
  std::int64_t all = 0;
  std::int64_t resident = 0;
  std::int64_t shared = 0;
  std::ifstream(fmt::format("/proc/{}/statm", id)) >> all >> resident >> shared;
  return (resident - shared) * getpagesize();
}

}  // namespace

MemoryFile::MemoryFile(std::initializer_list<std::string_view> pieces)
    : descriptor_(memfd_create("longreach", MFD_CLOEXEC)) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "cannot make a file in RAM");
  for (off_t size = 0; std::string_view piece : pieces) {
    while (!piece.empty()) {
      const ssize_t count = pwrite(descriptor_, piece.data(), piece.size(), size);
      if (const int error = errno; count < 0) {
        close(descriptor_);
        throw std::system_error(error, std::generic_category(), "cannot write a file in RAM");
      }
      piece.remove_prefix(count);
      size += count;
    }
  }
}

MemoryFile::~MemoryFile() { close(descriptor_); }

std::string MemoryFile::contents() const {
  std::string all;
  std::array<char, 1 << 14> buffer{};
  for (ssize_t count = 0; (count = pread(descriptor_, buffer.data(), buffer.size(), std::ssize(all))) > 0;)
    all.append(buffer.data(), count);
  return all;
}

Child::Child(const char* program, std::vector<std::string> arguments, const MemoryFile& input, Group group)
    : group_(group) {
  // The other cores are the model's.
  std::vector<std::string> environment{"OMP_THREAD_LIMIT=1"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("OMP_THREAD_LIMIT=")) environment.emplace_back(*entry);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output_.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  // A server's connections must not stay open in it.
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  if (group == Group::kOwn) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawnp(&id_, program, &actions, &attributes, pointers_to(arguments).data(),
                                 pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot start " + arguments.front());
}

Child::~Child() {
  if (id_ == 0) return;
  kill(group_ == Group::kOwn ? -id_ : id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

// It is not reaped, so that its id stays its own. But the system reaps it if SIGCHLD is ignored.
bool Child::ended() {
  if (waitid(P_PID, id_, &end_, WEXITED | WNOHANG | WNOWAIT) != 0) id_ = 0;
  return id_ == 0 || end_.si_pid != 0;
}

bool Child::wait(std::int64_t most_bytes, const std::function<void()>& poll) {
  for (; !ended(); std::this_thread::sleep_for(kChildWait)) {
    if (own_bytes_of(id_) > most_bytes) return false;
    poll();
  }
  // The signal that has ended it may be ours too.
  poll();
  return true;
}

}  // namespace longreach::documents
