#pragma once

#include <any>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "storage/digest.h"

namespace longreach {

// What a service has made of texts that its requests may bring again, up to so many bytes. The least recently
// used goes first. Any thread may use it.
class TextCache {
 public:
  explicit TextCache(std::int64_t bytes) : capacity_(bytes) {}

  // A copy. One key is for values of one type.
  template <class Value>
  std::optional<Value> find(const storage::Digest& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = places_.find(key);
    if (found == places_.end()) return std::nullopt;
    entries_.splice(entries_.end(), entries_, found->second);
    return std::any_cast<const Value&>(found->second->value);
  }

  // Keeps a copy, which takes so many bytes of the heap, unless it has the key or could never hold that.
  template <class Value>
  void add(const storage::Digest& key, const Value& value, std::size_t heap_bytes) {
    constexpr std::size_t kOverhead = 256;  // The two nodes, and malloc's headers.
    const auto bytes = static_cast<std::int64_t>(heap_bytes + sizeof value + kOverhead);
    const std::scoped_lock lock(mutex_);
    if (bytes > capacity_ || places_.contains(key)) return;
    for (; bytes_ + bytes > capacity_; entries_.pop_front()) {
      bytes_ -= entries_.front().bytes;
      places_.erase(entries_.front().key);
    }
    entries_.push_back({key, value, bytes});
    bytes_ += bytes;
    places_.emplace(key, std::prev(entries_.end()));
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    places_.clear();
    entries_.clear();
    bytes_ = 0;
  }

 private:
  struct Entry {
    storage::Digest key;
    std::any value;
    std::int64_t bytes = 0;
  };

  const std::int64_t capacity_;
  std::mutex mutex_;
  std::list<Entry> entries_;
  std::map<storage::Digest, std::list<Entry>::iterator> places_;
  std::int64_t bytes_ = 0;
};

// One request's way to a cache, if it has any.
struct CacheAccess {
  // What make() would give. `key` must cover the salt.
  template <class Value, class Make, class Bytes>
  Value get(const storage::Digest& key, const Make& make, const Bytes& heap_bytes) const {
    if (std::optional<Value> known = cache != nullptr ? cache->find<Value>(key) : std::nullopt)
      return *std::move(known);
    Value made = make();
    if (cache != nullptr && gives) cache->add(key, made, heap_bytes(made));
    return made;
  }

  TextCache* cache = nullptr;
  bool gives = true;  // Otherwise it only takes.
};

}  // namespace longreach
