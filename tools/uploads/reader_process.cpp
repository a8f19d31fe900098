#include "tools/uploads/reader_process.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>
#include <tuple>

#include "documents/child.h"
#include "engine/request.h"
#include "tools/process.h"
#include "tools/quantity.h"
#include "tools/unicode.h"
#include "tools/uploads/serialize.h"

namespace longreach::tools {
namespace {

constexpr std::size_t kMostWarnings = 100;
// For what the readers do not count: the libraries' own data, fonts, and a page's pictures and its drawing.
constexpr std::int64_t kUncountedBytes = 256 << 20;
// A text as blocks, as it grows, and as it is handed on.
constexpr std::int64_t kReaderBytesPerTextByte = 8;
// Processor time, at first and for each MiB of the file. A MiB of the densest scans has about 100 pages.
// Tesseract's time does not count, but each of its runs inherits the limit.
constexpr std::int64_t kReaderSeconds = 120;

// What a reader is sent before the file's bytes.
struct ReaderInput {
  template <class Archive>
  void serialize(Archive& archive) {
    archive(server, seconds, name, bytes, options.encoding, options.ocr_language, options.max_text_bytes,
            options.max_memory_bytes);
  }

  pid_t server = 0;
  std::int64_t seconds = 0;
  std::string name;
  std::size_t bytes = 0;
  documents::ReadOptions options;
};

struct ReaderOutput {
  template <class Archive>
  void serialize(Archive& archive) {
    archive(extracted.documents, extracted.warnings, error, too_much_text);
  }

  Extracted extracted;
  std::optional<std::string> error;
  bool too_much_text = false;
};

Extracted read_here(const std::string& name, std::string_view bytes, documents::ReadOptions options) {
  Extracted extracted;
  options.note = options.warn = [&](std::string_view text) {
    if (extracted.warnings.size() <= kMostWarnings)
      extracted.warnings.emplace_back(extracted.warnings.size() < kMostWarnings ? text : "There are more.");
  };
  extracted.documents = documents::read_document(name, bytes, options);
  return extracted;
}

ReaderOutput read_in_child(const std::string& name, std::string bytes,
                           const documents::ReadOptions& options) {
  using documents::Child;
  const auto refusal = [&](std::string_view why) {
    return documents::ReadError(fmt::format("{} {}", printable_line(name), why));
  };
  const std::int64_t seconds = kReaderSeconds * (1 + (std::ssize(bytes) >> 20));
  const std::int64_t most_bytes = std::ssize(bytes) + options.max_memory_bytes +
                                  kReaderBytesPerTextByte * options.max_text_bytes + kUncountedBytes;
  const std::string head = encode(ReaderInput{getpid(), seconds, name, bytes.size(), options});
  // The link leads to this very program, even if its file has been replaced.
  Child reader("/proc/self/exe", {"longreach", std::string(kReaderArgument)},
               documents::MemoryFile{head, std::exchange(bytes, {})}, Child::Group::kOwn);
  if (!reader.wait(most_bytes, options.poll))
    throw refusal(fmt::format(
        "takes over {} of memory to read. If it is not damaged, split it, or raise the server's --ram.",
        format_size(most_bytes)));
  try {
    return decode<ReaderOutput>(reader.output());
  } catch (const cereal::Exception&) {
    // A service manager signals all the server's processes at once.
    if (is_interrupted()) throw ServiceClosed("The server is shutting down.");
    if (reader.signal() == SIGXCPU)
      throw refusal(
          fmt::format("takes over {} minutes of processor time to read. It may be damaged: save it anew, or "
                      "as plain text.",
                      seconds / 60));
    if (reader.signal() == SIGKILL)
      throw refusal(
          "was not read: its reader was killed, perhaps for lack of memory. Split it, or send it again.");
    throw refusal(
        fmt::format("made its reader crash ({}). It may be damaged: save it anew, or as plain text.",
                    reader.signal() != 0 ? strsignal(reader.signal()) : "no signal"));
  }
}

void lower_limit(int resource, rlim_t most) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min(limit.rlim_cur, most);
  setrlimit(resource, &limit);
}

// The server watches its memory.
void confine_reader(const ReaderInput& input) {
  prctl(PR_SET_NAME, "longreach-read");
  // It ends with the server, and Tesseract with it.
  std::signal(SIGHUP, [](int) { kill(-getpid(), SIGKILL); });
  prctl(PR_SET_PDEATHSIG, SIGHUP);
  if (getppid() != input.server) throw std::runtime_error("the server has gone");
  lower_limit(RLIMIT_CPU, input.seconds);
  // A core would put a client's file on the disk.
  lower_limit(RLIMIT_CORE, 0);
  // If the machine's memory runs out first, the kernel would otherwise choose the server, which is larger.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
}

}  // namespace

Extracted read_guarded(const std::string& name, std::string bytes, const documents::ReadOptions& options) {
  if (!documents::needs_parser(name, bytes)) return read_here(name, bytes, options);
  ReaderOutput output = read_in_child(name, std::move(bytes), options);
  if (output.too_much_text) throw documents::TooMuchText(*output.error);
  if (output.error) throw documents::ReadError(*output.error);
  return std::move(output.extracted);
}

int run_reader() {
  ReaderInput input;
  ReaderOutput output;
  try {
    cereal::BinaryInputArchive archive(std::cin);
    archive(input);
    confine_reader(input);
    std::string bytes(input.bytes, '\0');
    archive(cereal::binary_data(bytes.data(), bytes.size()));
    std::ignore = ftruncate(STDIN_FILENO, 0);  // That frees the file's other copy.
    output.extracted = read_here(input.name, bytes, input.options);
  } catch (const documents::ReadError& error) {
    output.error = error.what();
    output.too_much_text = dynamic_cast<const documents::TooMuchText*>(&error) != nullptr;
  } catch (const std::exception& error) {
    output.error = fmt::format("{} could not be read: {}. It may be damaged: save it anew, or as plain text.",
                               printable_line(input.name), error.what());
  }
  cereal::BinaryOutputArchive{std::cout}(output);
  return std::cout.flush() ? 0 : 1;
}

}  // namespace longreach::tools
