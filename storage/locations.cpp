#include "storage/locations.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

namespace longreach::storage {
namespace {

std::filesystem::path folder_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

std::filesystem::path xdg_folder(const char* variable, const char* below_home) {
  // The XDG specification has a relative path ignored.
  if (const auto base = folder_in(variable); base.is_absolute()) return base / "longreach";
  std::filesystem::path home = folder_in("HOME");
  if (home.empty()) {
    const passwd* user = getpwuid(getuid());
    home = user != nullptr ? user->pw_dir : "/var/tmp";
  }
  return home / below_home / "longreach";
}

}  // namespace

std::filesystem::path default_store() { return xdg_folder("XDG_CACHE_HOME", ".cache"); }

std::filesystem::path data_folder(const std::filesystem::path& store) {
  return store.native() == default_store().native() ? xdg_folder("XDG_DATA_HOME", ".local/share") : store;
}

}  // namespace longreach::storage
