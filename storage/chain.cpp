#include "storage/chain.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "storage/audit.h"

namespace longreach::storage {
namespace {

// Room is made for a quarter as much as has been written, up to this, so that a text that is stopped has
// evicted little for nothing, and one that is read fast seldom waits for a transaction.
constexpr std::int64_t kLargestStepBytes = 128 << 20;
// A conversation's text may grow by this much before the catalogue hears of it.
constexpr std::int64_t kTextSlackBytes = 64 << 10;

void require_sense(const PageSource& source) {
  if (source.page_tokens <= 0 || source.page_tokens > kMostPageTokens)
    throw std::invalid_argument("a page needs tokens, and no more than its header has room for");
  for (const Lane& lane : source.lanes) {
    if (lane.body_bytes <= 0 || lane.body_bytes % kSectorBytes != 0)
      throw std::invalid_argument("a page needs a body of whole sectors");
  }
}

// Returns whether any was new.
bool add_images(std::vector<ImageId>& ids, std::span<const RowsShape> images) {
  const std::size_t before = ids.size();
  std::set<ImageId> known(ids.begin(), ids.end());
  for (const RowsShape& shape : images) {
    if (known.insert(shape.id.image).second) ids.push_back(shape.id.image);
  }
  return ids.size() > before;
}

// Asking of a log as it grows must not leave a copy of it each time.
std::set<ContextId> find_outgrown(const Folder& folder, const Ledger& ledger, const StoredInput& grown) {
  const Digest origin = origin_of(grown.input);
  std::set<ContextId> outgrown;
  for (std::size_t pages = 0; pages <= grown.keys.size(); ++pages) {
    const std::optional<ContextId> id =
        ledger.find_by_tip(tip_of(origin, std::span(grown.keys).first(pages)));
    if (!id) continue;
    const std::vector<ImageId> images = read_input(folder, *id, Texts::kSkip).value_or(StoredInput()).images;
    if (std::ranges::mismatch(images, grown.images).in1 == images.end()) outgrown.insert(*id);
  }
  return outgrown;
}

}  // namespace

Chain::Chain(const Folder& folder, const StoreLimits& limits, Input input, const PageSource& source,
             const Warn& warn, std::optional<ContextId> predecessor)
    : folder_(folder),
      lanes_(std::ssize(source.lanes)),
      page_tokens_(source.page_tokens),
      transient_(input.transient),
      grows_(source.growth.has_value()),
      states_(source.states) {
  require_sense(source);
  StoredInput contents{.input = std::move(input), .tokens = std::ssize(source.tokens), .written = now()};
  for (const InputPart& part : contents.input.parts) {
    if (part.role == kImageRole) contents.images.push_back(image_id(part.text));
  }
  if (!grows_) {
    std::vector<ImageId> all = contents.images;
    add_images(all, source.images);
    contents.indexed.assign(all.begin() + std::ssize(contents.images), all.end());
  }
  const auto look = [&](Catalogue& catalogue, const Marker& marker) {
    table_.emplace(folder, source.lanes, page_tokens_, marker.seed, source.fingerprint, contents.input.salt);
    lost_ = table_->add(source.tokens, catalogue);
    states_.find(folder, *table_, 0);
    contents.keys = table_->keys(0);
    id_ = grows_ ? source.growth->id : transient_ ? random_number() : contents.id();
  };
  try {
    change(warn, [&](Ledger& ledger, const Marker& marker) {
      look(ledger.catalogue(), marker);
      known_ = ledger.find(id_).has_value();
      record_ = grows_ ? ContextRecord{contents.written} : ContextRecord::of(contents);
      if (grows_) add_images(record_.images, source.images);
      if (grows_) record_.bytes = growing_bytes(source.growth->text_bytes) + kTextSlackBytes;
      std::set<ContextId> replaced =
          record_.tip != Digest() ? find_outgrown(folder, ledger, contents) : std::set<ContextId>();
      if (predecessor) replaced.insert(*predecessor);
      reservation_.emplace(folder, limits, id_, record_.priority);
      enter(ledger, full_record(ledger, false), 0, source.images);
      if (transient_) return ledger.commit();
      grows_ ? keep_keys(0, false) : keep_input(contents, warn);
      // Their pages go at once, since the headers hold text that the user may have taken back.
      for (const ContextId id : replaced) {
        if (id != id_ && !look_at_context(folder, id).in_use) ledger.drop(id);
      }
      ledger.commit();
    });
  } catch (const StoreError& error) {
    const bool no_room = error.unwritable() || dynamic_cast<const CapError*>(&error) != nullptr;
    if (!no_room || !store_exists(folder)) throw;
    transact(folder, warn,
             [&](const Transaction& transaction) { look(transaction.catalogue, transaction.marker); });
    // With no page, it is text or images that there was no room for.
    if ((size() == 0 && !(grows_ && source.images.empty())) || lost_ > 0 ||
        table_->unplaced_bytes(size()) > 0)
      throw;
    // Nor may it leave behind the pages of what was taken back.
    const std::vector<Digest> had = grows_ ? KeyList::read_keys(folder, id_) : std::vector<Digest>();
    if (std::ranges::mismatch(had, contents.keys).in1 != had.end()) throw;
    unrecorded_ = std::current_exception();
    reservation_.reset();
    if (auto file = File::open_if_present(folder, grows_ ? keys_name(id_) : input_name(id_), O_RDONLY))
      input_.emplace(std::move(*file)).hold(1);
  }
  committer_.emplace(std::bind_front(&Chain::commit, this));
}

Chain::~Chain() {
  committer_.reset();
  const std::vector<SegmentId> segments = table_->segments();
  table_.reset();
  keys_.reset();
  input_.reset();
  try {
    if (failed_ || reservation_->has_placed() || transient_)
      with_ledger(
          folder_, [](std::string_view) {},
          [&](Ledger& ledger, const Marker&) {
            ledger.trim(segments);
            if (unrecorded_ && grows_) ledger.call_for_audit();  // Its owner may have written a journal.
          });
    if (!failed_) reservation_->end();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The next command's audit gives the room back.
  }
}

std::int64_t Chain::size() const {
  const std::lock_guard lock(table_mutex_);
  return table_->size();
}

PageTable::Page Chain::at(std::int64_t page) const {
  const std::lock_guard lock(table_mutex_);
  return (*table_)[page];
}

void Chain::change(const Warn& warn, const std::function<void(Ledger&, const Marker&)>& body) {
  const std::lock_guard lock(transaction_mutex_);
  const bool failed_before = std::exchange(failed_, true);
  with_ledger(folder_, warn, body);
  failed_ = failed_before;
}

Reservation::Need Chain::need(const Ledger& ledger) const {
  const std::int64_t unplaced = table_->unplaced_bytes(table_->size());
  // Only a conversation answers before all of its text is read.
  return {table_->unclaimed_bytes(ledger), unplaced, grows_ || unplaced == 0};
}

ContextRecord Chain::full_record(const Ledger& ledger, bool with_claims) const {
  ContextRecord record = record_;
  if (with_claims) record.claims = ledger.find(id_).value_or(ContextRecord()).claims;
  const std::lock_guard lock(table_mutex_);
  states_.append_ids(record.images);
  return record;
}

// Claims the pages that it has found from `first` on, and makes room for all but the pages that it lacks.
void Chain::enter(Ledger& ledger, ContextRecord record, std::int64_t first,
                  std::span<const RowsShape> images) {
  const std::int64_t before = *ledger.total();
  std::vector<RowsShape> new_rows;
  if (!transient_) {
    for (std::int64_t page = first; page < table_->size(); ++page) {
      if ((*table_)[page].file != nullptr) record.claim((*table_)[page].place, page);
    }
    ledger.put(id_, record);
    std::ranges::copy_if(images, std::back_inserter(new_rows), std::bind_front(&Ledger::put_rows, &ledger));
  }
  const std::int64_t added = std::max<std::int64_t>(*ledger.total() - before, 0);
  if (added > 0 || need(ledger).unplaced > 0) reservation_->admit(ledger, need(ledger));
  if (lost_ > 0) ledger.call_for_audit();
  evicted_ += reservation_->make_room(ledger, need(ledger), added);
  for (const RowsShape& shape : new_rows) reserve_rows(folder_, shape);
}

void Chain::keep_input(const StoredInput& contents, const Warn& warn) {
  if (!read_input(folder_, id_, Texts::kCheck)) {
    const bool damaged = known_ && File::open_if_present(folder_, input_name(id_), O_RDONLY);
    write_input(folder_, contents);
    if (damaged) {
      warn(fmt::format("the copy of this text in the store in {} was damaged, and has been replaced",
                       folder_.path().string()));
    }
  }
  // Even if it was there: the command that made it may have been killed before it synced.
  folder_.sync(kInputsFolder);
  input_.emplace(folder_, input_name(id_), O_RDONLY).hold(1);
}

// Keys that are only added need not be durable until their pages are named.
void Chain::keep_keys(std::int64_t first, bool only_adds) {
  if (!keys_) keys_.emplace(folder_, id_);
  keys_->write_keys(first, table_->keys(first));
  if (only_adds) return;
  keys_->write_images(record_.images);
  keys_->file().sync();
  folder_.sync(kInputsFolder);
}

std::int64_t Chain::growing_bytes(std::int64_t text_bytes) const {
  constexpr std::int64_t kKeyBytes = sizeof(Digest);
  const std::int64_t images = std::ssize(record_.images);
  return growing_context_bytes(text_bytes + (table_->size() + images) * kKeyBytes, table_->size(), images);
}

// And not much more than that, as it has once its text is saved elsewhere.
bool Chain::has_room_for(std::int64_t text_bytes) const {
  const std::int64_t spare = record_.bytes - growing_bytes(text_bytes);
  return spare >= 0 && spare <= 2 * kTextSlackBytes;
}

void Chain::grow(std::int64_t kept, std::span<const std::int32_t> tokens, std::span<const RowsShape> images,
                 std::int64_t text_bytes, const Warn& warn) {
  const std::int64_t first = kept * lanes_;
  const bool cuts = first < size();
  bool new_images = false;
  {
    const std::lock_guard lock(transaction_mutex_);
    new_images = add_images(record_.images, images);
    const bool same_pages = !cuts && !new_images && std::ssize(tokens) < page_tokens_;
    if (same_pages && (unrecorded_ || has_room_for(text_bytes))) return;
  }
  if (unrecorded_) std::rethrow_exception(unrecorded_);
  if (cuts) committer_->flush(warn, true);
  change(warn, [&](Ledger& ledger, const Marker&) {
    const std::vector<SegmentId> segments = table_->segments();
    {
      const std::lock_guard lock(table_mutex_);
      table_->cut(first);
      lost_ = table_->add(tokens, ledger.catalogue());
      states_.find(folder_, *table_, kept);
    }
    if (!has_room_for(text_bytes)) record_.bytes = growing_bytes(text_bytes) + kTextSlackBytes;
    enter(ledger, full_record(ledger, !cuts), cuts ? 0 : first, images);
    keep_keys(first, !cuts && !new_images);
    if (cuts) ledger.trim(segments);
    ledger.commit();
  });
}

std::int64_t Chain::latest_state(std::int64_t pages) const {
  const std::lock_guard lock(table_mutex_);
  return states_.latest(pages);
}

std::optional<RowsShape> Chain::state(std::int64_t pages, int rank) const {
  const std::lock_guard lock(table_mutex_);
  return states_.shape(pages, rank);
}

bool Chain::add_state(std::int64_t pages, const Warn& warn) try {
  if (transient_ || unrecorded_ || latest_state(pages) == pages) return false;
  std::vector<RowsShape> shapes;
  change(warn, [&](Ledger& ledger, const Marker&) {
    {
      const std::lock_guard lock(table_mutex_);
      shapes = states_.add(*table_, pages);
    }
    enter(ledger, full_record(ledger, true), table_->size(), shapes);
    ledger.commit();
  });
  return !shapes.empty();
} catch (const CapError&) {
  // The text can do without it, and is only slower to reopen.
  lose_state(pages);
  return false;
} catch (...) {
  lose_state(pages);
  throw;
}

void Chain::lose_state(std::int64_t pages) {
  const std::lock_guard lock(table_mutex_);
  states_.erase(pages);
}

void Chain::place(std::int64_t page) {
  change(committer_->warn_later(), [&](Ledger& ledger, const Marker&) {
    if ((*table_)[page].file != nullptr) return;
    const std::int64_t ahead = std::min(placed_bytes_ / 4, kLargestStepBytes) / table_->slot_bytes(page);
    const std::int64_t end = std::min(table_->size(), ((page + ahead) / lanes_ + 1) * lanes_);
    const std::int64_t added = table_->unplaced_bytes(end);
    Reservation::Need next = need(ledger);
    next = {next.placed + added, next.unplaced - added, next.spills || next.unplaced == added};
    evicted_ += reservation_->make_room(ledger, next, added);
    ledger.commit();
    const std::lock_guard lock(table_mutex_);
    table_->place(end, ledger, transient_);
    placed_bytes_ += added;
  });
}

std::error_code Chain::write(std::int64_t page, std::span<std::byte> slot) try {
  if (at(page).file == nullptr) place(page);
  const PageTable::Page target = at(page);
  std::string tokens;
  {
    const std::lock_guard lock(table_mutex_);
    tokens = table_->tokens_of(page);
  }
  slot = slot.first(target.place.segment.slot_bytes);
  seal_page(slot, target.key, tokens);
  if (const std::error_code error = target.file->try_write(slot, target.place.offset())) return error;
  if (!transient_) committer_->add(page, grows_ && page >= size() - lanes_);
  return {};
} catch (const StoreError& error) {
  return error.cause() ? error.cause() : std::make_error_code(std::errc::io_error);
}

void Chain::commit(const std::vector<std::int64_t>& pages, const Warn& warn) {
  if (unrecorded_) return;  // It can only have repaired pages in their places.
  std::set<const File*> files;
  for (const std::int64_t page : pages) files.insert(at(page).file);
  for (const File* file : files) file->sync();
  change(warn, [&](Ledger& ledger, const Marker&) {
    if (keys_) keys_->file().sync();
    record_.last_use = now();
    ContextRecord record = full_record(ledger, true);
    for (const std::int64_t page : pages) {
      // If two commands read the same text, the first to finish a page names it. The record is written again,
      // since that command may have been killed before it was durable.
      const PageTable::Page& own = (*table_)[page];
      const std::optional<PageRecord> named = ledger.catalogue().find_page(own.key);
      const Place place = named && !named->damaged ? named->place : own.place;
      ledger.catalogue().put(own.key, {place});
      record.claim(place, page);
    }
    ledger.put(id_, record);
    ledger.commit();
    reservation_->update(need(ledger));
  });
}

}  // namespace longreach::storage
