#include "storage/transaction.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <random>
#include <thread>
#include <utility>

#include "storage/codec.h"

namespace longreach::storage {
namespace {

using namespace std::chrono_literals;

constexpr const char* kMarker = "longreach.store";
constexpr const char* kUnfinishedMarker = "longreach.store.unfinished";
constexpr std::string_view kMarkerStart = "longreach store ";
constexpr std::int64_t kLongestMarker = 256;

// A transaction takes milliseconds, and a rebuild seconds. One that takes longer was stopped, as by Ctrl-Z.
constexpr auto kLongWait = 5s;
constexpr auto kLongestWait = 120s;
constexpr auto kRetry = 2ms;

std::string marker_text(std::uint64_t seed) {
  const std::string lines = fmt::format("{}{}\nseed {:016x}\n", kMarkerStart, kFormatVersion, seed);
  return fmt::format("{}check {:016x}\n", lines, digest_of(lines).low);
}

// Returns the seed, or nothing if the marker is missing or damaged.
std::optional<std::uint64_t> read_marker(const Folder& folder) {
  const std::optional<File> file = File::open_if_present(folder, kMarker, O_RDONLY);
  if (!file) return std::nullopt;
  std::string text(std::min(file->size(), kLongestMarker), '\0');
  file->read(room_of(text), 0);
  if (!text.starts_with(kMarkerStart)) return std::nullopt;

  const char* end = text.data() + text.size();
  std::int64_t version = 0;
  std::from_chars(text.data() + kMarkerStart.size(), end, version);
  if (version > kFormatVersion) {
    throw StoreError(fmt::format(
        "the store in {} has format {}, but this longreach reads only up to format {}\n"
        "Upgrade longreach, or choose another folder with --store. If no newer one has used the folder, "
        "its {} is damaged: delete that file, and the stored texts stay.",
        folder.path().string(), version, kFormatVersion, kMarker));
  }
  std::uint64_t seed = 0;
  std::from_chars(text.data() + std::min(text.size(), marker_text(0).find("seed ") + 5), end, seed, 16);
  if (text != marker_text(seed)) return std::nullopt;
  return seed;
}

std::uint64_t write_marker(const Folder& folder) {
  std::random_device entropy;
  const std::uint64_t seed = std::uniform_int_distribution<std::uint64_t>()(entropy);
  folder.sync_path();
  folder.remove(kUnfinishedMarker);
  const File file(folder, kUnfinishedMarker, O_WRONLY | O_CREAT | O_EXCL);
  file.write(bytes_of(marker_text(seed)), 0);
  file.sync();
  folder.rename(kUnfinishedMarker, kMarker);
  return seed;
}

// The lock is on a folder, where a file could be deleted from under its holder; and on a private one, which
// no other user can lock.
File lock_store(const Folder& folder, const Warn& warn) {
  File lock(folder, kInputsFolder, O_RDONLY | O_DIRECTORY);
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

// Returns false if the disk is full, and the work can go on all the same.
bool try_rebuild(const Folder& folder, Work work) try {
  Catalogue::rebuild(folder);
  return true;
} catch (const StoreError& error) {
  if (!error.disk_full() || work != Work::kHousekeeping) throw;
  return false;
}

}  // namespace

bool store_exists(const Folder& folder) { return read_marker(folder) || !list_inputs(folder).empty(); }

void transact(const Folder& folder, const Warn& warn, const std::function<void(const Transaction&)>& body,
              Work work) {
  read_marker(folder);  // A newer store is refused before anything is made in it.
  folder.make(kInputsFolder);
  folder.make(kSegmentsFolder);
  const File lock = lock_store(folder, warn);

  std::optional<std::uint64_t> seed = read_marker(folder);
  if (!seed) {
    seed = write_marker(folder);
    if (!list_inputs(folder).empty()) {
      warn(fmt::format("{} was missing or damaged, so stored texts will be read again when they are used",
                       (folder.path() / kMarker).string()));
    }
  }
  const auto run = [&] {
    Catalogue catalogue(folder);
    body({catalogue, *seed});
  };
  try {
    return run();
  } catch (const CatalogueError&) {
    if (!try_rebuild(folder, work)) {
      Catalogue catalogue(folder, Catalogue::Transient{});
      return body({catalogue, *seed});
    }
  }
  if (!list_inputs(folder).empty()) {
    warn(fmt::format("the catalogue of the store in {} was missing or damaged, and has been rebuilt",
                     folder.path().string()));
  }
  run();
}

}  // namespace longreach::storage
