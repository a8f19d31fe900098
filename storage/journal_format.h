#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "storage/input_file.h"

// A conversation as a run of records, each with its own checksums. docs/store-format.md has the bytes.
namespace longreach::storage {

// What each record says of the whole conversation, as it was then.
struct JournalState {
  std::int64_t tokens = 0;
  std::int64_t pages = 0;
  std::int64_t written = 0;  // In nanoseconds since 1970.
};

// Where a journal ends, and so what the next record follows.
struct JournalEnd {
  std::int64_t offset = 0;
  std::int64_t part = 0;  // The number of its last part, from 1.
  InputPart last;         // That part without its text, and with the line on which it ends.
};

struct JournalContents {
  Input input;
  JournalState state;
  std::int64_t lost_records = 0;
  JournalEnd end;  // Only Texts::kLoad finds its line.
};

// An append that was cut short is passed over. A damaged record is left out and counted; where it lay within
// a text, that has U+FFFD and the line ends that were lost. A sector that cannot be read counts as damaged.
// Throws StoreError for a newer format.
JournalContents read_journal(const File& file, Texts texts);

// At least what the records of a text take, in a part whose file has a name so long.
std::int64_t record_bytes(std::int64_t text_bytes, std::int64_t name_bytes);

enum class RecordKind : std::uint8_t {
  kHeading,    // The name and the model.
  kPart,       // The start of a part.
  kMore,       // More of its text.
  kLandmarks,  // A part of that role, which holds only if the one before it is whole.
};

// Writes records from `end` on, and syncs nothing.
class RecordWriter {
 public:
  RecordWriter(const File& file, JournalEnd end, const JournalState& state)
      : file_(file), end_(std::move(end)), state_(state) {}

  // A new journal. Every record of it counts by itself.
  void write_all(const Input& input);
  // More text for the last part, and new parts. They count only if the last record of them is there.
  void append(std::string_view more, std::span<const InputPart> parts);

  const JournalEnd& end() const { return end_; }

 private:
  void write_part(const InputPart& part, bool last);
  void write_text(RecordKind kind, std::string_view text, bool last);
  void write_record(RecordKind kind, const InputPart& label, std::string_view text, bool last);

  const File& file_;
  JournalEnd end_;
  JournalState state_;
  bool each_counts_ = false;
};

}  // namespace longreach::storage
