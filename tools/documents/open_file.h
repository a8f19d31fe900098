#pragma once

#include <sys/stat.h>

#include <stdexcept>
#include <string>

namespace longreach::tools {

// The error for a file that failed with this errno.
std::runtime_error unreadable(const std::string& name, int error);

// A file or a pipe, open for reads that never block. Otherwise a named pipe would wait for its writer where
// Ctrl-C is not seen.
class OpenFile {
 public:
  // Throws unreadable().
  explicit OpenFile(const std::string& path);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

// All zeros if there is none to be had.
struct stat status_of(int descriptor);

}  // namespace longreach::tools
