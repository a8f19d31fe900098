#include "storage/page_table.h"

#include <fcntl.h>

#include <algorithm>

namespace longreach::storage {

PageTable::PageTable(const Folder& folder, std::vector<Lane> lanes, std::int64_t page_tokens,
                     std::uint64_t seed, const Digest& fingerprint, const std::optional<std::string>& salt)
    : folder_(folder), lanes_(std::move(lanes)), page_tokens_(page_tokens), seed_(seed) {
  for (std::int64_t lane = 0; lane < this->lanes(); ++lane) {
    Hasher root(seed);
    root.add(fingerprint).add(slot_bytes(lane));
    if (lanes_[lane].rank > 0) root.add(lanes_[lane].rank);
    roots_.push_back(salt ? Hasher(seed).add(root.digest()).add("salt").add(*salt).digest() : root.digest());
  }
}

std::vector<Digest> PageTable::keys(std::int64_t first) const {
  std::vector<Digest> keys(size() - first);
  std::ranges::transform(pages_.begin() + first, pages_.end(), keys.begin(), &Page::key);
  return keys;
}

std::int64_t PageTable::unplaced_bytes(std::int64_t end) const {
  if (end == size()) return unplaced_bytes_;
  std::int64_t bytes = 0;
  for (std::int64_t page = first_unplaced_; page < end; ++page)
    bytes += pages_[page].file ? 0 : slot_bytes(page);
  return bytes;
}

std::int64_t PageTable::unclaimed_bytes(const Ledger& ledger) const {
  std::int64_t bytes = 0;
  for (const auto& [id, segment] : segments_)
    bytes += std::max<std::int64_t>(segment.held - ledger.claimed(id), 0);
  return bytes;
}

std::vector<SegmentId> PageTable::segments() const {
  std::vector<SegmentId> ids;
  ids.reserve(segments_.size());
  for (const auto& [id, segment] : segments_) ids.push_back(id);
  return ids;
}

std::int64_t PageTable::add(std::span<const std::int32_t> tokens, Catalogue& catalogue) {
  std::int64_t lost = 0;
  for (; std::ssize(tokens) >= page_tokens_; tokens = tokens.subspan(page_tokens_)) {
    tokens_.emplace_back(reinterpret_cast<const char*>(tokens.data()), page_tokens_ * sizeof(std::int32_t));
    for (std::int64_t lane = 0; lane < lanes(); ++lane) {
      const std::int64_t page = size();
      const Digest parent = page < lanes() ? roots_[lane] : pages_[page - lanes()].key;
      pages_.push_back({Hasher(seed_).add(parent).add(tokens_of(page)).digest()});
      unplaced_bytes_ += slot_bytes(page);
      lost += find(page, catalogue) ? 0 : 1;
    }
  }
  return lost;
}

// Returns false if the catalogue names it, and it is not as it should be.
bool PageTable::find(std::int64_t page, Catalogue& catalogue) {
  const Digest key = pages_[page].key;
  const std::optional<PageRecord> named = catalogue.find_page(key);
  if (!named) return true;
  const auto& [place, damaged] = *named;
  auto segment = segments_.find(place.segment);
  if (segment == segments_.end()) {
    if (auto file = File::open_for_update(folder_, place.segment.name(), folder_.page_flags() | O_NOFOLLOW))
      segment = segments_.emplace(place.segment, Segment{std::move(*file)}).first;
  }
  if (segment == segments_.end() || segment->second.file.size() < place.end()) {
    catalogue.erase(key);
    return false;
  }
  auto& [file, held] = segment->second;
  if (place.end() > held) file.hold(held = place.end());
  const std::optional<PageHeader> header = read_page_header(file, place);
  pages_[page] = {key, place, &file,
                  !damaged && header && header->key == key && header->tokens == tokens_of(page)};
  unplaced_bytes_ -= slot_bytes(page);
  return pages_[page].found;
}

void PageTable::cut(std::int64_t first) {
  for (; size() > first; pages_.pop_back()) {
    const Page& page = pages_.back();
    if (page.file == nullptr) {
      unplaced_bytes_ -= slot_bytes(size() - 1);
    } else if (Segment& segment = segments_.at(page.place.segment); page.place.offset() > 0) {
      segment.file.hold(segment.held = page.place.offset());
    } else {
      segments_.erase(page.place.segment);
    }
  }
  tokens_.resize(first / lanes());
  first_unplaced_ = std::min(first_unplaced_, first);
}

// Whether nothing lies, or is to be written, after this place in its segment. After a loss, a name that is
// yet to be erased may still lead there.
bool PageTable::ends_segment(const Place& place, const Ledger& ledger) const {
  const std::optional<File> file = File::open_if_present(folder_, place.segment.name(), O_RDONLY);
  return file && !ledger.awaits_audit() && file->size() == place.end() && file->held() == place.end() &&
         ledger.claimed(place.segment) <= place.end();
}

// Pages go on in the segment of the page before them if it ends there, so that a text read in many sittings
// takes no more files than one read at once.
void PageTable::place(std::int64_t end, const Ledger& ledger, bool nameless) {
  std::map<std::int64_t, Place> places;
  std::map<SegmentId, std::int64_t> ends;
  std::vector<std::optional<Place>> last(lanes());
  bool made_files = false;
  for (std::int64_t page = first_unplaced_; page < end; ++page) {
    if (pages_[page].file != nullptr) continue;
    std::optional<Place>& place = last[page % lanes()];
    if (!place && page >= lanes()) {
      const Page& before = pages_[page - lanes()];
      if (nameless ? nameless_.contains(before.place.segment) : ends_segment(before.place, ledger))
        place = before.place;
    }
    if (place && place->end() + slot_bytes(page) <= kLargestFileBytes) {
      ++place->slot;
    } else {
      place = {SegmentId::fresh(slot_bytes(page)), 0};
      const SegmentId& id = place->segment;
      segments_.emplace(
          id, Segment{nameless ? File(folder_)
                               : File(folder_, id.name(), folder_.page_flags() | O_CREAT | O_EXCL)});
      if (nameless) nameless_.insert(id);
      made_files |= !nameless;
    }
    places[page] = *place;
    ends[place->segment] = place->end();
  }
  // The files take their size now, as holes, so that no other command goes on in them.
  for (const auto& [id, size] : ends) {
    Segment& segment = segments_.at(id);
    segment.file.hold(segment.held = size);
    segment.file.resize(size);
  }
  if (made_files) folder_.sync(kSegmentsFolder);
  for (const auto& [page, place] : places) {
    pages_[page].place = place;
    pages_[page].file = &segments_.at(place.segment).file;
    unplaced_bytes_ -= slot_bytes(page);
  }
  first_unplaced_ = std::max(first_unplaced_, end);
}

}  // namespace longreach::storage
