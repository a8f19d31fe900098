#include "storage/rocks_env.h"

#include <fcntl.h>
#include <rocksdb/env.h>
#include <rocksdb/file_system.h>
#include <rocksdb/system_clock.h>

#include <algorithm>
#include <stdexcept>

#include "storage/codec.h"
#include "storage/context_files.h"

namespace longreach::storage {
namespace {

using rocksdb::FileOptions;
using rocksdb::IOOptions;
using rocksdb::IOStatus;
using rocksdb::Slice;
using Debug = rocksdb::IODebugContext*;
using Path = const std::string&;

// Opening a table takes half a dozen small reads, and most tables are no larger than this.
constexpr std::uint64_t kSmallFileBytes = 16 << 10;

// No exception may pass through RocksDB.
template <class Action>
IOStatus attempt(const Action& action) {
  try {
    action();
    return IOStatus::OK();
  } catch (const StoreError& error) {
    const std::string cause = error.cause() ? error.cause().message() : "a file was cut short";
    if (error.cause().value() == ENOENT) return IOStatus::PathNotFound(cause);
    return error.disk_full() ? IOStatus::NoSpace(cause) : IOStatus::IOError(cause);
  } catch (const std::exception& error) {
    return IOStatus::IOError(error.what());
  }
}

class RandomReader final : public rocksdb::FSRandomAccessFile {
 public:
  RandomReader(const Folder& folder, Path name) : file_(folder, name, O_RDONLY), size_(file_.size()) {
    if (size_ > kSmallFileBytes) return;
    whole_.resize(size_);
    file_.read(room_of(whole_), 0);
  }

  IOStatus Read(std::uint64_t offset, std::size_t count, const IOOptions&, Slice* result, char* scratch,
                Debug) const override {
    count = std::min(count, size_ - std::min(offset, size_));
    *result = {};
    return attempt([&] {
      if (size_ > kSmallFileBytes) {
        file_.read(std::as_writable_bytes(std::span(scratch, count)), static_cast<std::int64_t>(offset));
      } else if (count > 0) {
        whole_.copy(scratch, count, offset);
      }
      *result = {scratch, count};
    });
  }

 private:
  File file_;
  std::uint64_t size_;
  std::string whole_;
};

// RocksDB 10 and 11 read a manifest for ever if damage has given a record the type of a recycled log. Its
// blocks hold records whose heads are a checksum, two bytes of length, and a type.
void require_plain_records(std::string_view manifest) {
  constexpr std::size_t kBlockBytes = 32 << 10;
  constexpr std::size_t kLogHeadBytes = 7;
  constexpr unsigned char kLastPlainType = 4;
  for (std::size_t start = 0; start < manifest.size(); start += kBlockBytes) {
    const std::string_view block = manifest.substr(start, kBlockBytes);
    const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(block[at]); };
    for (std::size_t at = 0; at + kLogHeadBytes <= block.size();
         at += kLogHeadBytes + byte(at + 4) + (byte(at + 5) << 8)) {
      if (byte(at + 6) > kLastPlainType) throw std::runtime_error("its manifest is damaged");
    }
  }
}

class SequentialReader final : public rocksdb::FSSequentialFile {
 public:
  SequentialReader(const Folder& folder, Path name) : reader_(folder, name) {}

  IOStatus Read(std::size_t count, const IOOptions& options, Slice* result, char* scratch,
                Debug debug) override {
    IOStatus status = reader_.Read(offset_, count, options, result, scratch, debug);
    offset_ += result->size();
    return status;
  }
  IOStatus Skip(std::uint64_t count) override {
    offset_ += count;
    return IOStatus::OK();
  }

 private:
  RandomReader reader_;
  std::uint64_t offset_ = 0;
};

class Writer final : public rocksdb::FSWritableFile {
 public:
  Writer(const Folder& folder, Path name) : file_(folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW) {}

  using FSWritableFile::Append;
  IOStatus Append(const Slice& data, const IOOptions&, Debug) override {
    return attempt([&] {
      file_.write(bytes_of({data.data(), data.size()}), static_cast<std::int64_t>(size_));
      size_ += data.size();
    });
  }
  IOStatus Sync(const IOOptions&, Debug) override {
    return attempt([&] { file_.sync(); });
  }
  IOStatus Flush(const IOOptions&, Debug) override { return IOStatus::OK(); }
  IOStatus Close(const IOOptions&, Debug) override { return IOStatus::OK(); }
  std::uint64_t GetFileSize(const IOOptions&, Debug) override { return size_; }

 private:
  File file_;
  std::uint64_t size_ = 0;
};

class Directory final : public rocksdb::FSDirectory {
 public:
  Directory(const Folder& folder, Path name) : folder_(folder), name_(name) {}

  IOStatus Fsync(const IOOptions&, Debug) override {
    return attempt([&] { folder_.sync(name_); });
  }
  IOStatus Close(const IOOptions&, Debug) override { return IOStatus::OK(); }

 private:
  const Folder& folder_;
  std::string name_;
};

// RocksDB's names are relative to the store.
class Files final : public rocksdb::FileSystem {
 public:
  explicit Files(const Folder& folder) : folder_(folder) {}

  const char* Name() const override { return "longreach"; }

  IOStatus NewSequentialFile(Path name, const FileOptions& options,
                             std::unique_ptr<rocksdb::FSSequentialFile>* result, Debug debug) override {
    if (is_options(name)) return memory().NewSequentialFile(name, options, result, debug);
    return attempt([&] {
      if (LONGREACH_ROCKSDB >= 900 && name.find("/MANIFEST-") != std::string::npos)
        require_plain_records(read_whole(folder_, name));
      *result = std::make_unique<SequentialReader>(folder_, name);
    });
  }
  IOStatus NewRandomAccessFile(Path name, const FileOptions&,
                               std::unique_ptr<rocksdb::FSRandomAccessFile>* result, Debug) override {
    return attempt([&] { *result = std::make_unique<RandomReader>(folder_, name); });
  }
  IOStatus NewWritableFile(Path name, const FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* result, Debug debug) override {
    if (is_options(name) && LONGREACH_ROCKSDB < 1002) return IOStatus::NotSupported();
    if (is_options(name)) return memory().NewWritableFile(name, options, result, debug);
    return attempt([&] { *result = std::make_unique<Writer>(folder_, name); });
  }
  IOStatus NewDirectory(Path name, const IOOptions&, std::unique_ptr<rocksdb::FSDirectory>* result,
                        Debug) override {
    return attempt([&] { *result = std::make_unique<Directory>(folder_, name); });
  }

  IOStatus FileExists(Path name, const IOOptions&, Debug) override {
    const IOStatus status = attempt([&] { const File file(folder_, name, O_RDONLY); });
    return status.IsPathNotFound() ? IOStatus::NotFound() : status;
  }
  IOStatus GetFileSize(Path name, const IOOptions& options, std::uint64_t* size, Debug debug) override {
    if (is_options(name)) return memory().GetFileSize(name, options, size, debug);
    return attempt([&] { *size = File(folder_, name, O_RDONLY).size(); });
  }
  IOStatus GetChildren(Path name, const IOOptions&, std::vector<std::string>* names, Debug) override {
    return attempt([&] { *names = folder_.list(name); });
  }
  IOStatus GetAbsolutePath(Path name, const IOOptions&, std::string* path, Debug) override {
    return attempt([&] { *path = std::filesystem::absolute(folder_.path() / name); });
  }

  IOStatus CreateDirIfMissing(Path name, const IOOptions&, Debug) override {
    return attempt([&] { folder_.make(name); });
  }
  IOStatus RenameFile(Path from, Path to, const IOOptions& options, Debug debug) override {
    if (is_options(from)) return memory().RenameFile(from, to, options, debug);
    return attempt([&] {
      // RocksDB takes it that the entry of a new manifest reaches the disk before the rename that points to
      // it.
      folder_.sync(std::filesystem::path(to).parent_path());
      folder_.rename(from, to);
    });
  }
  IOStatus DeleteFile(Path name, const IOOptions&, Debug) override {
    return attempt([&] { folder_.remove(name); });
  }

  IOStatus LockFile(Path, const IOOptions&, rocksdb::FileLock** lock, Debug) override {
    *lock = nullptr;
    return IOStatus::OK();
  }
  IOStatus UnlockFile(rocksdb::FileLock*, const IOOptions&, Debug) override { return IOStatus::OK(); }

  // For features that the catalogue does not use.
  IOStatus CreateDir(Path, const IOOptions&, Debug) override { return IOStatus::NotSupported(); }
  IOStatus DeleteDir(Path, const IOOptions&, Debug) override { return IOStatus::NotSupported(); }
  IOStatus IsDirectory(Path, const IOOptions&, bool*, Debug) override { return IOStatus::NotSupported(); }
  IOStatus GetFileModificationTime(Path, const IOOptions&, std::uint64_t*, Debug) override {
    return IOStatus::NotSupported();
  }
  IOStatus GetTestDirectory(const IOOptions&, std::string*, Debug) override {
    return IOStatus::NotSupported();
  }

 private:
  // RocksDB records its options at each opening, which on disk would cost more than the commit. Before 10.2
  // it can do without, and from then on the record stays in memory.
  static bool is_options(Path name) { return name.find("/OPTIONS-") != std::string::npos; }
  rocksdb::FileSystem& memory() {
    if (!memory_) memory_.reset(rocksdb::NewMemEnv(rocksdb::Env::Default()));
    return *memory_->GetFileSystem();
  }

  const Folder& folder_;
  std::unique_ptr<rocksdb::Env> memory_;
};

// After a failure RocksDB sleeps for a second, which would only keep the store locked.
class Sleepless final : public rocksdb::SystemClockWrapper {
 public:
  Sleepless() : SystemClockWrapper(Default()) {}

  const char* Name() const override { return "longreach"; }
  void SleepForMicroseconds(int) override {}
};

class Environment final : public rocksdb::EnvWrapper {
 public:
  explicit Environment(const std::shared_ptr<Files>& files) : EnvWrapper(rocksdb::NewCompositeEnv(files)) {
    file_system_ = files;
    system_clock_ = std::make_shared<Sleepless>();
  }

  const char* Name() const override { return "longreach"; }
};

}  // namespace

std::unique_ptr<rocksdb::Env> make_rocks_env(const Folder& folder) {
  return std::make_unique<Environment>(std::make_shared<Files>(folder));
}

}  // namespace longreach::storage
