#include "tools/documents/open_file.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <cerrno>
#include <cstring>

#include "tools/unicode.h"

namespace longreach::tools {

std::runtime_error unreadable(const std::string& name, int error) {
  if (error == EISDIR)
    return std::runtime_error(fmt::format("{} is a folder. Name a file in it.", printable_line(name)));
  return std::runtime_error(fmt::format("cannot read {}: {}. Check its {}.", printable_line(name),
                                        std::strerror(error), error == EACCES ? "permissions" : "path"));
}

Descriptor open_file(const std::string& path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file) throw unreadable(path, errno);
  return file;
}

struct stat status_of(int descriptor) {
  struct stat status {};
  fstat(descriptor, &status);
  return status;
}

}  // namespace longreach::tools
