#include "models/hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <fstream>
#include <random>
#include <thread>

#include "models/hub/blob.h"

namespace longreach::models {
namespace {

namespace fs = std::filesystem;

std::string folder_name(std::string model) {
  if (const std::size_t slash = model.find('/'); slash != std::string::npos) model.replace(slash, 1, "--");
  return "models--" + model;
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw_unwritable(folder, error.value());
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool is_unlinked(const Descriptor& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 && status.st_nlink == 0;
}

}  // namespace

HubCache::HubCache(const fs::path& root, const std::string& model)
    : folder_(root / folder_name(model)), locks_(root / ".locks" / folder_name(model)) {}

std::optional<std::string> HubCache::commit_of(const std::string& revision) const {
  if (is_hash(revision, kSha1Digits)) return revision;
  std::string commit;
  std::ifstream(folder_ / "refs" / revision) >> commit;
  return is_hash(commit, kSha1Digits) ? std::optional(commit) : std::nullopt;
}

void HubCache::set_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) replace(folder_ / "refs" / revision, commit);
}

void HubCache::replace(const fs::path& file, const std::string& text) const {
  make_folder(file.parent_path());
  // The draft lies outside refs/, where every file is taken for a branch.
  const fs::path draft = folder_ / ("draft." + std::to_string(std::random_device()()));
  std::ofstream out(draft);
  out << text;
  out.close();
  if (!out || std::rename(draft.c_str(), file.c_str()) != 0) {
    const int error = errno;
    unlink(draft.c_str());
    throw_unwritable(file, error);
  }
}

std::vector<std::string> HubCache::cached_files(const std::string& commit) const {
  const fs::path snapshot = folder_ / "snapshots" / commit;
  std::vector<std::string> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(snapshot, error), end; !error && entry != end;
       entry.increment(error)) {
    if (is_file(entry->path())) files.push_back(entry->path().lexically_relative(snapshot));
  }
  return files;
}

std::optional<std::vector<std::string>> HubCache::listing(const std::string& commit) const {
  std::ifstream in(folder_ / ".listings" / commit);
  std::vector<std::string> files;
  for (std::string line; std::getline(in, line);) files.push_back(line);
  return files.empty() ? std::nullopt : std::optional(std::move(files));
}

void HubCache::set_listing(const std::string& commit, std::span<const std::string> files) const {
  std::string text;
  for (const std::string& file : files) text += file + '\n';
  replace(folder_ / ".listings" / commit, text);
}

std::optional<fs::path> HubCache::find(const std::string& commit, const std::string& file) const {
  const fs::path path = folder_ / "snapshots" / commit / file;
  return is_file(path) ? std::optional(path) : std::nullopt;
}

bool HubCache::is_absent(const std::string& commit, const std::string& file) const {
  return is_file(folder_ / ".no_exist" / commit / file);
}

void HubCache::mark_absent(const std::string& commit, const std::string& file) const {
  const fs::path path = folder_ / ".no_exist" / commit / file;
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  const std::ofstream marker(path);
}

Descriptor HubCache::lock_blob(const std::string& etag, const Tick& tick) const {
  make_folder(folder_ / "blobs");
  make_folder(locks_);
  const fs::path path = locks_ / (etag + ".lock");
  for (;; std::this_thread::sleep_for(kTickInterval)) {
    Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (lock.get() < 0) throw_unwritable(path, errno);
    // A file system without locks gives another error, and there the checksum is the only guard. Some
    // versions of huggingface_hub delete the file as they unlock it, and a lock on a deleted file excludes
    // nobody.
    const bool busy = flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!busy && !is_unlinked(lock)) return lock;
    tick();
  }
}

fs::path HubCache::link(const std::string& commit, const std::string& file, const std::string& etag) const {
  fs::path path = folder_ / "snapshots" / commit / file;
  make_folder(path.parent_path());
  unlink(path.c_str());  // A link whose blob was deleted may be in the way.
  const fs::path target = blob(etag).lexically_relative(path.parent_path());
  // On a file system without links, the snapshot holds the file itself.
  if (symlink(target.c_str(), path.c_str()) != 0 &&
      ((errno != EPERM && errno != EOPNOTSUPP) || std::rename(blob(etag).c_str(), path.c_str()) != 0)) {
    throw_unwritable(path, errno);
  }
  return path;
}

}  // namespace longreach::models
