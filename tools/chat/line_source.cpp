#include "tools/chat/line_source.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <stdexcept>
#include <utility>

#include "documents/text/encoding.h"
#include "tools/process.h"
#include "tools/quantity.h"

namespace longreach::tools {
namespace {

class PipedLines : public LineSource {
 public:
  explicit PipedLines(std::optional<std::string> encoding) : decoder_(std::move(encoding)) {}

  std::optional<std::string> read(const char* /*prompt*/) override {
    std::size_t end = text_.find('\n');
    while (end == std::string::npos && !ended_) {
      check_interrupt();
      std::string bytes;
      ended_ = !receive(bytes);
      const std::size_t searched = text_.size();
      text_ += decoder_.decode(bytes);
      if (ended_) text_ += decoder_.finish();
      end = text_.find('\n', searched);
      if (end == std::string::npos && std::ssize(text_) > kMaxBytes) {
        text_.clear();
        if (!std::exchange(dropping_, true)) throw_too_long();
      }
    }
    if (text_.empty()) return std::nullopt;
    std::string line = text_.substr(0, end);
    text_.erase(0, line.size() + 1);
    return std::exchange(dropping_, false) ? "" : line;
  }

 private:
  documents::StreamDecoder decoder_;
  std::string text_;
  bool ended_ = false;
  bool dropping_ = false;
};

}  // namespace

bool LineSource::receive(std::string& bytes) const {
  constexpr int kMilliseconds = 20;
  if (abandoned_) throw Interrupted();
  pollfd request{STDIN_FILENO, POLLIN, 0};
  if (poll(&request, 1, kMilliseconds) <= 0) return true;
  std::array<char, 4096> buffer;
  const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
  if (count > 0) bytes.append(buffer.data(), count);
  return count > 0 || (count < 0 && (errno == EINTR || errno == EAGAIN));
}

void LineSource::throw_too_long() {
  throw std::runtime_error(fmt::format("a message may have at most {}. Put the text in a file, and /load it.",
                                       format_size(kMaxBytes)));
}

std::unique_ptr<LineSource> open_piped_lines(std::optional<std::string> encoding) {
  return std::make_unique<PipedLines>(std::move(encoding));
}

}  // namespace longreach::tools
