#include "storage/journal_format.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "storage/codec.h"
#include "storage/marker.h"

namespace longreach::storage {
namespace {

// No UTF-8 text has its first byte.
constexpr std::string_view kRecordMark = "\xFFjournal";
// The mark, six numbers, and a checksum of those.
constexpr std::int64_t kRecordHeadBytes = 64;
// Eight numbers and a role.
constexpr std::int64_t kLabelBytes = 80;
// A damaged byte costs no more of a text than this.
constexpr std::size_t kMostRecordText = 16 << 10;
constexpr std::int64_t kReadAheadBytes = 16 << 10;

// Its seed is the record's offset, so that a record within a text never passes for one.
std::uint64_t record_checksum(std::string_view bytes, std::int64_t offset) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), offset);
}

struct RecordHead {
  std::int64_t offset = 0;
  bool last = false;  // Of an append.
  std::int64_t label_bytes = 0;
  std::int64_t text_bytes = 0;
  std::uint64_t label_checksum = 0;
  std::uint64_t text_checksum = 0;

  std::int64_t label_offset() const { return offset + kRecordHeadBytes; }
  std::int64_t text_offset() const { return label_offset() + label_bytes; }
  std::int64_t end() const { return text_offset() + text_bytes; }
};

// Finds the records of a file, however it is damaged.
class RecordScanner {
 public:
  explicit RecordScanner(const File& file) : file_(file), size_(file.size()) {}

  // It is valid until the next call.
  std::string_view read(std::int64_t offset, std::int64_t count) {
    if (offset < start_ || offset + count > start_ + std::ssize(window_)) {
      window_.resize(std::min(std::max(count, kReadAheadBytes), size_ - offset));
      fill(room_of(window_), start_ = offset);
    }
    return std::string_view(window_).substr(offset - start_, count);
  }

  // Calls visit(head, where it ends) up to the last that is whole, with no head for a stretch that has none.
  template <class Visit>
  void walk(const Visit& visit) {
    for (std::int64_t offset = 0; offset + kRecordHeadBytes <= size_;) {
      const std::optional<RecordHead> head = head_at(offset);
      if (head && head->end() > size_) return;
      offset = head ? head->end() : next_head(offset + 1);
      visit(head, offset);
    }
  }

 private:
  // A file system that has checksums refuses a damaged sector. That then reads as zeros, which fail ours.
  void fill(std::span<std::byte> room, std::int64_t offset) const try {
    file_.read(room, offset);
  } catch (const DamageError&) {
    const std::int64_t middle =
        std::max(offset / kSectorBytes + 1, (offset + std::ssize(room) / 2) / kSectorBytes) * kSectorBytes;
    if (middle - offset >= std::ssize(room)) return static_cast<void>(std::ranges::fill(room, std::byte{0}));
    fill(room.first(middle - offset), offset);
    fill(room.subspan(middle - offset), middle);
  }

  std::optional<RecordHead> head_at(std::int64_t offset) {
    const std::string_view bytes = read(offset, kRecordHeadBytes);
    if (!bytes.starts_with(kRecordMark)) return std::nullopt;
    FieldReader fields(bytes.substr(kRecordMark.size()));
    const std::int64_t format = fields.number();
    const RecordHead head{offset,          fields.number<bool>(),          fields.number(),
                          fields.number(), fields.number<std::uint64_t>(), fields.number<std::uint64_t>()};
    if (fields.number<std::uint64_t>() !=
        record_checksum(bytes.substr(0, kRecordHeadBytes - kChecksumBytes), offset))
      return std::nullopt;
    if (format <= kFormatVersion) return head;
    throw StoreError(
        fmt::format("a conversation has format {}, but this longreach reads only up to format {}\n"
                    "Upgrade longreach.",
                    format, kFormatVersion));
  }

  std::int64_t next_head(std::int64_t offset) {
    for (; offset + kRecordHeadBytes <= size_; ++offset) {
      if (head_at(offset)) return offset;
    }
    return size_;
  }

  const File& file_;
  std::int64_t size_;
  std::int64_t start_ = 0;
  std::string window_;
};

// Puts parts together again from their records.
class PartBuilder {
 public:
  void lose() {
    ++contents.lost_records;
    gap_ = incomplete_ = true;
  }

  void add(FieldReader label, std::string_view text) {
    const auto kind = label.number<RecordKind>();
    const std::int64_t number = label.number();
    contents.state = {label.number(), label.number(), label.number()};
    InputPart part{label.text(), label.text(), label.number()};
    std::vector<InputPart>& parts = contents.input.parts;
    JournalEnd& end = contents.end;
    if (kind == RecordKind::kHeading) {
      contents.input.name = std::move(part.role);
      contents.input.model = std::move(part.file);
    } else if (kind == RecordKind::kLandmarks) {
      if (number == end.part && !incomplete_) parts.emplace_back(std::move(part)).text = text;
    } else {
      if (kind == RecordKind::kPart || number != end.part) {
        current_ = parts.size();
        parts.push_back(part);
        incomplete_ = kind == RecordKind::kMore;
      } else if (gap_ && !text.empty()) {
        parts[current_].text.append("\uFFFD").append(std::max<std::int64_t>(part.line - end.last.line, 0),
                                                     '\n');
      }
      parts[current_].text += text;
      part.line += std::ranges::count(text, '\n');
      end = {.part = number, .last = std::move(part)};
      gap_ = false;
    }
  }

  JournalContents contents;

 private:
  std::size_t current_ = 0;
  bool gap_ = false;         // Since the last text.
  bool incomplete_ = false;  // Whether the current part may lack some of its text.
};

// Up to a line end in its second half, or else between two characters.
std::size_t record_length(std::string_view text) {
  if (text.size() <= kMostRecordText) return text.size();
  const std::size_t line_end = text.rfind('\n', kMostRecordText);
  if (line_end != std::string_view::npos && line_end > kMostRecordText / 2) return line_end;
  std::size_t length = kMostRecordText;
  while (length > kMostRecordText / 2 && (text[length] & 0xC0) == 0x80) --length;
  return length;
}

}  // namespace

JournalContents read_journal(const File& file, Texts texts) {
  RecordScanner scanner(file);
  std::int64_t counted = 0;
  scanner.walk([&](const std::optional<RecordHead>& head, std::int64_t end) {
    if (!head || head->last) counted = end;
  });

  PartBuilder builder;
  scanner.walk([&](const std::optional<RecordHead>& head, std::int64_t end) {
    if (end > counted) return;
    if (!head) return builder.lose();
    const std::string label(scanner.read(head->label_offset(), head->label_bytes));
    const std::string_view text =
        scanner.read(head->text_offset(), texts == Texts::kSkip ? 0 : head->text_bytes);
    if (record_checksum(label, head->offset) != head->label_checksum ||
        (texts != Texts::kSkip && record_checksum(text, head->offset) != head->text_checksum))
      return builder.lose();
    builder.add(FieldReader(label), texts == Texts::kCheck ? "" : text);
  });
  builder.contents.end.offset = counted;
  return std::move(builder.contents);
}

std::int64_t record_bytes(std::int64_t text_bytes, std::int64_t name_bytes) {
  const std::int64_t records = 1 + text_bytes / static_cast<std::int64_t>(kMostRecordText / 2);
  return text_bytes + records * (kRecordHeadBytes + kLabelBytes + name_bytes);
}

void RecordWriter::write_all(const Input& input) {
  each_counts_ = true;
  // Twice, since without its name a conversation would be hard to find.
  for (int copy = 0; copy < 2; ++copy)
    write_record(RecordKind::kHeading, {input.name, input.model}, {}, true);
  append({}, input.parts);
}

void RecordWriter::append(std::string_view more, std::span<const InputPart> parts) {
  if (!more.empty()) write_text(RecordKind::kMore, more, parts.empty());
  for (const InputPart& part : parts) write_part(part, &part == &parts.back());
}

void RecordWriter::write_part(const InputPart& part, bool last) {
  if (part.role == kLandmarksRole) return write_record(RecordKind::kLandmarks, part, part.text, last);
  ++end_.part;
  end_.last = {part.role, part.file, part.line};
  // A part of an image's file would be of no use.
  if (part.role == kImageRole) return write_record(RecordKind::kPart, part, part.text, last);
  write_text(RecordKind::kPart, part.text, last);
}

void RecordWriter::write_text(RecordKind kind, std::string_view text, bool last) {
  do {
    const std::string_view piece = text.substr(0, record_length(text));
    text.remove_prefix(piece.size());
    write_record(std::exchange(kind, RecordKind::kMore), end_.last, piece, last && text.empty());
    end_.last.line += std::ranges::count(piece, '\n');
  } while (!text.empty());
}

void RecordWriter::write_record(RecordKind kind, const InputPart& label, std::string_view text, bool last) {
  FieldWriter fields;
  fields.number(static_cast<std::uint64_t>(kind)).number(end_.part);
  fields.number(state_.tokens).number(state_.pages).number(state_.written);
  fields.text(label.role).text(label.file).number(label.line);
  const std::int64_t offset = end_.offset;
  FieldWriter head;
  head.number(kFormatVersion).number(last || each_counts_).number(fields.bytes().size()).number(text.size());
  head.number(record_checksum(fields.bytes(), offset)).number(record_checksum(text, offset));
  std::string start = std::string(kRecordMark) + head.bytes();
  start += FieldWriter().number(record_checksum(start, offset)).bytes() + fields.bytes();
  file_.write(bytes_of(start), offset);
  file_.write(bytes_of(text), offset + std::ssize(start));
  end_.offset += std::ssize(start) + std::ssize(text);
}

}  // namespace longreach::storage
