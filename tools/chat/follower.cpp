#include "tools/chat/follower.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "documents/file_format.h"
#include "tools/documents/input.h"
#include "tools/process.h"

namespace longreach::tools {
namespace {

constexpr std::size_t kComparedBytes = 256;
constexpr const char* kSpace = " \t\n\r\f\v";

}  // namespace

Follower::Follower(std::string name, std::optional<std::string> encoding,
                   const std::optional<FollowedEnd>& end)
    : name_(std::move(name)),
      path_(source_path(name_)),
      encoding_(std::move(encoding)),
      file_(open_file(name_)),
      pipe_(!S_ISREG(status_of(file_.get()).st_mode)),
      decoder_(encoding_) {
  const mode_t mode = status_of(file_.get()).st_mode;
  if (S_ISDIR(mode)) throw unreadable(name_, EISDIR);
  if (isatty(file_.get()) != 0)
    throw std::runtime_error("a terminal cannot be followed. Give a file or a pipe.");
  if (end && !pipe_ && !skip_to(*end)) {
    start_over();
    files_.pop_front();
  }
  gather();
}

bool Follower::skip_to(const FollowedEnd& end) {
  Waiting& waiting = files_.back();
  for (bool more = true; more;) {
    check_interrupt();
    more = read_some();
    std::size_t start = 0;
    for (std::size_t at = 0;
         waiting.line < end.line && (at = waiting.text.find('\n', start)) != std::string::npos;
         ++waiting.line)
      start = at + 1;
    waiting.text.erase(0, start);
    if (waiting.line == end.line && waiting.text.find('\n') != std::string::npos) break;
  }
  const std::size_t at = waiting.text.substr(0, waiting.text.find('\n')).find(end.text);
  if (waiting.line != end.line || at == std::string::npos) return false;
  waiting.text.erase(0, at + end.text.size());
  waiting.goes_on = true;
  return true;
}

std::int64_t Follower::waiting_bytes() const {
  std::int64_t bytes = 0;
  for (const Waiting& waiting : files_) bytes += std::ssize(waiting.text);
  return bytes;
}

bool Follower::gather() {
  if (!pipe_ && was_cut()) start_over();
  // By bytes read, since a device may give nothing but zeros, which are dropped.
  const std::int64_t start = offset_;
  for (std::int64_t room = kMostWaitingBytes - waiting_bytes(); offset_ - start < room;) {
    // Asked first, so that the old file is read to its very end.
    const bool replaced = !pipe_ && was_replaced();
    if (read_some()) continue;
    if (!replaced) return true;
    file_ = open_file(name_);
    start_over();
  }
  return false;
}

bool Follower::read_some() {
  std::array<char, 64 << 10> buffer;
  const ssize_t count = pipe_ ? read(file_.get(), buffer.data(), buffer.size())
                              : pread(file_.get(), buffer.data(), buffer.size(), offset_);
  if (count < 0 && errno != EAGAIN && errno != EINTR) throw unreadable(name_, errno);
  if (count <= 0) return false;
  const std::string_view bytes(buffer.data(), count);
  if (offset_ == 0 && !bytes.starts_with(std::string_view("\0\0\0\0", 4))) {
    documents::refuse_binary_format(name_, bytes);
    documents::refuse_binary_start(name_, bytes, encoding_);
  }
  offset_ += count;
  last_bytes_ += bytes;
  last_bytes_.erase(0, last_bytes_.size() - std::min(last_bytes_.size(), kComparedBytes));
  files_.back().text += decoder_.decode(bytes);
  return true;
}

void Follower::start_over() {
  offset_ = 0;
  last_bytes_.clear();
  replaced_ += decoder_.replaced();
  decoder_ = documents::StreamDecoder(encoding_);
  files_.emplace_back();
}

// It may have grown past its old size again.
bool Follower::was_cut() const {
  std::string now(last_bytes_.size(), '\0');
  return pread(file_.get(), now.data(), now.size(), offset_ - std::ssize(now)) != std::ssize(now) ||
         now != last_bytes_;
}

// Until the new file has something in it, the writer may still be at the old one.
bool Follower::was_replaced() const {
  const struct stat old = status_of(file_.get());
  struct stat now {};
  return stat(name_.c_str(), &now) == 0 && now.st_size > 0 &&
         (now.st_ino != old.st_ino || now.st_dev != old.st_dev);
}

std::optional<Follower::Stretch> Follower::take(bool all) {
  for (;; files_.pop_front()) {
    auto& [text, line, goes_on] = files_.front();
    const bool whole = all || files_.size() > 1 || std::ssize(text) >= kMostWaitingBytes / 2;
    const std::size_t last_line_end = text.rfind('\n');
    const std::size_t limit = whole ? text.size() : last_line_end == std::string::npos ? 0 : last_line_end;
    if (const std::size_t end = std::string_view(text).substr(0, limit).find_last_not_of(kSpace) + 1;
        end > 0) {
      Stretch stretch{{name_, text.substr(0, end), path_, {{0, line}}}, std::exchange(goes_on, true)};
      line += std::ranges::count(stretch.document.text, '\n');
      text.erase(0, end);
      return stretch;
    }
    if (std::ssize(text) >= kMostWaitingBytes / 2) {  // Of nothing but white space.
      line += std::ranges::count(text, '\n');
      text.clear();
      goes_on = false;
    }
    if (files_.size() == 1) return std::nullopt;
  }
}

}  // namespace longreach::tools
