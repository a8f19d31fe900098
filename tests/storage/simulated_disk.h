#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <vector>

#include "storage/file_system.h"

namespace longreach::test {

// A file system in memory that knows what has been synced. It fails on demand, fills up and loses power. It
// promises no more than POSIX does: a sync covers one file's bytes or one folder's entries, a rename within a
// folder is atomic, and so is a write of 512 bytes. Paths are absolute.
class SimulatedDisk : public storage::FileSystem {
 public:
  struct Fault {
    std::int64_t at = -1;  // The operation that fails, from 0. With ENOSPC, only changes are counted.
    int error = 0;
    bool lasting = false;  // All that follow fail too.
    bool kill = false;     // The process has died: a sync that fails has not been tried, and drops nothing.
  };

  SimulatedDisk();
  // Takes what is unsynced too, but no descriptor and no fault.
  SimulatedDisk(const SimulatedDisk& other);

  // Starts the count of operations and the history again.
  void arm(const Fault& fault);
  std::int64_t operations() const;
  // A letter for each change since then, up to and with one that failed: its kind, or '!'.
  std::string history() const;
  // From now on only so many bytes can be written, whatever is freed. With none, nothing can be made either.
  void leave_room(std::int64_t bytes);
  // Drops, tears and reorders all that is unsynced. Nothing may be open.
  void cut_power(std::mt19937_64& random);

  // Every file's bytes, by its path.
  std::map<std::string, std::string> files() const;
  // These two damage the disk behind the store's back, and durably.
  void overwrite(const std::filesystem::path& file, const std::string& bytes);
  void erase(const std::filesystem::path& path);

  int open(const std::filesystem::path& path, int flags) override;
  void close(int descriptor) override;
  std::int64_t write(int descriptor, std::span<const std::byte> bytes, std::int64_t offset) override;
  std::int64_t read(int descriptor, std::span<const iovec> parts, std::int64_t offset) override;
  std::int64_t size(int descriptor) override;
  int resize(int descriptor, std::int64_t size) override;
  int sync(int descriptor) override;
  int make_folder(const std::filesystem::path& path) override;
  int list(const std::filesystem::path& folder, std::vector<std::string>& names) override;
  int rename(const std::filesystem::path& from, const std::filesystem::path& to) override;
  int remove(const std::filesystem::path& path) override;
  int lock(int descriptor) override;
  int hold(int descriptor, std::int64_t bytes) override;
  std::int64_t held(int descriptor) override;

  struct Node;
  using Link = std::shared_ptr<Node>;

 private:
  struct Handle {
    Link node;
    bool locked = false;
    std::int64_t held = 0;
  };
  // Where a path leads. `error` is for the way there, and `node` is null if only the last name is missing.
  struct Found {
    int error = 0;
    Link folder;
    std::string name;
    Link node;
  };
  enum class Kind : char {
    kLook,
    kMake = 'm',
    kWrite = 'w',
    kResize = 'z',
    kSync = 's',
    kRename = 'n',
    kRemove = 'r'
  };

  // Counts an operation, and returns -errno if it is to fail.
  int begin(Kind kind);
  Found find(const std::filesystem::path& path) const;

  mutable std::mutex mutex_;
  Link root_;
  std::map<int, Handle> handles_;
  int next_descriptor_ = 1 << 24;  // Never a real one.
  Fault fault_;
  std::int64_t operations_ = 0;
  std::string history_;
  std::int64_t room_ = std::numeric_limits<std::int64_t>::max();
};

}  // namespace longreach::test
