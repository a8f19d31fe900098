#include "tools/chat/following.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "tools/documents/input.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr double kGatherSeconds = 0.05;
// Each addition waits for the disk.
constexpr double kFeedSeconds = 1;
// More would only wait in RAM, and an endless pipe would take all of the disk in advance.
constexpr std::int64_t kMostUnreadTokens = 256 << 10;

}  // namespace

Following::Following(Conversation& conversation, std::optional<std::string> encoding, Warn warn)
    : conversation_(conversation), encoding_(std::move(encoding)), warn_(std::move(warn)) {}

std::int64_t Following::start(const std::string& name, const Observer& observer) {
  const std::string path = source_path(name);
  if (std::ranges::any_of(entries_, [&](const Entry& entry) { return entry.follower.path() == path; }))
    throw std::runtime_error(fmt::format("{} is being followed already.", printable_line(name)));
  const std::vector<FollowedEnd> ends = conversation_.followed();
  const auto end = std::ranges::find(ends, path, &FollowedEnd::path);
  Entry& entry =
      entries_.emplace_back(Entry{{name, encoding_, end != ends.end() ? std::optional(*end) : std::nullopt}});
  const std::int64_t line = entry.follower.line();
  try {
    feed(entry, false, observer);
  } catch (const std::runtime_error&) {
    entries_.pop_back();
    throw;
  }
  return line;
}

std::int64_t Following::stop(const std::string& name) {
  return static_cast<std::int64_t>(entries_.remove_if(
      [&](const Entry& entry) { return name.empty() || entry.follower.path() == source_path(name); }));
}

void Following::gather() {
  if (since_gather_.seconds() < kGatherSeconds) return;
  since_gather_ = {};
  for (Entry& entry : entries_) {
    try {
      if (entry.failure.empty()) entry.follower.gather();
    } catch (const std::runtime_error& error) {
      entry.failure = error.what();
    }
  }
}

bool Following::is_due() const {
  std::int64_t bytes = 0;
  for (const Entry& entry : entries_)
    bytes += entry.follower.waiting_bytes() + (entry.taken || !entry.failure.empty() ? 1 : 0);
  return bytes != left_bytes_ && conversation_.unread_tokens() < kMostUnreadTokens &&
         since_feed_.seconds() > kFeedSeconds;
}

void Following::feed(bool all, const Observer& observer) {
  std::int64_t left = 0;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    try {
      feed(*entry, all, observer);
      if (!entry->failure.empty()) throw std::runtime_error(entry->failure);
      left += entry++->follower.waiting_bytes();
    } catch (const std::runtime_error& error) {
      warn_(fmt::format("{} is followed no more: {}", printable_line(entry->follower.name()), error.what()));
      entry = entries_.erase(entry);
    }
  }
  left_bytes_ = left;
  since_feed_ = {};
}

void Following::feed(Entry& entry, bool all, const Observer& observer) {
  Follower& follower = entry.follower;
  for (bool more = true; more;) {
    // A pipe may never end.
    more = all && entry.failure.empty() && !follower.gather() && !follower.is_pipe();
    while (entry.taken || (entry.taken = follower.take(all && !more))) {
      conversation_.follow(entry.taken->document, entry.taken->goes_on, observer);
      entry.taken.reset();
    }
  }
  if (follower.replaced() > 0 && !std::exchange(entry.warned_of_bytes, true)) {
    warn_(fmt::format(
        "{} has bytes that are not valid text, which were replaced. If it is not UTF-8, give --encoding.",
        printable_line(follower.name())));
  }
}

}  // namespace longreach::tools
