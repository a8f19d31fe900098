#include "engine/store.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

namespace longreach {
namespace {

std::filesystem::path folder_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

}  // namespace

std::filesystem::path default_store() {
  // The XDG specification has a relative path ignored.
  if (const auto cache = folder_in("XDG_CACHE_HOME"); cache.is_absolute()) return cache / "longreach";
  std::filesystem::path home = folder_in("HOME");
  if (home.empty()) {
    const passwd* user = getpwuid(getuid());
    home = user != nullptr ? user->pw_dir : "/var/tmp";
  }
  return home / ".cache" / "longreach";
}

}  // namespace longreach
