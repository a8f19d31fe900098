#include "storage/context_record.h"

#include <algorithm>

namespace longreach::storage {

ContextRecord ContextRecord::of(const StoredInput& contents) {
  const Input& input = contents.input;
  const bool prompt = !input.parts.empty() && input.parts.front().role == kPromptRole;
  // Two conversations may differ only after their last whole page.
  const bool stays = !input.name.empty() || std::ranges::count(input.parts, kUserRole, &InputPart::role) > 0;
  std::vector<ImageId> owned = contents.images;
  owned.insert(owned.end(), contents.indexed.begin(), contents.indexed.end());
  return {contents.written,
          !input.name.empty() ? Priority::kPinned
          : prompt            ? Priority::kPrompt
                              : Priority::kDocument,
          context_bytes(contents.bytes(), std::ssize(contents.keys), std::ssize(owned)),
          stays ? Digest() : tip_of(origin_of(input), contents.keys), owned};
}

ContextRecord ContextRecord::decode(FieldReader fields) {
  ContextRecord record{fields.number(), fields.number<Priority>(), fields.number(), fields.digest()};
  for (std::int64_t left = fields.number(); left > 0; --left)
    record.images.push_back(fields.number<ImageId>());
  while (!fields.at_end()) {
    record.claims.push_back({{fields.number<std::uint64_t>(), fields.number()},
                             fields.number(),
                             fields.number(),
                             fields.number()});
  }
  return record;
}

std::string ContextRecord::encode() const {
  FieldWriter fields;
  fields.number(last_use)
      .number(static_cast<std::uint64_t>(priority))
      .number(bytes)
      .digest(tip)
      .number(images.size());
  for (const ImageId image : images) fields.number(image);
  for (const auto& [segment, slots, first_page, last_page] : claims)
    fields.number(segment.number)
        .number(segment.slot_bytes)
        .number(slots)
        .number(first_page)
        .number(last_page);
  return fields.bytes();
}

void ContextRecord::claim(const Place& place, std::int64_t page) {
  const auto known = std::ranges::find(claims.rbegin(), claims.rend(), place.segment, &Claim::segment);
  Claim& own = known != claims.rend() ? *known : claims.emplace_back(Claim{place.segment, 0, page, page});
  own = {place.segment, std::max(own.slots, place.slot + 1), std::min(own.first_page, page),
         std::max(own.last_page, page)};
}

std::int64_t context_bytes(std::int64_t file_bytes, std::int64_t pages, std::int64_t images) {
  return (file_bytes / kSectorBytes + 1) * kSectorBytes + (pages + images + 2) * kEntryBytes;
}

std::int64_t overhead_bytes(std::int64_t pages) {
  return kFixedOverheadBytes + kLeaseBytes + context_bytes(0, pages, 0);
}

Digest origin_of(const Input& input) {
  Hasher origin;
  origin.add(input.model);
  // A file may come to have more images, as it may more text.
  for (const InputPart* last = nullptr; const InputPart& part : input.parts) {
    if (part.role != kImageRole || last == nullptr || last->file != part.file)
      origin.add(part.role).add(part.file);
    last = &part;
  }
  return origin.digest();
}

Digest tip_of(const Digest& origin, std::span<const Digest> keys) {
  return Hasher().add(origin).add(keys.empty() ? Digest() : keys.back()).digest();
}

}  // namespace longreach::storage
