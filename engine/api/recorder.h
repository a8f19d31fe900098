#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "engine/prompt/transcript.h"
#include "storage/journal.h"

namespace longreach {

// Keeps a journal in step with a transcript: in the store's data folder once it has a name, and among the
// store's inputs until then. It needs no engine. Failures are storage::StoreError, and what one has left
// unwritten goes with the next call.
class Recorder {
 public:
  explicit Recorder(const std::filesystem::path& store);

  storage::ContextId id() const { return id_; }
  const std::string& name() const { return name_; }

  // Takes over a saved conversation, for itself alone. Throws if it is open elsewhere.
  Input resume(const StoredContext& stored, const storage::Warn& warn);
  // Says that its journal, if any, has all of this transcript.
  void has(const Transcript& transcript);

  // Whether the transcript has grown since it was last recorded.
  bool is_behind(const Transcript& transcript) const { return written_ != end_of(transcript); }
  // At least what the journal will take of the store's cap, once it has the transcript.
  std::int64_t cached_bytes(const Transcript& transcript) const;

  // Appends what is new. A journal that is missing, or was deleted meanwhile, is written whole.
  void record(const Transcript& transcript, const storage::Warn& warn);
  // Has the next record() write it whole, so that nothing is left of what was taken back.
  void forget() { written_.reset(); }
  // Goes on under this name. A journal of an earlier name stays, and so the id changes. Throws
  // std::runtime_error if another conversation has the name.
  void save_as(const std::string& name, const Transcript& transcript, const storage::Warn& warn);
  // Leaves the journal as it is, and starts on another conversation.
  void reset();

 private:
  struct End {
    std::size_t spans = 0;
    std::int64_t byte = 0;

    bool operator==(const End&) const = default;
  };

  static End end_of(const Transcript& transcript) {
    return {transcript.spans.size(), std::ssize(transcript.text)};
  }
  storage::Shelf shelf(bool saved) const;
  void rewrite(const Transcript& transcript, const storage::Warn& warn);
  // Needs the shelf's lock.
  void write(storage::ContextId id, const std::string& name, const Transcript& transcript);

  storage::Folder store_;
  storage::Folder data_;
  storage::ContextId id_;
  std::string name_;
  std::optional<storage::Journal> journal_;
  std::optional<End> written_;  // Nothing if the journal is not the transcript's start.
};

}  // namespace longreach
