#include "storage/store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "storage/audit.h"
#include "storage/inventory.h"
#include "storage/journal.h"
#include "storage/locations.h"
#include "storage/migration.h"
#include "storage/reservation.h"
#include "storage/state_table.h"
#include "storage/weights_file.h"

namespace longreach::storage {
namespace {

std::chrono::system_clock::time_point time_of(std::int64_t nanoseconds) {
  return std::chrono::system_clock::time_point(std::chrono::nanoseconds(nanoseconds));
}

StoredContext describe(const Inventory& inventory, ContextId id, const Inventory::Context& context) {
  StoredContext described{.id = id,
                          .readable = !context.has_input || context.label,
                          .in_use = context.files.in_use,
                          .pages = std::ssize(context.keys),
                          .bytes = context.files.bytes + inventory.rows_bytes(context),
                          .last_use = time_of(context.record.last_use)};
  if (context.label) {
    described.input = context.label->input;
    described.tokens = context.label->tokens;
  }
  for (const Digest& key : context.keys) {
    if (const auto page = inventory.pages.find(key); page != inventory.pages.end()) {
      ++(page->second.damaged ? described.damaged_pages : described.stored_pages);
      described.bytes += page->second.place.segment.slot_bytes;
    } else if (inventory.lost.contains(key)) {
      ++described.damaged_pages;
    }
  }
  return described;
}

void add_journal(const Shelf& shelf, Texts texts, StoredContext& context, const Warn& warn) try {
  std::optional<JournalContents> journal = shelf.read(context.id, texts);
  if (!journal) return;
  context.input = std::move(journal->input);
  context.readable = true;
  context.tokens = journal->state.tokens;
  context.pages = std::max(context.pages, journal->state.pages);
  context.last_use = std::max(context.last_use, time_of(journal->state.written));
  context.lost_records = journal->lost_records;
  if (shelf.name != std::string_view(kSavedFolder)) return;
  const ContextFiles files = look_at_context(shelf.folder, context.id, shelf.name);
  context.bytes += files.bytes;
  context.in_use |= files.in_use;
} catch (const StoreError& error) {
  context.readable = false;
  warn(fmt::format("{} cannot be read: {}", (shelf.folder.path() / shelf.file(context.id)).string(),
                   error.cause() ? error.cause().message() : error.what()));
}

// With their sizes. A context in use may be writing one of its own.
std::map<RowsId, std::int64_t> idle_states(const Inventory& inventory) {
  std::map<RowsId, std::int64_t> states;
  for (const auto& [id, context] : inventory.contexts) {
    for (const RowsId& state : context.states) states[state] = inventory.rows.at(state);
  }
  for (const auto& [id, context] : inventory.contexts) {
    if (!context.files.in_use) continue;
    for (const RowsId& state : context.states) states.erase(state);
  }
  return states;
}

// Deletes the suspects that are still damaged, since a command may have written them meanwhile. Returns how
// many each context had.
std::map<ContextId, std::int64_t> drop_damaged_states(const Folder& folder, Catalogue& catalogue,
                                                      std::set<RowsId> suspects) {
  Ledger ledger(folder, catalogue);
  const Inventory inventory(folder, ledger);
  std::erase_if(suspects, [&, idle = idle_states(inventory)](const RowsId& state) {
    return !idle.contains(state) || !is_damaged_state(folder, state);
  });
  std::map<ContextId, std::int64_t> counts;
  for (const auto& [id, context] : inventory.contexts) {
    for (const RowsId& state : context.states) counts[id] += suspects.contains(state) ? 1 : 0;
  }
  ledger.call_for_audit();
  for (const RowsId& state : suspects) folder.remove(state.name());
  return counts;
}

// An audit needs room, and no older program at work. Housekeeping can do without one.
template <class Audit>
void try_audit(const Audit& action) try {
  action();
} catch (const StoreError& error) {
  if (!error.unwritable() && error.cause() != std::errc::device_or_resource_busy) throw;
}

}  // namespace

Store::Store(std::filesystem::path path, Warn warn, FileSystem& file_system)
    : folder_(std::move(path), file_system),
      data_(data_folder(folder_.path()), file_system),
      warn_(warn ? std::move(warn) : [](std::string_view) {}) {}

std::vector<StoredContext> Store::list() const { return describe_all(false); }

std::vector<StoredContext> Store::describe_all(bool checks_texts) const {
  const Texts texts = checks_texts ? Texts::kCheck : Texts::kSkip;
  const bool exists = store_exists(folder_);
  move_saved_journals(folder_, warn_);
  std::map<ContextId, StoredContext> found;
  bool needs_audit = false;
  const auto take_stock = [&](const Transaction& transaction) {
    const Ledger ledger(folder_, transaction.catalogue);
    const Inventory inventory(folder_, ledger);
    found.clear();
    needs_audit = !ledger.is_balanced();
    for (const auto& [id, context] : inventory.contexts) {
      if (context.has_input || context.files.bytes > 0) found[id] = describe(inventory, id, context);
      needs_audit |= context.label && !context.label->input.name.empty() && !context.files.in_use;
    }
  };
  if (exists) transact(folder_, warn_, take_stock, Work::kHousekeeping);
  if (needs_audit) {
    try_audit([&] {
      transact(folder_, warn_, [&](const Transaction& transaction) {
        audit(folder_, transaction, warn_);
        take_stock(transaction);
      });
    });
  }

  for (auto& [id, context] : found) {
    if (checks_texts && !context.input.parts.empty())
      context.readable = read_input(folder_, id, texts).has_value();
    add_journal({folder_, kInputsFolder}, texts, context, warn_);
  }
  for (const ContextId id : list_contexts(data_, kSavedFolder)) {
    StoredContext& context = found[id];
    context.id = id;
    add_journal({data_, kSavedFolder}, texts, context, warn_);
    // It was saved, whatever has become of its heading.
    if (context.input.name.empty()) context.input.name = fmt::format("{:016x}", id);
  }
  std::vector<StoredContext> contexts;
  contexts.reserve(found.size());
  for (auto& [id, context] : found) contexts.push_back(std::move(context));
  std::ranges::stable_sort(contexts, std::greater(), &StoredContext::last_use);
  return contexts;
}

Input Store::read(std::uint64_t id) const {
  const bool exists = store_exists(folder_);
  for (const Shelf& shelf : {Shelf{data_, kSavedFolder}, Shelf{folder_, kInputsFolder}}) {
    if (std::optional<JournalContents> journal = shelf.read(id, Texts::kLoad)) {
      shelf.warn_of_loss(id, *journal, warn_);
      return std::move(journal->input);
    }
  }
  if (std::optional<StoredInput> contents = exists ? read_input(folder_, id, Texts::kLoad) : std::nullopt)
    return std::move(contents->input);
  throw DamageError(fmt::format("{} is missing or damaged\nAsk of the original text to store it again.",
                                (folder_.path() / input_name(id)).string()));
}

void Store::remove(std::span<const std::uint64_t> ids) const {
  const auto remove_saved = [&] {
    const Shelf shelf{data_, kSavedFolder};
    const bool any = !data_.list(shelf.name).empty();
    const std::optional<File> lock = any ? std::optional(shelf.lock(warn_)) : std::nullopt;
    for (const ContextId id : ids) {
      if (look_at_context(folder_, id).in_use || look_at_context(data_, id, shelf.name).in_use) {
        throw StoreError(fmt::format(
            "{:016x} is in use by a running command, so nothing was removed\nEnd that command first.", id));
      }
    }
    if (!any) return;
    for (const ContextId id : ids) remove_context(data_, id, shelf.name);
    data_.remove(shelf.unfinished());
    data_.sync(shelf.name);
  };
  const auto remove_uncatalogued = [&] {
    remove_saved();
    for (const WeightsFile& file : storage::list_weights(folder_)) {
      if (std::ranges::count(ids, file.id) > 0) folder_.remove(weights_name(file.id));
    }
  };
  if (!store_exists(folder_)) return remove_uncatalogued();
  const auto remove_all = [&](const Transaction& transaction) {
    remove_uncatalogued();
    Ledger ledger(folder_, transaction.catalogue);
    ledger.call_for_audit();
    Inventory inventory(folder_, ledger);
    for (const ContextId id : ids) inventory.drop(id);
    inventory.sweep();
  };
  transact(folder_, warn_, remove_all, Work::kHousekeeping);
  // On a full disk the catalogue keeps its hashes of what was removed, until a later audit.
  try_audit([&] {
    transact(folder_, warn_, [&](const Transaction& transaction) {
      audit(folder_, transaction, warn_);
      transaction.catalogue.scrub();
    });
  });
}

// The reading is done without the lock, so a page that fails counts only if it still has the same place.
std::vector<StoredContext> Store::verify(
    const std::function<void(std::int64_t, std::int64_t)>& progress) const {
  if (!store_exists(folder_)) return describe_all(true);
  std::multimap<Place, Digest> pages;
  std::map<RowsId, std::int64_t> states;
  transact(folder_, warn_, [&](const Transaction& transaction) {
    for (const auto& [key, page] : transaction.catalogue.pages()) pages.emplace(page.place, key);
    states = idle_states(Inventory(folder_, Ledger(folder_, transaction.catalogue)));
  });
  std::int64_t total = 0;
  for (const auto& [place, key] : pages) total += place.segment.slot_bytes;
  for (const auto& [state, bytes] : states) total += bytes;

  std::map<Digest, PageRecord> verdicts;
  std::int64_t done = 0;
  for (const auto& [place, key] : pages) {
    progress(done, total);
    const std::optional<File> segment = File::open_if_present(folder_, place.segment.name(), O_RDONLY);
    verdicts[key] = {place, !segment || !verify_page(*segment, place, key)};
    done += place.segment.slot_bytes;
  }
  std::set<RowsId> suspects;
  for (const auto& [state, bytes] : states) {
    progress(std::exchange(done, done + bytes), total);
    if (is_damaged_state(folder_, state)) suspects.insert(state);
  }
  std::map<ContextId, std::int64_t> damaged_states;
  transact(folder_, warn_, [&](const Transaction& transaction) {
    for (const auto& [key, named] : transaction.catalogue.pages()) {
      const auto verdict = verdicts.find(key);
      if (verdict != verdicts.end() && verdict->second.place == named.place &&
          verdict->second.damaged != named.damaged) {
        transaction.catalogue.put(key, verdict->second);
      }
    }
    transaction.catalogue.commit();
    if (!suspects.empty()) damaged_states = drop_damaged_states(folder_, transaction.catalogue, suspects);
  });
  std::vector<StoredContext> contexts = describe_all(true);
  for (StoredContext& context : contexts) context.damaged_states = damaged_states[context.id];
  return contexts;
}

std::vector<StoredWeights> Store::list_weights() const {
  read_marker(folder_);  // A newer store is refused.
  std::vector<StoredWeights> all;
  for (const WeightsFile& file : storage::list_weights(folder_)) {
    const WeightsLabel label = file.label.value_or(WeightsLabel());
    all.push_back({file.id, label.model, label.form, file.bytes, time_of(file.last_use), file.in_use});
  }
  std::ranges::reverse(all);
  return all;
}

std::vector<StoredWeights> Store::verify_weights(
    const std::function<void(std::int64_t, std::int64_t)>& progress) const {
  std::vector<StoredWeights> all = list_weights();
  std::int64_t total = 0;
  for (const StoredWeights& weights : all) total += weights.bytes;
  std::int64_t done = 0;
  for (StoredWeights& weights : all) {
    weights.damaged = has_damaged_weights(
        folder_, weights.id, [&] { progress(std::exchange(done, done + kWeightsChunkBytes), total); });
  }
  return all;
}

std::int64_t Store::disk_bytes() const {
  constexpr std::int64_t kStatBlockBytes = 512;
  std::int64_t total = 0;
  for (const std::filesystem::path& part :
       {folder_.path() / kSegmentsFolder, folder_.path() / kInputsFolder, folder_.path() / kImagesFolder,
        folder_.path() / kWeightsFolder, folder_.path() / kCatalogueFolder, data_.path() / kSavedFolder}) {
    std::vector<std::string> names;
    folder_.file_system().list(part, names);
    for (const std::string& name : names) {
      struct stat status {};
      if (stat((part / name).c_str(), &status) == 0) total += status.st_blocks * kStatBlockBytes;
    }
  }
  return total;
}

// It takes no lock, so a commit in between can make the catalogue fail.
std::int64_t Store::counted_bytes() const try {
  Catalogue catalogue(folder_);
  const Ledger ledger(folder_, catalogue);
  return ledger.is_balanced()
             ? *ledger.total() + uncounted_bytes(folder_) + weights_bytes(folder_) + kLeaseBytes
             : disk_bytes();
} catch (const StoreError&) {
  return disk_bytes();
}

}  // namespace longreach::storage
