#include "storage/lock.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <chrono>
#include <thread>
#include <utility>

namespace longreach::storage {
namespace {

using namespace std::chrono_literals;

// A transaction takes milliseconds, and a rebuild seconds. One that takes longer was stopped, as by Ctrl-Z.
constexpr auto kLongWait = 5s;
constexpr auto kLongestWait = 120s;
constexpr auto kRetry = 2ms;

}  // namespace

// The lock is on a folder, where a file could be deleted from under its holder; and on a private one, which
// no other user can lock.
File lock_folder(const Folder& folder, const std::filesystem::path& name, const Warn& warn) {
  File lock(folder, name, O_RDONLY | O_DIRECTORY);
  const auto start = std::chrono::steady_clock::now();
  for (bool warned = false;; std::this_thread::sleep_for(kRetry)) {
    if (const int result = folder.file_system().lock(lock.descriptor()); result != -EWOULDBLOCK) {
      folder.check(result);
      return lock;
    }
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > kLongestWait) {
      throw StoreError(
          fmt::format("another command has kept the store in {} locked for {} s\n"
                      "If it is suspended, resume it or end it.",
                      folder.path().string(), kLongestWait.count()));
    }
    if (waited > kLongWait && !std::exchange(warned, true))
      warn(fmt::format("waiting for another command to unlock the store in {}", folder.path().string()));
  }
}

}  // namespace longreach::storage
