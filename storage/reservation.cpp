#include "storage/reservation.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "storage/journal.h"
#include "storage/size_text.h"
#include "storage/weights_file.h"

namespace longreach::storage {

Lease::Terms Reservation::terms(const Need& need) const {
  const std::int64_t spill = need.spills ? limits_.spill : 0;
  return {id_, kLeaseBytes + need.placed + spill, need.unplaced + limits_.spill - spill};
}

// A store other than the default holds its saved conversations.
std::int64_t uncounted_bytes(const Folder& folder) {
  std::int64_t bytes = kFixedOverheadBytes;
  for (const std::string& name : folder.list(kSavedFolder)) {
    const auto file = File::open_if_present(folder, std::filesystem::path(kSavedFolder) / name, O_PATH);
    bytes += file ? context_bytes(file->size(), 0, 0) : 0;
  }
  return bytes;
}

void Reservation::admit(const Ledger& ledger, const Need& need) const {
  const std::int64_t wanted = terms(need).granted + terms(need).promised;
  std::int64_t needed = wanted + uncounted_bytes(folder_);
  std::set<ContextId> in_use{id_};
  for (const Lease::Terms& other : Lease::others(folder_, lease_ ? &*lease_ : nullptr)) {
    in_use.insert(other.context);
    needed += other.granted + other.promised;
  }
  if (needed + *ledger.total() <= limits_.cap) return;
  needed += ledger.bytes_staying(in_use);
  if (needed <= limits_.cap) return;

  const std::int64_t own =
      wanted + kFixedOverheadBytes + ledger.bytes_staying({id_}) - ledger.bytes_staying({});
  const std::string others =
      own > limits_.cap ? "" : fmt::format(", beside {} that is saved or in use", size_text(needed - own));
  throw CapError(fmt::format(
      "this text needs {} of disk{}, but the store in {} may use only {}\n"
      "Use --disk {} on a --store with that much free, or --no-store.",
      size_text(own), others, folder_.path().string(), size_text(limits_.cap), size_text(needed)));
}

// Past the target the store only shrinks in step with what is written, so that a text that needed more than
// its share is not cut down by the next small one. There, a server's prompts evict only each other.
std::int64_t Reservation::make_room(Ledger& ledger, const Need& need, std::int64_t added) {
  std::int64_t bytes =
      *ledger.total() + uncounted_bytes(folder_) + weights_bytes(folder_) + terms(need).granted;
  for (const Lease::Terms& other : Lease::others(folder_, lease_ ? &*lease_ : nullptr))
    bytes += other.granted;
  const std::int64_t over_target = bytes - (need.spills ? limits_.spill : 0) - limits_.target;
  std::int64_t evicted = 0;
  // Weights are made again in seconds, and a document's pages in minutes.
  const auto shrink_to = [&](std::int64_t goal, Priority priority) {
    evicted += ledger.evict(bytes - evicted - goal, Priority::kPrompt, id_);
    if (priority == Priority::kPrompt) return;
    bytes -= evict_weights(folder_, bytes - evicted - goal);
    evicted += ledger.evict(bytes - evicted - goal, Priority::kDocument, id_);
  };
  shrink_to(bytes - std::min(over_target, 2 * added), priority_);
  shrink_to(limits_.cap, Priority::kDocument);
  if (bytes - evicted > limits_.cap && added > 0)
    throw folder_.write_error({EDQUOT, std::generic_category()});
  ledger.commit_files();
  update(need);
  return evicted;
}

void Reservation::update(const Need& need) {
  if (!lease_) lease_.emplace(folder_);
  placed_ = need.placed;
  lease_->set(terms(need));
}

void Reservation::end() const {
  if (lease_) lease_->end();
}

}  // namespace longreach::storage
