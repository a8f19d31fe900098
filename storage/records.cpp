#include "storage/records.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "storage/codec.h"
#include "storage/lock.h"

namespace longreach::storage {
namespace {

constexpr std::string_view kRecordMagic = "longreach rec 1\n";
// The magic, two sizes and two digests.
constexpr std::int64_t kRecordHeaderBytes = 64;
constexpr std::int64_t kRecordPieceBytes = 64 << 10;
constexpr std::string_view kUnfinishedRecord = ".unfinished";

// It covers the name too, so that a record under another name fails.
Hasher record_hasher(std::string_view name) { return Hasher(digest_of(name).low); }

}  // namespace

struct Records::Impl {
  std::filesystem::path path_of(const std::string& name) const { return folder / name; }

  // The folder must be locked. A writer holds its file's lock from before anyone can see the file.
  void remove_unfinished() const {
    for (const std::string& name : root.list(folder)) {
      if (!name.ends_with(kUnfinishedRecord)) continue;
      const std::optional<File> file = File::open_if_present(root, path_of(name), O_RDWR);
      if (file && root.file_system().lock(file->descriptor()) == 0) root.remove(path_of(name));
    }
  }

  std::shared_ptr<const File> find(const std::string& name) const {
    if (!durable) {
      const std::scoped_lock lock(mutex);
      const auto found = nameless.find(name);
      return found != nameless.end() ? found->second : nullptr;
    }
    std::optional<File> file = File::open_if_present(root, path_of(name), O_RDONLY);
    return file ? std::make_shared<const File>(std::move(*file)) : nullptr;
  }

  DamageError damage(const std::string& name) const {
    return DamageError(fmt::format("{} is damaged", (root.path() / path_of(name)).string()));
  }

  const Folder root;
  const std::filesystem::path folder;
  const bool durable;
  const Warn warn;
  std::atomic<bool> path_synced;
  mutable std::recursive_mutex mutex;
  std::map<std::string, std::shared_ptr<const File>> nameless;
};

struct Records::Writer::Impl {
  Records::Impl& records;
  std::string name;
  Hasher hasher;
  std::shared_ptr<const File> file;
  std::filesystem::path unfinished;
  std::int64_t size = 0;
};

struct Records::Reader::Impl {
  const Records::Impl& records;
  std::string name;
  std::shared_ptr<const File> file;
  std::int64_t size = 0;
  Digest digest;
  std::string label;
};

Records::Records(std::filesystem::path root, std::string folder, Lifetime lifetime, Warn warn,
                 FileSystem& file_system)
    : impl_(new Impl{Folder(std::move(root), file_system), std::move(folder), lifetime == Lifetime::kDurable,
                     std::move(warn)}) {
  try {
    remove({});
  } catch (const StoreError& error) {  // What is there may still be read.
    if (!error.unwritable()) impl_->warn(error.what());
  }
}

Records::~Records() = default;

Records::Writer Records::create(const std::string& name) {
  const Folder& root = impl_->root;
  auto writer = std::make_unique<Writer::Impl>(Writer::Impl{*impl_, name, record_hasher(name)});
  root.make(impl_->durable ? impl_->folder : "");
  if (!impl_->durable) {
    writer->file = std::make_shared<const File>(root);
    return Writer(std::move(writer));
  }
  if (!impl_->path_synced) {
    root.sync_path();
    root.sync({});
    impl_->path_synced = true;
  }
  const File lock = lock_folder(root, impl_->folder, impl_->warn);
  writer->unfinished = impl_->path_of(fmt::format("{:016x}{}", random_number(), kUnfinishedRecord));
  writer->file = std::make_shared<const File>(root, writer->unfinished, O_RDWR | O_CREAT | O_EXCL);
  root.check(root.file_system().lock(writer->file->descriptor()));
  return Writer(std::move(writer));
}

std::optional<Records::Reader> Records::open(const std::string& name) const {
  auto reader = std::make_unique<Reader::Impl>(Reader::Impl{*impl_, name, impl_->find(name)});
  if (!reader->file) return std::nullopt;
  const std::int64_t room = reader->file->size() - kRecordHeaderBytes;
  if (room < 0) throw impl_->damage(name);
  std::string header(kRecordHeaderBytes, '\0');
  reader->file->read(room_of(header), 0);
  FieldReader fields(std::string_view(header).substr(kRecordMagic.size()));
  reader->size = fields.number();
  const std::int64_t label_bytes = fields.number();
  if (!header.starts_with(kRecordMagic) || reader->size < 0 || reader->size > room ||
      label_bytes != room - reader->size)
    throw impl_->damage(name);
  reader->digest = fields.digest();
  reader->label.resize(label_bytes);
  reader->file->read(room_of(reader->label), kRecordHeaderBytes + reader->size);
  if (record_hasher(name).add_bytes(bytes_of(reader->label)).digest() != fields.digest())
    throw impl_->damage(name);
  return Reader(std::move(reader));
}

bool Records::contains(const std::string& name) const { return impl_->find(name) != nullptr; }

std::vector<Records::Entry> Records::list() const {
  std::vector<Entry> entries;
  if (!impl_->durable) {
    const std::scoped_lock lock(impl_->mutex);
    for (const auto& [name, file] : impl_->nameless) entries.push_back({name, file->size()});
    return entries;
  }
  for (const std::string& name : impl_->root.list(impl_->folder)) {
    const std::filesystem::path path = impl_->root.path() / impl_->path_of(name);
    std::error_code gone;
    const auto bytes = static_cast<std::int64_t>(std::filesystem::file_size(path, gone));
    const auto touched = std::filesystem::last_write_time(path, gone);
    if (!gone && bytes >= 0 && !name.ends_with(kUnfinishedRecord)) entries.push_back({name, bytes, touched});
  }
  return entries;
}

void Records::touch(const std::string& name) {
  std::error_code ignored;  // On a read-only disk nothing is removed for its age either.
  if (impl_->durable)
    std::filesystem::last_write_time(impl_->root.path() / impl_->path_of(name),
                                     std::filesystem::file_time_type::clock::now(), ignored);
}

void Records::remove(std::span<const std::string> names) {
  if (!impl_->durable) {
    const std::scoped_lock lock(impl_->mutex);
    for (const std::string& name : names) impl_->nameless.erase(name);
    return;
  }
  const Folder& root = impl_->root;
  if (!File::open_if_present(root, impl_->folder, O_RDONLY)) return;
  const File lock = lock_folder(root, impl_->folder, impl_->warn);
  impl_->remove_unfinished();
  for (const std::string& name : names) root.remove(impl_->path_of(name));
  if (!names.empty()) root.sync(impl_->folder);
}

Records::Writer::Writer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Records::Writer::Writer(Writer&&) noexcept = default;

Records::Writer::~Writer() {
  if (!impl_ || impl_->unfinished.empty()) return;
  const Folder& root = impl_->records.root;
  root.file_system().remove(root.path() / impl_->unfinished);
}

void Records::Writer::append(std::string_view bytes) {
  impl_->file->write(bytes_of(bytes), kRecordHeaderBytes + impl_->size);
  impl_->hasher.add_bytes(bytes_of(bytes));
  impl_->size += std::ssize(bytes);
}

std::int64_t Records::Writer::size() const { return impl_->size; }

void Records::Writer::commit(std::string_view label, const std::optional<std::string>& source) {
  auto& [records, name, hasher, file, unfinished, size] = *impl_;
  FieldWriter fields;
  fields.number(size).number(label.size()).digest(hasher.digest());
  fields.digest(record_hasher(name).add_bytes(bytes_of(label)).digest());
  file->write(bytes_of(label), kRecordHeaderBytes + size);
  file->write(bytes_of(std::string(kRecordMagic) + fields.bytes()), 0);
  if (!records.durable) {
    const std::scoped_lock lock(records.mutex);
    if (!source || records.find(*source)) records.nameless[name] = file;
    return;
  }
  file->sync();
  const File lock = lock_folder(records.root, records.folder, records.warn);
  if (source && !records.find(*source)) return;
  records.root.rename(unfinished, records.path_of(name));
  unfinished.clear();
  records.root.sync(records.folder);
}

Records::Reader::Reader(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Records::Reader::Reader(Reader&&) noexcept = default;
Records::Reader::~Reader() = default;

const std::string& Records::Reader::label() const { return impl_->label; }

std::int64_t Records::Reader::size() const { return impl_->size; }

void Records::Reader::read(const std::function<void(std::string_view)>& on_piece) const {
  Hasher hasher = record_hasher(impl_->name);
  std::string piece;
  for (std::int64_t done = 0; done < size(); done += kRecordPieceBytes) {
    piece.resize(std::min(kRecordPieceBytes, size() - done));
    impl_->file->read(room_of(piece), kRecordHeaderBytes + done);
    hasher.add_bytes(bytes_of(piece));
    on_piece(piece);
  }
  if (hasher.digest() != impl_->digest) throw impl_->records.damage(impl_->name);
}

std::string Records::Reader::body() const {
  std::string bytes;
  bytes.reserve(size());
  read([&](std::string_view piece) { bytes += piece; });
  return bytes;
}

}  // namespace longreach::storage
