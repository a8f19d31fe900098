#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "engine/store.h"
#include "tools/commands.h"
#include "tools/serve/json_body.h"
#include "tools/stopwatch.h"

namespace longreach::tools {

// One turn. Earlier ones are in the response that it names as previous.
struct StoredResponse {
  JsonValue response;
  JsonValue input;   // Its items.
  std::string seal;  // What seal_of() gave for its cache_salt.
};

// It tells whether a salt is the same, and not what it is.
std::string seal_of(const std::string& id, const std::string& salt);

// The responses that later requests may name. They lie in the data folder until they have not been used for
// 30 days, or under --no-store in RAM. At its limit, the least recently used go first. Any thread may use it,
// and other servers may share the folder. Failures are StoreError.
class ResponseStore {
 public:
  ResponseStore(const ServeCommand& command, const storage::Warn& warn);

  // Of a response. The first is its `output` and its `previous_response_id`, which are all that a chain
  // needs.
  enum class Fields : std::uint8_t { kLinks, kAll };

  // What it may take.
  static std::int64_t ram_bytes(const ServeCommand& command);
  static std::string make_id();

  void put(const std::string& id, StoredResponse stored);
  // These two take any text. `on_bytes` is told the size of the items before they are loaded, and may throw.
  std::optional<StoredResponse> get(const std::string& id, Fields fields,
                                    const std::function<void(std::int64_t)>& on_bytes);
  bool remove(const std::string& id);

 private:
  struct Encoded {
    std::string id;
    std::string label;
    std::string body;

    std::int64_t bytes() const;
  };

  std::optional<Encoded> load(const std::string& id, const std::function<void(std::int64_t)>& on_bytes);
  void sweep_if_due(std::int64_t written_bytes);

  std::optional<Records> records_;
  const std::int64_t limit_;
  const storage::Warn warn_;
  std::mutex loading_;  // No budget counts the fields that a response repeats, which may be large.
  std::mutex mutex_;
  std::int64_t bytes_ = 0;  // In RAM, or else written since the last sweep.
  std::optional<Stopwatch> swept_;
  std::list<Encoded> held_;  // The most recently used first.
  std::map<std::string, std::list<Encoded>::iterator> places_;
};

}  // namespace longreach::tools
