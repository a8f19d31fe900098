#include "storage/catalogue.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <rocksdb/db.h>

#include "storage/codec.h"
#include "storage/rocks_env.h"

namespace longreach::storage {
namespace {

constexpr char kPagePrefix = 'p';
constexpr char kContextPrefix = 'c';
// Written with the pages of a rebuild. RocksDB would take some ruins for an empty database.
constexpr const char* kWholeKey = "whole";
// Each commit adds a table, and each opening reads the ends of them all.
constexpr std::size_t kMostTables = 4;

std::string key_of(const Digest& key) { return kPagePrefix + FieldWriter().digest(key).bytes(); }
std::string key_of(ContextId id) { return kContextPrefix + FieldWriter().number(id).bytes(); }

PageRecord decode_page(FieldReader value) {
  return {{{value.number<std::uint64_t>(), value.number()}, value.number()}, value.number<bool>()};
}

class Silence final : public rocksdb::Logger {
 public:
  Silence() : Logger(rocksdb::InfoLogLevel::HEADER_LEVEL) {}
  using Logger::Logv;
  void Logv(const char* /*format*/, va_list /*arguments*/) override {}
};

// For a small database that is open for milliseconds, and so does nothing in the background.
rocksdb::Options short_lived(rocksdb::Env& env) {
  rocksdb::Options options;
  options.env = &env;
  options.info_log = std::make_shared<Silence>();
  options.compression = rocksdb::kNoCompression;
  options.write_buffer_size = 1 << 20;
  options.num_levels = 2;
  options.disable_auto_compactions = true;
  options.max_file_opening_threads = 1;
  options.max_open_files = 64;  // Without a limit, an opening for reading is tried in two ways.
  options.skip_stats_update_on_db_open = options.skip_checking_sst_file_sizes_on_db_open = true;
  options.max_bgerror_resume_count = 0;
  options.stats_dump_period_sec = options.stats_persist_period_sec = 0;
  options.avoid_flush_during_shutdown = true;
  options.fail_if_options_file_error = false;
  options.db_host_id = "";
  // RocksDB cannot tell a torn append from damage, nor a file that was cut from one that is whole. So nothing
  // is appended: a commit bypasses the log, and writes a table and a new manifest, which a rename makes
  // current.
  options.max_manifest_file_size = 1;
  return options;
}

}  // namespace

class Catalogue::Database {
 public:
  enum class Access { kRead, kWrite, kCreate };

  explicit Database(const Folder& folder) : folder_(folder), env_(make_rocks_env(folder)) {}
  Database(const Folder& folder, Transient)
      : folder_(folder), env_(rocksdb::NewMemEnv(rocksdb::Env::Default())), transient_(true) {}

  void open(Access access) {
    db_.reset();
    rocksdb::Options options = short_lived(*env_);
    options.create_if_missing = access == Access::kCreate;
    rocksdb::DB* opened = nullptr;
    check(access == Access::kRead ? rocksdb::DB::OpenForReadOnly(options, kCatalogueFolder, &opened)
                                  : rocksdb::DB::Open(options, kCatalogueFolder, &opened));
    db_.reset(opened);
    writable_ = access != Access::kRead;
  }

  std::optional<std::string> get(const std::string& key) const {
    std::string value;
    const rocksdb::Status status = db_->Get({}, key, &value);
    if (status.IsNotFound()) return std::nullopt;
    check(status);
    return value;
  }

  // Calls visit(key, value), with decoders, for each key that has this prefix.
  template <class Visit>
  void scan(char prefix, const Visit& visit) const {
    rocksdb::ReadOptions options;
    options.fill_cache = false;
    const std::unique_ptr<rocksdb::Iterator> entry(db_->NewIterator(options));
    for (entry->Seek({&prefix, 1}); entry->Valid() && entry->key()[0] == prefix; entry->Next()) {
      visit(FieldReader(entry->key().ToStringView().substr(1)), FieldReader(entry->value().ToStringView()));
    }
    check(entry->status());
  }

  void put(const std::string& key, const std::string& value) { check(batch_.Put(key, value)); }
  void erase(const std::string& key) { check(batch_.Delete(key)); }

  void commit() {
    if (batch_.Count() == 0) return;
    if (!writable_) open(Access::kWrite);
    rocksdb::WriteOptions unlogged;
    unlogged.disableWAL = true;
    check(db_->Write(unlogged, &batch_));
    check(db_->Flush({}));

    std::vector<rocksdb::LiveFileMetaData> tables;
    db_->GetLiveFilesMetaData(&tables);
    if (batch_.HasDelete() || tables.size() > kMostTables) {
      rocksdb::CompactRangeOptions everything;
      everything.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
      check(db_->CompactRange(everything, nullptr, nullptr));
    }
    batch_.Clear();
  }

  // A manifest also has the first and the last key of each table that its edit replaced.
  void scrub() {
    if (transient_) return;
    open(Access::kWrite);
    folder_.sync(kCatalogueFolder);
  }

  void check(const rocksdb::Status& status) const {
    if (status.ok()) return;
    if (status.IsNoSpace()) throw folder_.write_error(std::make_error_code(std::errc::no_space_on_device));
    throw CatalogueError(fmt::format(
        "cannot use the catalogue of the store in {}: {}\nCheck that disk, or choose another with --store.",
        folder_.path().string(), status.ToString()));
  }

 private:
  const Folder& folder_;
  std::unique_ptr<rocksdb::Env> env_;
  bool transient_ = false;
  std::unique_ptr<rocksdb::DB> db_;
  bool writable_ = false;
  rocksdb::WriteBatch batch_;
};

ContextRecord ContextRecord::of(const StoredInput& contents) {
  Hasher origin;
  origin.add(contents.input.model);
  // A file may come to have more images, as it may more text.
  for (const InputPart* last = nullptr; const InputPart& part : contents.input.parts) {
    if (part.role != kImageRole || last == nullptr || last->file != part.file)
      origin.add(part.role).add(part.file);
    last = &part;
  }
  return {contents.written, !contents.input.name.empty(), origin.digest(), contents.keys, contents.images};
}

Catalogue::Catalogue(const Folder& folder, Unopened) : database_(std::make_unique<Database>(folder)) {}

Catalogue::Catalogue(const Folder& folder) : Catalogue(folder, Unopened{}) {
  database_->open(Database::Access::kRead);
  if (!database_->get(kWholeKey)) database_->check(rocksdb::Status::Corruption("it is incomplete"));
}

Catalogue::Catalogue(const Folder& folder, Transient)
    : database_(std::make_unique<Database>(folder, Transient{})) {
  create_from_segments(folder);
}

Catalogue::~Catalogue() = default;

void Catalogue::rebuild(const Folder& folder) {
  const std::filesystem::path home = kCatalogueFolder;
  std::vector<std::string> names;
  if (folder.file_system().list(folder.path() / home, names) == -ENOTDIR) folder.remove(home);
  folder.make(home);
  // A crash here leaves the old catalogue or a ruin. The first rename of the new one syncs these removals.
  for (const std::string& name : folder.list(home)) folder.remove(home / name);
  Catalogue(folder, Unopened{}).create_from_segments(folder);
}

void Catalogue::create_from_segments(const Folder& folder) {
  for (const SegmentId& id : list_segments(folder)) {
    const std::optional<File> segment = File::open_if_present(folder, id.name(), O_RDONLY);
    if (!segment) continue;
    segment->sync();
    const std::int64_t slots = segment->size() / id.slot_bytes;
    for (Place place{id, 0}; place.slot < slots; ++place.slot) {
      if (const auto header = read_page_header(*segment, place)) put(header->key, {place});
    }
  }
  database_->put(kWholeKey, {});
  database_->open(Database::Access::kCreate);
  commit();
}

std::optional<PageRecord> Catalogue::find_page(const Digest& key) const {
  const std::optional<std::string> value = database_->get(key_of(key));
  if (!value) return std::nullopt;
  return decode_page(FieldReader(*value));
}

std::map<Digest, PageRecord> Catalogue::pages() const {
  std::map<Digest, PageRecord> records;
  database_->scan(kPagePrefix,
                  [&](FieldReader key, FieldReader value) { records[key.digest()] = decode_page(value); });
  return records;
}

std::map<ContextId, ContextRecord> Catalogue::contexts() const {
  std::map<ContextId, ContextRecord> records;
  database_->scan(kContextPrefix, [&](FieldReader key, FieldReader value) {
    ContextRecord& record = records[key.number<ContextId>()] = {value.number(), value.number<bool>(),
                                                                value.digest(), value.digests()};
    while (!value.at_end()) record.images.push_back(value.number<ImageId>());
  });
  return records;
}

void Catalogue::put(const Digest& key, const PageRecord& record) {
  const auto& [segment, slot] = record.place;
  database_->put(key_of(key), FieldWriter()
                                  .number(segment.number)
                                  .number(segment.slot_bytes)
                                  .number(slot)
                                  .number(record.damaged)
                                  .bytes());
}

void Catalogue::put(ContextId id, const ContextRecord& record) {
  FieldWriter value;
  value.number(record.last_use).number(record.saved).digest(record.origin).digests(record.keys);
  for (const ImageId image : record.images) value.number(image);
  database_->put(key_of(id), value.bytes());
}

void Catalogue::erase(const Digest& key) { database_->erase(key_of(key)); }
void Catalogue::erase(ContextId id) { database_->erase(key_of(id)); }
void Catalogue::commit() { database_->commit(); }
void Catalogue::scrub() { database_->scrub(); }

}  // namespace longreach::storage
