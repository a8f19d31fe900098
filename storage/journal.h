#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "storage/journal_format.h"

namespace longreach::storage {

inline constexpr const char* kSavedFolder = "conversations";

// The folder that journals lie in: the data folder's for saved conversations, and the store's inputs for the
// others. Journals are made, opened and removed under its lock.
struct Shelf {
  const Folder& folder;
  const char* name;

  std::filesystem::path file(ContextId id) const { return context_file(name, id, "journal"); }
  std::filesystem::path unfinished() const { return std::filesystem::path(name) / "unfinished.journal"; }
  // Makes the folder, if need be.
  File lock(const Warn& warn) const;
  // Gives the unfinished file its name, durably.
  void publish(const File& written, const std::filesystem::path& to) const;
  // Nothing if there is no such journal.
  std::optional<JournalContents> read(ContextId id, Texts texts) const;
  // Unless nothing was lost of it.
  void warn_of_loss(ContextId id, const JournalContents& contents, const Warn& warn) const;
};

// A conversation's text, open for appending. No other command opens, evicts or removes it meanwhile. One
// thread at a time may use it, and the folder must outlive it. Failures are StoreError, and change nothing.
class Journal {
 public:
  // These two need the shelf's lock. The first writes a whole journal, durably, in place of any of that id.
  static Journal write(const Shelf& shelf, ContextId id, const Input& input, const JournalState& state);
  // Nothing if there is none. Throws if it is open elsewhere.
  static std::optional<Journal> open(const Shelf& shelf, ContextId id, JournalContents& contents);

  // Adds text to the last part, and then parts. They are durable on return.
  void append(std::string_view more, std::span<const InputPart> parts, const JournalState& state);
  // False once its file has been deleted, replaced or cut.
  bool is_intact() const;
  std::int64_t bytes() const { return end_.offset; }

 private:
  Journal(const Shelf& shelf, ContextId id, File file, JournalEnd end)
      : shelf_(shelf), id_(id), file_(std::move(file)), end_(std::move(end)) {}

  Shelf shelf_;
  ContextId id_;
  File file_;
  JournalEnd end_;
};

}  // namespace longreach::storage
