#include "storage/catalogue.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <rocksdb/db.h>

#include "storage/codec.h"
#include "storage/rocks_env.h"

namespace longreach::storage {
namespace {

constexpr const char* kPagePrefix = "p";
// Written with the pages of a rebuild. RocksDB would take some ruins for an empty database.
constexpr const char* kWholeKey = "whole";
// Each commit adds a table, and each opening reads the ends of them all.
constexpr std::size_t kTablesPerMerge = 4;
constexpr std::size_t kLongestKey = 64;

std::string key_of(const Digest& key) { return kPagePrefix + FieldWriter().digest(key).bytes(); }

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
  options.skip_stats_update_on_db_open = true;
  options.max_bgerror_resume_count = 0;
  options.stats_dump_period_sec = options.stats_persist_period_sec = 0;
  options.avoid_flush_during_shutdown = true;
#if LONGREACH_ROCKSDB < 1002
  options.fail_if_options_file_error = false;
#endif
  options.db_host_id = "";
  // RocksDB cannot tell a torn append from damage, nor a file that was cut from one that is whole. So nothing
  // is appended: a commit bypasses the log, and writes a table and a new manifest, which a rename makes
  // current.
  options.max_manifest_file_size = 1;
#if LONGREACH_ROCKSDB >= 1009
  options.max_manifest_space_amp_pct = 0;  // Else the size above is only the least that it may choose.
#endif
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
#if LONGREACH_ROCKSDB >= 1000
    std::unique_ptr<rocksdb::DB> opened;
#else
    rocksdb::DB* opened = nullptr;
#endif
    check(access == Access::kRead ? rocksdb::DB::OpenForReadOnly(options, kCatalogueFolder, &opened)
                                  : rocksdb::DB::Open(options, kCatalogueFolder, &opened));
    db_ = std::unique_ptr<rocksdb::DB>(std::move(opened));  // NOLINT(performance-move-const-arg)
    writable_ = access != Access::kRead;
  }

  std::optional<std::string> get(const std::string& key) const {
    std::string value;
    const rocksdb::Status status = db_->Get({}, key, &value);
    if (status.IsNotFound()) return std::nullopt;
    check(status);
    return value;
  }

  std::unique_ptr<rocksdb::Iterator> iterator(const rocksdb::Slice& end) const {
    rocksdb::ReadOptions options;
    options.iterate_upper_bound = &end;
    return std::unique_ptr<rocksdb::Iterator>(db_->NewIterator(options));
  }

  void commit(rocksdb::WriteBatch& batch) {
    if (!writable_) open(Access::kWrite);
    rocksdb::WriteOptions unlogged;
    unlogged.disableWAL = true;
    check(db_->Write(unlogged, &batch));
    check(db_->Flush({}));
    merge_tables();
  }

  void scrub() {
    if (transient_) return;
    if (!writable_) open(Access::kWrite);
    merge_all();
    // A manifest also has the first and the last key of each table that its edit replaced.
    open(Access::kWrite);
    folder_.sync(kCatalogueFolder);
  }

  void check(const rocksdb::Status& status) const {
    if (status.ok()) return;
    // RocksDB passes some failures on only as text.
    const std::error_code full = std::make_error_code(std::errc::no_space_on_device);
    if (status.ToString().find(full.message()) != std::string::npos) throw folder_.write_error(full);
    throw CatalogueError(fmt::format(
        "cannot use the catalogue of the store in {}: {}\nCheck that disk, or choose another with --store.",
        folder_.path().string(), status.ToString()));
  }

 private:
  // The newest tables are merged with those that are not much larger than they are together. So an entry is
  // written again only each time that its table has grown by half, and the tables stay few.
  void merge_tables() {
    rocksdb::ColumnFamilyMetaData tables;
    db_->GetColumnFamilyMetaData(&tables);
    std::vector<std::string> newest;
    std::uint64_t bytes = 0;
    for (const rocksdb::SstFileMetaData& table : tables.levels[0].files) {
      if (bytes > 0 && table.size > 2 * bytes) break;
      newest.push_back(table.name);
      bytes += table.size;
    }
    if (newest.size() < kTablesPerMerge) return;
    if (newest.size() == tables.levels[0].files.size() && tables.levels[1].size <= 2 * bytes)
      return merge_all();
    rocksdb::CompactionOptions plain;
    plain.compression = rocksdb::kNoCompression;
    check(db_->CompactFiles(plain, newest, 0));
  }

  void merge_all() {
    rocksdb::CompactRangeOptions everything;
    everything.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
    check(db_->CompactRange(everything, nullptr, nullptr));
  }

  const Folder& folder_;
  std::unique_ptr<rocksdb::Env> env_;
  bool transient_ = false;
  std::unique_ptr<rocksdb::DB> db_;
  bool writable_ = false;
};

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
  put(kWholeKey, "");
  database_->open(Database::Access::kCreate);
  commit();
}

std::optional<PageRecord> Catalogue::find_page(const Digest& key) const {
  const std::optional<std::string> value = get(key_of(key));
  if (!value) return std::nullopt;
  return decode_page(FieldReader(*value));
}

std::map<Digest, PageRecord> Catalogue::pages() const {
  std::map<Digest, PageRecord> records;
  scan(kPagePrefix, [&](std::string_view key, std::string_view value) {
    records[FieldReader(key.substr(1)).digest()] = decode_page(FieldReader(value));
    return true;
  });
  return records;
}

void Catalogue::put(const Digest& key, const PageRecord& record) {
  const auto& [segment, slot] = record.place;
  put(key_of(key), FieldWriter()
                       .number(segment.number)
                       .number(segment.slot_bytes)
                       .number(slot)
                       .number(record.damaged)
                       .bytes());
}

void Catalogue::erase(const Digest& key) { erase(key_of(key)); }

std::optional<std::string> Catalogue::get(const std::string& key) const {
  const auto change = changes_.find(key);
  return change != changes_.end() ? change->second : database_->get(key);
}

void Catalogue::scan(const std::string& prefix, const Visit& visit, const std::string& after) const {
  const std::string first = after.empty() ? prefix : after + '\0';
  const std::string end = prefix + std::string(kLongestKey, '\xff');
  const rocksdb::Slice bound(end);
  const std::unique_ptr<rocksdb::Iterator> stored = database_->iterator(bound);
  stored->Seek(first);
  for (auto change = changes_.lower_bound(first);;) {
    database_->check(stored->status());
    const bool changed = change != changes_.end() && change->first < end &&
                         (!stored->Valid() || stored->key().compare(change->first) >= 0);
    if (changed) {
      if (change->second && !visit(change->first, *change->second)) return;
      if (stored->Valid() && stored->key() == change->first) stored->Next();
      ++change;
    } else {
      if (!stored->Valid() || !visit(stored->key().ToStringView(), stored->value().ToStringView())) return;
      stored->Next();
    }
  }
}

void Catalogue::commit() {
  if (changes_.empty()) return;
  rocksdb::WriteBatch batch;
  for (const auto& [key, value] : changes_)
    database_->check(value ? batch.Put(key, *value) : batch.Delete(key));
  database_->commit(batch);
  changes_.clear();
}

void Catalogue::scrub() { database_->scrub(); }

}  // namespace longreach::storage
