#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "storage/segment.h"

namespace longreach::storage {

// Makes written pages durable and then names them in the catalogue, on a thread of its own. Pages that come
// while it is busy go together. Any thread may call it.
class Committer {
 public:
  struct Page {
    Digest key;
    Place place;
    const File* file = nullptr;  // It must outlive the committer.
  };

  explicit Committer(const Folder& folder);
  // Commits what is left, as far as it can.
  ~Committer();

  void add(const Page& page);
  // Throws StoreError if a commit has failed. None follows a failure: after a failed sync, a later one may
  // succeed though the bytes are gone.
  void check() const;
  // Waits for all that was added, passes on the warnings that have come up, and checks.
  void flush(const Warn& warn);

 private:
  void run();
  void commit(const std::vector<Page>& pages);

  const Folder& folder_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Page> waiting_;
  bool busy_ = false;
  int flushing_ = 0;
  bool stopping_ = false;
  std::vector<std::string> warnings_;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace longreach::storage
