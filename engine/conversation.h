#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/reader.h"
#include "engine/store.h"

namespace longreach {

struct ConversationOptions {
  EngineOptions engine;  // Its `kept_tokens` and `image_pixels` follow the text.
  ReaderOptions reader;
  bool keep = true;  // Whether to use the store.
};

// Where the text of a followed file has come to.
struct FollowedEnd {
  std::string path;
  std::int64_t line = 0;
  std::string text;  // The end of that line.
};

// Documents and turns in one context that keeps growing, and the engine that runs it. Text is stored as soon
// as it is added, and is read when the caller has time. A change that throws leaves the conversation as it
// was. A turn, or followed text, that the disk cannot take stays, with a warning, and is stored later. One
// thread at a time may use it, and the model must outlive it.
class Conversation {
 public:
  // It goes on from `stored`, if any, under its name and with its system prompt unless the options have one.
  // It loads no weights yet. Throws StoreError if that is saved, and open elsewhere.
  Conversation(const Model& model, ConversationOptions options,
               const std::optional<StoredContext>& stored = {}, const Observer& observer = {});
  ~Conversation();

  void load(std::vector<Document> documents, const Observer& observer = {});
  // Adds the latest text of a growing file. If it `goes_on` from the last that was added of that path, it
  // starts with the white space between the two. A saved conversation keeps what came from no regular file
  // even if this throws for want of room.
  void follow(Document text, bool goes_on, const Observer& observer = {});
  // Takes back the last turn or load, and returns what that was, if there was one. Followed text stays.
  std::optional<std::string> undo(const Observer& observer = {});
  // Starts afresh, without a name. What was saved stays in the store.
  void reset();
  // From now on the store has it under this name, and never evicts its text. Under an earlier name it stays
  // as it is now. Throws std::runtime_error if another conversation has the name, or there is no store.
  void save(const std::string& name, const Observer& observer = {});

  // Whether it is saved, and has text that could not be stored.
  bool has_unsaved_text() const;
  // Makes sure that all of a saved conversation is on disk, even if its file was deleted. Throws StoreError.
  void flush(const Observer& observer = {});

  // Loads the weights, if need be, and ingests and indexes all that is unread. If that is cancelled, a later
  // call goes on.
  void read(const Observer& observer = {});

  // Answers, and adds the turn. With `hurry`, an answer that rereads does not wait for much unread text, and
  // searches that by its words alone. If it is cancelled, the turn stays with what was said of the answer, if
  // anything was. The bulk of a long message stays in any case, as a document.
  Answer ask(std::string_view message, bool hurry, const OnText& on_text, const Observer& observer = {});
  // The same, section by section: see ReaderOptions::whole.
  Answer ask_whole(std::string_view message, const OnText& on_text, const Observer& observer = {});

  // Replaces these two of its ReaderOptions, for the answers from now on.
  void set_sampling(SamplingOptions sampling, std::optional<std::int64_t> whole_max_tokens = {});

  const std::string& name() const;  // Empty unless it is saved.
  const Model& model() const;
  std::int64_t tokens() const;
  std::int64_t unread_tokens() const;
  ModeChoice mode() const;  // For its present length.
  // What its pages take of the store once all are read. It is 0 while no weights are loaded.
  std::int64_t kept_bytes() const;
  std::int64_t documents() const;
  std::vector<std::string> questions() const;
  // One for each file that it has followed.
  std::vector<FollowedEnd> followed() const;
  // Null while no weights are loaded. Any change may replace it.
  const Engine* engine() const;

 private:
  Answer answer(std::string_view message, bool hurry, std::optional<bool> whole, const OnText& on_text,
                const Observer& observer);

  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace longreach
