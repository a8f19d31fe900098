#include "storage/store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <utility>

#include "storage/ledger.h"
#include "storage/transaction.h"

namespace longreach::storage {
namespace {

StoredContext describe(const Folder& folder, const Ledger& ledger, ContextId id) {
  const auto& [record, input_bytes, in_use] = ledger.contexts().at(id);
  StoredContext context{.id = id,
                        .in_use = in_use,
                        .pages = std::ssize(record.keys),
                        .bytes = input_bytes + ledger.rows_bytes(id)};
  context.last_use += std::chrono::nanoseconds(record.last_use);
  if (std::optional<StoredInput> contents = read_input(folder, id, Texts::kSkip)) {
    context.input = std::move(contents->input);
    context.readable = true;
    context.tokens = contents->tokens;
  }
  for (const Digest& key : record.keys) {
    if (const auto page = ledger.pages().find(key); page != ledger.pages().end()) {
      ++(page->second.damaged ? context.damaged_pages : context.stored_pages);
      context.bytes += page->second.place.segment.slot_bytes;
    } else if (ledger.is_lost(key)) {
      ++context.damaged_pages;
    }
  }
  return context;
}

// A removal that failed may have cut or deleted segments, and not synced them.
void sync_segments(const Folder& folder) {
  for (const SegmentId& id : list_segments(folder)) File(folder, id.name(), O_RDONLY).sync();
  folder.sync(kSegmentsFolder);
}

// On a full disk the catalogue keeps its hashes of what was removed, until a later commit finds them lost.
void forget(Catalogue& catalogue) try {
  catalogue.commit();
  catalogue.scrub();
} catch (const StoreError& error) {
  if (!error.disk_full()) throw;
}

}  // namespace

Store::Store(std::filesystem::path path, Warn warn, FileSystem& file_system)
    : folder_(std::move(path), file_system), warn_(warn ? std::move(warn) : [](std::string_view) {}) {}

std::vector<StoredContext> Store::list() const {
  std::vector<StoredContext> contexts;
  if (!store_exists(folder_)) return contexts;
  const auto describe_all = [&](const Transaction& transaction) {
    const Ledger ledger(folder_, transaction.catalogue);
    for (const auto& [id, context] : ledger.contexts()) contexts.push_back(describe(folder_, ledger, id));
  };
  transact(folder_, warn_, describe_all, Work::kHousekeeping);
  std::ranges::stable_sort(contexts, std::greater(), &StoredContext::last_use);
  return contexts;
}

Input Store::read(std::uint64_t id) const {
  if (store_exists(folder_)) {
    if (std::optional<StoredInput> contents = read_input(folder_, id, Texts::kLoad))
      return std::move(contents->input);
  }
  throw DamageError(fmt::format("{} is missing or damaged\nAsk of the original text to store it again.",
                                (folder_.path() / input_name(id)).string()));
}

void Store::remove(std::span<const std::uint64_t> ids) const {
  if (!store_exists(folder_)) return;
  const auto remove_all = [&](const Transaction& transaction) {
    Ledger ledger(folder_, transaction.catalogue);
    for (const ContextId id : ids) {
      if (ledger.contexts().contains(id) && ledger.contexts().at(id).in_use) {
        throw StoreError(fmt::format(
            "{:016x} is in use by a running command, so nothing was removed\nEnd that command first.", id));
      }
      ledger.drop(id);
    }
    ledger.sweep();
    ledger.commit_files();
    sync_segments(folder_);
    forget(transaction.catalogue);
  };
  transact(folder_, warn_, remove_all, Work::kHousekeeping);
}

// The reading is done without the lock, so a page that fails counts only if it still has the same place.
std::vector<StoredContext> Store::verify(
    const std::function<void(std::int64_t, std::int64_t)>& progress) const {
  if (!store_exists(folder_)) return {};
  std::multimap<Place, Digest> pages;
  transact(folder_, warn_, [&](const Transaction& transaction) {
    for (const auto& [key, page] : transaction.catalogue.pages()) pages.emplace(page.place, key);
  });
  std::int64_t total = 0;
  for (const auto& [place, key] : pages) total += place.segment.slot_bytes;

  std::map<Digest, PageRecord> verdicts;
  std::int64_t done = 0;
  for (const auto& [place, key] : pages) {
    progress(done, total);
    const std::optional<File> segment = File::open_if_present(folder_, place.segment.name(), O_RDONLY);
    verdicts[key] = {place, !segment || !verify_page(*segment, place, key)};
    done += place.segment.slot_bytes;
  }
  transact(folder_, warn_, [&](const Transaction& transaction) {
    for (const auto& [key, named] : transaction.catalogue.pages()) {
      const auto verdict = verdicts.find(key);
      if (verdict != verdicts.end() && verdict->second.place == named.place &&
          verdict->second.damaged != named.damaged) {
        transaction.catalogue.put(key, verdict->second);
      }
    }
    transaction.catalogue.commit();
  });

  std::vector<StoredContext> contexts = list();
  for (StoredContext& context : contexts) {
    context.readable = read_input(folder_, context.id, Texts::kCheck).has_value();
  }
  return contexts;
}

std::int64_t Store::disk_bytes() const {
  constexpr std::int64_t kStatBlockBytes = 512;
  std::int64_t total = 0;
  for (const char* part : {kSegmentsFolder, kInputsFolder, kImagesFolder, kCatalogueFolder}) {
    std::vector<std::string> names;
    folder_.file_system().list(folder_.path() / part, names);
    for (const std::string& name : names) {
      struct stat status {};
      if (stat((folder_.path() / part / name).c_str(), &status) == 0)
        total += status.st_blocks * kStatBlockBytes;
    }
  }
  return total;
}

}  // namespace longreach::storage
