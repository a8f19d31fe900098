#include "documents/pdf/tesseract.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <fstream>
#include <system_error>
#include <thread>

namespace longreach::documents::pdf {
namespace {

// Unlike a pipe, it needs no reader while it is written.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(memfd_create("tesseract", MFD_CLOEXEC)) {
    if (descriptor_ < 0)
      throw std::system_error(errno, std::generic_category(), "cannot make a file for Tesseract");
  }
  MemoryFile(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

  void append(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), size_);
      if (count < 0)
        throw std::system_error(errno, std::generic_category(), "cannot pass a page to Tesseract");
      bytes.remove_prefix(count);
      size_ += count;
    }
  }

  std::string contents() const {
    std::string all;
    std::array<char, 1 << 14> buffer{};
    for (ssize_t count = 0; (count = pread(descriptor_, buffer.data(), buffer.size(), std::ssize(all))) > 0;)
      all.append(buffer.data(), count);
    return all;
  }

 private:
  int descriptor_;
  off_t size_ = 0;
};

class Child {
 public:
  explicit Child(pid_t id) : id_(id) {}
  Child(const Child&) = delete;
  ~Child() {
    if (ended()) return;
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }

  bool ended() { return ended_ = ended_ || waitpid(id_, &status_, WNOHANG) != 0; }
  bool succeeded() const { return status_ == 0; }

  std::int64_t resident_bytes() const {
    std::int64_t all = 0;
    std::int64_t resident = 0;
    std::ifstream(fmt::format("/proc/{}/statm", id_)) >> all >> resident;
    return resident * getpagesize();
  }

 private:
  pid_t id_;
  int status_ = 0;
  bool ended_ = false;
};

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (std::size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

}  // namespace

std::optional<Output> run_tesseract(const File& file, std::vector<std::string> arguments,
                                    const Bitmap& image) {
  MemoryFile input;
  const MemoryFile output;
  input.append(fmt::format("P5\n{} {}\n255\n", image.width, image.height));
  input.append({reinterpret_cast<const char*>(image.pixels.data()), image.pixels.size()});
  arguments.insert(arguments.begin(), "tesseract");
  std::vector<std::string> environment{"OMP_THREAD_LIMIT=1"};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("OMP_THREAD_LIMIT=")) environment.emplace_back(*entry);
  }

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  // A server's connections must not stay open in it.
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  pid_t id = 0;
  const int error = posix_spawnp(&id, "tesseract", &actions, nullptr, pointers_to(arguments).data(),
                                 pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error == ENOENT) return std::nullopt;
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start tesseract");

  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 5min;
  Child child(id);
  while (!child.ended()) {
    std::this_thread::sleep_for(10ms);
    file.options.poll();
    if (child.resident_bytes() > file.options.max_memory_bytes)
      file.refuse("has a scanned page for which Tesseract needs more memory. Raise --ram.");
    if (std::chrono::steady_clock::now() > deadline)
      file.refuse("has a scanned page that Tesseract did not read in five minutes. Leave it out with qpdf.");
  }
  // Ctrl-C ends the child too.
  file.options.poll();
  return Output{child.succeeded(), output.contents()};
}

}  // namespace longreach::documents::pdf
