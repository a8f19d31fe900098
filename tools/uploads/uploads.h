#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "engine/error.h"
#include "engine/service.h"
#include "tools/uploads/upload_store.h"

namespace longreach::tools {

// An upload, and how far the server is with it.
struct Upload {
  enum class Stage : std::uint8_t { kWaiting, kReading, kIndexing, kDone };

  std::string id;
  UploadLabel label;
  Stage stage = Stage::kWaiting;
  std::optional<double> progress;    // Within the stage, from 0 to 1.
  std::optional<std::string> error;  // Then it is done.
  std::optional<TextLabel> text;
  std::optional<std::int64_t> tokens;
};

struct NoSuchUpload : std::runtime_error {
  explicit NoSuchUpload(const std::string& id);
};

// Of an original, with the remedy.
std::string damage_message(const DamageError& error);

// A server's uploads. One thread of its own reads their texts, and another has the service index them. The
// folder says which exist, so servers that share it see each other's. Any thread may use it. Calls that take
// an id throw NoSuchUpload, and any may throw StoreError.
class Uploads {
 public:
  using Poll = Extractor::Poll;

  // It takes up the work that an earlier server left. It holds `tokenizing` while it prepares a text for the
  // index, which takes the most RAM. What it refers to must outlive it.
  Uploads(UploadStore& store, Extractor& extractor, Service& service, std::mutex& tokenizing,
          const std::string& model, const storage::Warn& warn);
  ~Uploads();

  UploadStore& store() { return store_; }
  Upload find(const std::string& id);
  // The oldest first.
  std::vector<Upload> list();
  void remove(const std::string& id);

  // These wait, and meanwhile call `poll`, which may throw. They throw ServiceClosed, and
  // documents::ReadError for a file that could not be read.
  //
  // Until it is read. With `indexed`, also until it is indexed, unless that would wait for another file.
  Upload await(const std::string& id, bool indexed, const Poll& poll);
  // What was lost is read again.
  std::vector<Document> documents(const std::string& id, const Poll& poll);

 private:
  struct Entry {
    Upload upload;
    bool wanted = false;  // By a request, so that it goes first.
  };
  using Step = void (Uploads::*)(const Upload&);

  // The mutex must be held for these.
  Entry& entry_of(const std::string& id);
  Entry* next_in(Upload::Stage stage);

  void close();
  Upload load(const std::string& id) const;
  void update(const std::string& id, const std::function<void(Upload&)>& change);
  void require_open() const;
  Poll poll_for(const std::string& id);
  void work(Upload::Stage stage, Step step);
  void read(const Upload& upload);
  void index(const Upload& upload);

  UploadStore& store_;
  Extractor& extractor_;
  Service& service_;
  std::mutex& tokenizing_;
  const std::string indexer_;
  std::atomic<bool> closed_ = false;
  std::mutex removing_;  // Each removal loads a text.
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, Entry> entries_;
  std::string being_indexed_;
  std::jthread reader_;
  std::jthread indexing_;
};

}  // namespace longreach::tools
