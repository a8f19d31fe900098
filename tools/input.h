#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "engine/reader.h"
#include "tools/console.h"

namespace longreach::tools {

// How the store names a file: by its real path, or, like a pipe that has none, as it was given.
std::string source_path(const std::string& path);

// Reads one command's text files, and holds them all to one limit. The console must outlive it.
class InputReader {
 public:
  // About 60 million tokens.
  static constexpr std::int64_t kMaxBytes = std::int64_t{256} << 20;
  // Beside a text, RAM holds its decoded copy, and its tokens and their offsets in vectors that grow.
  static constexpr std::int64_t kRamPerByte = 32;

  explicit InputReader(Console& console, std::optional<std::int64_t> ram_bytes = std::nullopt);

  // `path` is a file, a pipe, or "-" for standard input. Throws std::runtime_error unless it holds text,
  // std::invalid_argument for a second "-", and Interrupted.
  Document read(const std::string& path);

  // Whether something was piped to the process that no read() asked for.
  bool stdin_left_unread() const;

 private:
  std::string read_bytes(int descriptor, const std::string& name);
  void check_size(const std::string& name, std::int64_t bytes) const;

  Console& console_;
  std::optional<std::int64_t> ram_bytes_;
  std::int64_t total_bytes_ = 0;
  bool stdin_read_ = false;
};

}  // namespace longreach::tools
