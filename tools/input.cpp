#include "tools/input.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <stdexcept>

#include "tools/encoding.h"
#include "tools/file_format.h"
#include "tools/process.h"
#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

std::runtime_error unreadable(const std::string& name, int error) {
  if (error == EISDIR) {
    return std::runtime_error(fmt::format("{0} is a folder. Name the files in it, as in {1}.",
                                          printable_line(name),
                                          printable_line((std::filesystem::path(name) / "*.txt").native())));
  }
  return std::runtime_error(fmt::format("cannot read {}: {}. Check its {}.", printable_line(name),
                                        std::strerror(error), error == EACCES ? "permissions" : "path"));
}

class OpenFile {
 public:
  // Without O_NONBLOCK, a named pipe would wait for its writer where Ctrl-C is not seen.
  explicit OpenFile(const std::string& path)
      : descriptor_(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
    if (descriptor_ < 0) throw unreadable(path, errno);
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

// 0 for a pipe or a device.
std::int64_t known_size(int descriptor) {
  struct stat status {};
  return fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
}

}  // namespace

std::string source_path(const std::string& path) {
  std::error_code error;
  const std::filesystem::path whole = std::filesystem::absolute(path, error);
  const std::filesystem::path resolved = error ? whole : std::filesystem::weakly_canonical(whole, error);
  return error || resolved.native().starts_with("/proc/") ? path : resolved.string();
}

InputReader::InputReader(Console& console, std::optional<std::int64_t> ram_bytes)
    : console_(console), ram_bytes_(ram_bytes) {}

Document InputReader::read(const std::string& path) {
  const std::string name = path == "-" ? "stdin" : path;
  std::string bytes;
  if (path == "-") {
    if (stdin_read_) throw std::invalid_argument("standard input can be read only once. Give '-' once.");
    stdin_read_ = true;
    if (isatty(STDIN_FILENO) != 0) console_.note("Reading standard input. End it with Ctrl-D.");
    bytes = read_bytes(STDIN_FILENO, name);
  } else {
    bytes = read_bytes(OpenFile(path).descriptor(), name);
  }

  DecodedText decoded = decode_text(name, std::move(bytes));
  if (is_blank(decoded.text)) {
    throw std::runtime_error(fmt::format("{} is {}. Give a file that has text in it.", printable_line(name),
                                         decoded.text.empty() ? "empty" : "blank"));
  }
  if (decoded.encoding != "UTF-8") {
    console_.note(fmt::format("Read {} as {}.", printable_line(name), decoded.encoding));
  }
  return {name, std::move(decoded.text), path == "-" ? name : source_path(path)};
}

bool InputReader::stdin_left_unread() const {
  int waiting = 0;
  return !stdin_read_ && isatty(STDIN_FILENO) == 0 && ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 &&
         waiting > 0;
}

std::string InputReader::read_bytes(int descriptor, const std::string& name) {
  const std::int64_t expected = known_size(descriptor);
  std::string bytes;
  std::array<char, 64 << 10> chunk;
  for (;;) {
    wait_for(descriptor, POLLIN);
    const ssize_t count = ::read(descriptor, chunk.data(), chunk.size());
    if (count == 0) break;
    if (count < 0) {
      if (errno == EINTR || errno == EAGAIN) continue;
      throw unreadable(name, errno);
    }
    const bool in_head = bytes.size() < chunk.size();
    bytes.append(chunk.data(), count);
    // The format comes first, so that a huge archive is called an archive.
    if (in_head) refuse_binary_format(name, bytes);
    check_size(name, total_bytes_ + std::max<std::int64_t>(expected, std::ssize(bytes)));
    if (std::ssize(bytes) < expected) bytes.reserve(expected);
  }
  total_bytes_ += std::ssize(bytes);
  return bytes;
}

void InputReader::check_size(const std::string& name, std::int64_t bytes) const {
  if (bytes > kMaxBytes) {
    throw std::runtime_error(
        fmt::format("{} takes the input past the limit of {}. Split it, or give only the part that matters.",
                    printable_line(name), format_size(kMaxBytes)));
  }
  if (ram_bytes_ && bytes > *ram_bytes_ / kRamPerByte) {
    throw std::runtime_error(fmt::format(
        "{} does not fit: --ram {} has room for at most {} of text, with its tokens. Raise --ram.",
        printable_line(name), format_size(*ram_bytes_), format_size(*ram_bytes_ / kRamPerByte)));
  }
}

}  // namespace longreach::tools
