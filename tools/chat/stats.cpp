#include "tools/chat/stats.h"

#include <fmt/core.h>

#include "tools/json.h"
#include "tools/process.h"
#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

std::optional<double> hit_rate(std::int64_t hits, std::int64_t misses) {
  if (hits + misses == 0) return std::nullopt;
  return static_cast<double>(hits) / static_cast<double>(hits + misses);
}

std::string fill(std::int64_t used, std::int64_t capacity) {
  if (capacity == 0) return "not used";
  return fmt::format("{} of {} ({}%)", format_size(used), format_size(capacity), 100 * used / capacity);
}

std::string hits(const std::optional<double>& rate) {
  return rate ? fmt::format(", hit rate {:.1f}%", 100 * *rate) : "";
}

}  // namespace

std::string describe_stats(const Conversation& conversation, const Following& following, bool json) {
  const Engine* engine = conversation.engine();
  const TierUse tiers = engine != nullptr ? engine->tier_use() : TierUse();
  const std::optional<double> gpu_rate = hit_rate(tiers.gpu_hits, tiers.gpu_misses);
  const std::optional<double> ram_rate = hit_rate(tiers.ram_hits, tiers.ram_misses);
  const std::string& name = conversation.name();
  const std::int64_t turns = std::ssize(conversation.questions());
  if (json) {
    std::vector<Json> files;
    for (const Following::Entry& entry : following.entries()) files.emplace_back(entry.follower.name());
    return Json::object({{"context_tokens", conversation.tokens()},
                         {"unread_tokens", conversation.unread_tokens()},
                         {"documents", conversation.documents()},
                         {"turns", turns},
                         {"name", name.empty() ? Json(nullptr) : Json(name)},
                         {"following", Json::array(files)},
                         {"gpu_bytes", tiers.gpu_bytes},
                         {"gpu_capacity_bytes", tiers.gpu_capacity},
                         {"gpu_hit_rate", gpu_rate},
                         {"ram_bytes", tiers.ram_bytes},
                         {"ram_capacity_bytes", tiers.ram_capacity},
                         {"ram_hit_rate", ram_rate},
                         {"disk_bytes", tiers.disk_bytes},
                         {"disk_capacity_bytes", tiers.disk_capacity},
                         {"disk_read_bytes", tiers.disk_read_bytes},
                         {"peak_rss_bytes", peak_resident_bytes()}})
        .line();
  }

  std::string text;
  const auto row = [&](std::string_view label, const std::string& value) {
    text += fmt::format("{:<11}{}\n", label, value);
  };
  const std::int64_t unread = conversation.unread_tokens();
  row("Tokens", format_count(conversation.tokens()) +
                    (unread > 0 ? fmt::format(" ({} not yet read)", format_count(unread)) : ""));
  row("Documents", format_count(conversation.documents()));
  row("Turns", format_count(turns));
  row("Saved as", name.empty() ? "(not saved)" : printable_line(name));
  for (const Following::Entry& entry : following.entries())
    row("Following", fmt::format("{}, at line {}", printable_line(entry.follower.name()),
                                 format_count(entry.follower.line())));
  if (tiers.gpu_capacity > 0) row("GPU", fill(tiers.gpu_bytes, tiers.gpu_capacity) + hits(gpu_rate));
  row("RAM", fill(tiers.ram_bytes, tiers.ram_capacity) + hits(ram_rate));
  row("Disk", fmt::format("{}, {} read back", fill(tiers.disk_bytes, tiers.disk_capacity),
                          format_size(tiers.disk_read_bytes)));
  row("Process", format_size(peak_resident_bytes()) + " at its peak");
  return text;
}

}  // namespace longreach::tools
