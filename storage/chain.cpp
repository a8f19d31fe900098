#include "storage/chain.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>

#include "storage/codec.h"
#include "storage/ledger.h"
#include "storage/size_text.h"
#include "storage/transaction.h"

namespace longreach::storage {
namespace {

std::int64_t now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Asking of a log as it grows must not leave a copy of it each time.
void drop_outgrown(Ledger& ledger, ContextId id) {
  const ContextRecord& grown = ledger.contexts().at(id).record;
  std::vector<ContextId> outgrown;
  for (const auto& [other, context] : ledger.contexts()) {
    const auto& [last_use, saved, origin, keys, images] = context.record;
    if (other == id || context.in_use || saved || origin != grown.origin) continue;
    if (std::ranges::mismatch(keys, grown.keys).in1 == keys.end() &&
        std::ranges::mismatch(images, grown.images).in1 == images.end())
      outgrown.push_back(other);
  }
  for (const ContextId other : outgrown) ledger.drop(other);
}

// Its pages go at once, since their headers hold text that the user may have taken back.
void drop_if_idle(Ledger& ledger, ContextId id) {
  const auto context = ledger.contexts().find(id);
  if (context == ledger.contexts().end() || context->second.in_use) return;
  ledger.drop(id);
  ledger.sweep();
}

}  // namespace

Chain::Chain(const Folder& folder, const StoreLimits& limits, Input input, const PageSource& source,
             const Warn& warn, std::optional<ContextId> predecessor)
    : folder_(folder),
      lanes_(source.lanes),
      page_tokens_(source.page_tokens),
      tokens_(source.tokens.begin(), source.tokens.end()),
      images_(source.images) {
  if (page_tokens_ <= 0 || page_tokens_ > kMostPageTokens)
    throw std::invalid_argument("a page needs tokens, and no more than its header has room for");
  for (const Lane& lane : lanes_) {
    if (lane.body_bytes <= 0 || lane.body_bytes % kSectorBytes != 0)
      throw std::invalid_argument("a page needs a body of whole sectors");
  }
  StoredInput contents{.input = std::move(input), .tokens = std::ssize(tokens_)};
  for (const InputPart& part : contents.input.parts) {
    if (part.role == kImageRole) contents.images.push_back(image_id(part.text));
  }
  transact(folder, warn, [&](const Transaction& transaction) {
    keys_.clear();
    const auto root_of = [&](std::int64_t lane) {
      Hasher root(transaction.seed);
      root.add(source.fingerprint).add(slot_bytes(lane));
      return (lanes_[lane].rank > 0 ? root.add(lanes_[lane].rank) : root).digest();
    };
    for (std::int64_t page = 0; page < std::ssize(tokens_) / page_tokens_ * lanes(); ++page) {
      const Digest parent = page < lanes() ? root_of(page) : keys_[page - lanes()];
      keys_.push_back(Hasher(transaction.seed).add(parent).add(tokens_of(page)).digest());
    }
    contents.keys = keys_;
    contents.written = now();
    id_ = contents.id();
    files_.clear();  // Of an attempt that met a ruined catalogue.
    input_.reset();
    Ledger ledger(folder, transaction.catalogue);
    open(ledger, contents, limits, warn, predecessor);
  });
  committer_.emplace(folder);
}

// Each step leaves a store that is whole and within its cap.
void Chain::open(Ledger& ledger, const StoredInput& contents, const StoreLimits& limits, const Warn& warn,
                 std::optional<ContextId> predecessor) {
  known_ = ledger.contexts().contains(id_);
  ledger.put(id_, {ContextRecord::of(contents), contents.bytes(), true});
  std::vector<RowsShape> new_rows;
  std::ranges::copy_if(images_, std::back_inserter(new_rows), std::bind_front(&Ledger::put_rows, &ledger));
  find_pages(ledger);
  make_room(ledger, limits);
  ledger.commit();
  keep_input(contents, warn);
  if (predecessor) drop_if_idle(ledger, *predecessor);
  // Two conversations may differ only after their last whole page.
  if (std::ranges::count(contents.input.parts, kUserRole, &InputPart::role) == 0) drop_outgrown(ledger, id_);
  ledger.commit();
  for (std::int64_t lane = 0; lane < lanes(); ++lane) place_pages(ledger, lane);
  for (const RowsShape& shape : new_rows) reserve_rows(folder_, shape);
  reserve_spill(limits.spill);
  folder_.sync(kSegmentsFolder);
}

Chain::~Chain() {
  committer_.reset();
  files_.clear();
  input_.reset();
  if (!reserved_) return;
  try {
    transact(
        folder_, [](std::string_view) {},
        [&](const Transaction& transaction) { Ledger(folder_, transaction.catalogue).commit(); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The next command to open a chain gives the room back.
  }
}

void Chain::find_pages(const Ledger& ledger) {
  slots_.assign(keys_.size(), {});
  lost_ = 0;
  for (std::int64_t page = 0; page < size(); ++page) {
    const auto named = ledger.pages().find(keys_[page]);
    if (named == ledger.pages().end()) {
      lost_ += ledger.is_lost(keys_[page]) ? 1 : 0;
      continue;
    }
    const auto& [place, damaged] = named->second;
    const File& segment = open_segment(place.segment, 0);
    segment.hold(place.end());
    const std::optional<PageHeader> header = read_page_header(segment, place);
    const bool found = !damaged && header && header->key == keys_[page] && header->tokens == tokens_of(page);
    slots_[page] = {place, true, found};
    lost_ += found ? 0 : 1;
  }
}

void Chain::make_room(Ledger& ledger, const StoreLimits& limits) {
  std::int64_t wanted = limits.spill;
  std::int64_t own = limits.spill;
  for (std::int64_t page = 0; page < size(); ++page) {
    own += slot_bytes(page);
    if (!slots_[page].placed) wanted += slot_bytes(page);
  }
  ledger.sweep();
  const std::int64_t before = ledger.bytes();
  ledger.evict(std::min(limits.target, limits.cap) - wanted);
  evicted_ = before - ledger.bytes();
  const std::int64_t needed = ledger.bytes() + wanted;
  if (needed <= limits.cap) return;

  own += ledger.contexts().at(id_).input_bytes + ledger.rows_bytes(id_) + overhead_bytes(size());
  const std::string others =
      own > limits.cap ? "" : fmt::format(", beside {} that is saved or in use", size_text(needed - own));
  throw StoreError(
      fmt::format("this text needs {} of disk{}, but the store in {} may use only {}\n"
                  "Use --disk {} on a --store with that much free, or --no-store.",
                  size_text(own), others, folder_.path().string(), size_text(limits.cap), size_text(needed)));
}

void Chain::keep_input(const StoredInput& contents, const Warn& warn) {
  if (!read_input(folder_, id_, Texts::kCheck)) {
    write_input(folder_, contents);
    if (known_) {
      warn(fmt::format("the copy of this text in the store in {} was damaged, and has been replaced",
                       folder_.path().string()));
    }
  }
  // Even if they were there: the command that made them may have been killed before it synced.
  folder_.sync(kInputsFolder);
  folder_.sync({});
  input_.emplace(folder_, input_name(id_), O_RDONLY).hold(1);
}

// Pages go on in the segment of the page before them if it ends there, so that a text read in many sittings
// takes no more files than one read at once.
void Chain::place_pages(const Ledger& ledger, std::int64_t lane) {
  std::map<SegmentId, std::int64_t> ends;
  std::optional<Place> last;
  for (std::int64_t page = lane; page < size(); page += lanes()) {
    if (slots_[page].placed) continue;
    if (!last && page > lane && ledger.ends_segment(slots_[page - lanes()].place))
      last = slots_[page - lanes()].place;
    if (last && last->end() + slot_bytes(lane) <= kLargestFileBytes) {
      ++last->slot;
    } else {
      last = {SegmentId::fresh(slot_bytes(lane)), 0};
      open_segment(last->segment, O_CREAT | O_EXCL);
    }
    slots_[page].place = *last;
    ends[last->segment] = last->end();
  }
  // The files take their whole size now, as holes, and so count against the cap for every command.
  for (const auto& [id, end] : ends) {
    reserved_ = true;
    files_.at(id).hold(end);
    files_.at(id).resize(end);
  }
}

// A segment that is held and never written.
void Chain::reserve_spill(std::int64_t bytes) {
  if (bytes == 0) return;
  bytes = (bytes + kSectorBytes - 1) / kSectorBytes * kSectorBytes;
  reserved_ = true;
  open_segment(SegmentId::fresh(bytes), O_CREAT | O_EXCL).hold(bytes);
}

const File& Chain::open_segment(const SegmentId& id, int flags) {
  return files_.try_emplace(id, folder_, id.name(), folder_.page_flags() | O_NOFOLLOW | flags).first->second;
}

std::string_view Chain::tokens_of(std::int64_t page) const {
  return {reinterpret_cast<const char*>(tokens_.data() + page / lanes() * page_tokens_),
          page_tokens_ * sizeof(std::int32_t)};
}

std::error_code Chain::write(std::int64_t page, std::span<std::byte> slot) {
  seal_page(slot.first(slot_bytes(page)), keys_[page], tokens_of(page));
  const Place& place = slots_[page].place;
  if (const std::error_code error = file(page).try_write(slot.first(slot_bytes(page)), place.offset()))
    return error;
  committer_->add({keys_[page], place, &file(page)});
  return {};
}

}  // namespace longreach::storage
