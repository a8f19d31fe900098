#pragma once

#include <sys/stat.h>

#include <stdexcept>
#include <string>

#include "tools/descriptor.h"

namespace longreach::tools {

// The error for a file that failed with this errno.
std::runtime_error unreadable(const std::string& name, int error);

// Opens a file or a pipe for reads that never block. Otherwise a named pipe would wait for its writer where
// Ctrl-C is not seen. Throws unreadable().
Descriptor open_file(const std::string& path);

// All zeros if there is none to be had.
struct stat status_of(int descriptor);

}  // namespace longreach::tools
