#include "tools/serve/response_store.h"

#include <fmt/core.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include "engine/error.h"
#include "tools/base64.h"
#include "tools/quantity.h"
#include "tools/random_id.h"

namespace longreach::tools {
namespace {

constexpr std::string_view kResponsePrefix = "resp_";
constexpr const char* kResponseExtension = ".response";
constexpr std::chrono::days kResponseLifetime(30);
constexpr std::int64_t kResponseDiskBytes = 1 << 30;
// A sweep lists the folder, so it is done only after so much time or writing.
constexpr double kSweepSeconds = 3600;
constexpr std::int64_t kSweepBytes = kResponseDiskBytes / 32;
// A file takes whole blocks, and an entry in RAM has its nodes.
constexpr std::int64_t kFileOverhead = 4096;
constexpr std::int64_t kEntryOverhead = 512;

bool is_response_id(std::string_view text) { return is_id(text, kResponsePrefix, kRandomDigits); }

}  // namespace

std::string seal_of(const std::string& id, const std::string& salt) {
  if (salt.empty()) return {};
  const std::string text = id + salt;
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return to_base64(std::string(digest.begin(), digest.end()));
}

std::int64_t ResponseStore::Encoded::bytes() const {
  return std::ssize(label) + std::ssize(body) + kEntryOverhead;
}

ResponseStore::ResponseStore(const ServeCommand& command, const storage::Warn& warn)
    : limit_(command.no_store ? ram_bytes(command) : kResponseDiskBytes), warn_(warn) {
  if (command.no_store) return;
  records_.emplace(data_folder(command.engine.store), "responses", Records::Lifetime::kDurable, warn);
  sweep_if_due(0);
}

std::int64_t ResponseStore::ram_bytes(const ServeCommand& command) {
  return command.no_store ? 2 * command.max_body : 0;
}

std::string ResponseStore::make_id() { return std::string(kResponsePrefix) + random_id(); }

void ResponseStore::sweep_if_due(std::int64_t written_bytes) try {
  std::unique_lock lock(mutex_);
  bytes_ += written_bytes;
  if (swept_ && swept_->seconds() < kSweepSeconds && bytes_ < kSweepBytes) return;
  swept_.emplace();
  bytes_ = 0;
  lock.unlock();
  std::vector<Records::Entry> entries = records_->list();
  std::ranges::sort(entries, std::greater(), &Records::Entry::touched);
  const auto oldest = std::filesystem::file_time_type::clock::now() - kResponseLifetime;
  std::vector<std::string> stale;
  for (std::int64_t total = kSweepBytes; const auto& [name, bytes, touched] : entries) {
    if (!name.ends_with(kResponseExtension)) continue;
    total += bytes + kFileOverhead;
    if (touched < oldest || total > limit_) stale.push_back(name);
  }
  if (!stale.empty()) records_->remove(stale);
} catch (const StoreError& error) {
  warn_(error.what());
}

// A chain parses only the bodies again, so they have only what it needs.
void ResponseStore::put(const std::string& id, StoredResponse stored) {
  JsonValue items = JsonValue::array();
  items.push_back(std::move(stored.input));
  items.push_back(std::move(stored.response["output"]));
  items.push_back(stored.response["previous_response_id"]);
  items.push_back(std::move(stored.seal));
  Encoded encoded{id, stored.response.dump(), items.dump()};
  if (encoded.bytes() > limit_ / 2 + kFileOverhead)
    throw StoreError(
        fmt::format("it takes over half of the {} that responses may take", format_size(limit_)));
  if (records_) {
    Records::Writer record = records_->create(id + kResponseExtension);
    record.append(encoded.body);
    record.commit(encoded.label);
    return sweep_if_due(encoded.bytes() + kFileOverhead);
  }
  const std::scoped_lock lock(mutex_);
  for (bytes_ += encoded.bytes(); bytes_ > limit_ && !held_.empty(); held_.pop_back()) {
    bytes_ -= held_.back().bytes();
    places_.erase(held_.back().id);
  }
  places_[id] = held_.insert(held_.begin(), std::move(encoded));
}

std::optional<ResponseStore::Encoded> ResponseStore::load(const std::string& id,
                                                          const std::function<void(std::int64_t)>& on_bytes) {
  if (records_) {
    sweep_if_due(0);
    const std::optional<Records::Reader> record = records_->open(id + kResponseExtension);
    if (!record) return std::nullopt;
    on_bytes(record->size());
    records_->touch(id + kResponseExtension);
    return Encoded{id, record->label(), record->body()};
  }
  std::unique_lock lock(mutex_);
  const auto place = places_.find(id);
  if (place == places_.end()) return std::nullopt;
  held_.splice(held_.begin(), held_, place->second);
  Encoded encoded = held_.front();
  lock.unlock();
  on_bytes(std::ssize(encoded.body));
  return encoded;
}

std::optional<StoredResponse> ResponseStore::get(const std::string& id, Fields fields,
                                                 const std::function<void(std::int64_t)>& on_bytes) try {
  const std::scoped_lock turn(loading_);
  const std::optional<Encoded> encoded = is_response_id(id) ? load(id, on_bytes) : std::nullopt;
  if (!encoded) return std::nullopt;
  JsonValue response = fields == Fields::kAll ? JsonValue::parse(encoded->label) : JsonValue::object();
  JsonValue items = JsonValue::parse(encoded->body);
  response["output"] = std::move(items[1]);
  response["previous_response_id"] = std::move(items[2]);
  return StoredResponse{std::move(response), std::move(items[0]), items[3].get<std::string>()};
} catch (const DamageError& error) {
  throw DamageError(fmt::format(
      "{}. Send the whole conversation as input, or go on from an earlier response.", error.what()));
}

bool ResponseStore::remove(const std::string& id) {
  if (!is_response_id(id)) return false;
  if (records_) {
    const std::array name{id + kResponseExtension};
    if (!records_->contains(name.front())) return false;
    records_->remove(name);
    return true;
  }
  const std::scoped_lock lock(mutex_);
  const auto place = places_.find(id);
  if (place == places_.end()) return false;
  bytes_ -= place->second->bytes();
  held_.erase(place->second);
  places_.erase(place);
  return true;
}

}  // namespace longreach::tools
