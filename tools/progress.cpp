#include "tools/progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "tools/process.h"
#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr double kRedrawSeconds = 0.1;
constexpr double kFirstLineSeconds = 5;
constexpr double kLineSeconds = 30;
// Ingest changes speed where attention starts to prune, so the time left comes from recent work only.
constexpr double kRateSeconds = 20;
constexpr std::int64_t kLongIngestTokens = 2048;
constexpr int kNarrowestBar = 8;
constexpr int kWidestBar = 30;

std::string title(const Progress& progress) {
  switch (progress.stage) {
    case Stage::kDownload:
      return "Downloading " + printable_line(progress.subject);
    case Stage::kLoad:
      return "Loading";
    case Stage::kRepair:
      return "Repairing";
    case Stage::kVerify:
      return "Verifying";
    case Stage::kIndex:
      return "Indexing";
    case Stage::kLook:
      return "Looking at each image";
    default:
      return "Reading";
  }
}

std::string fill(std::string_view tier, std::int64_t used, std::int64_t capacity) {
  return fmt::format("{} {}%", tier, 100 * used / capacity);
}

// Most useful first.
std::vector<std::string> details(const Progress& progress, double rate, const std::optional<TierUse>& tiers) {
  const bool tokens = progress.stage == Stage::kIngest || progress.stage == Stage::kRepair;
  const bool images = progress.stage == Stage::kLook;
  const auto amount = tokens || images ? format_count : format_size;
  std::vector<std::string> parts;
  if (rate > 0) {
    if (!images)
      parts.push_back(
          fmt::format("{}{}/s", amount(static_cast<std::int64_t>(rate)), tokens ? " tokens" : ""));
    if (progress.total > progress.done) {
      parts.push_back(format_duration(static_cast<double>(progress.total - progress.done) / rate) + " left");
    }
  }
  if (tiers && tiers->gpu_capacity > 0) parts.push_back(fill("GPU", tiers->gpu_bytes, tiers->gpu_capacity));
  if (tiers && tiers->ram_capacity > 0) parts.push_back(fill("RAM", tiers->ram_bytes, tiers->ram_capacity));
  if (tiers && tiers->disk_capacity > 0)
    parts.push_back(fill("disk", tiers->disk_bytes, tiers->disk_capacity));
  parts.push_back(progress.total > 0 ? fmt::format("{} of {}", amount(progress.done), amount(progress.total))
                                     : amount(progress.done));
  return parts;
}

}  // namespace

std::string describe_progress(const Progress& progress, double rate, const std::optional<TierUse>& tiers,
                              int width) {
  const std::int64_t total = std::max({progress.total, progress.done, std::int64_t{1}});
  const std::string head = title(progress);
  std::string tail = progress.total > 0 ? fmt::format(" {:3}%", 100 * progress.done / total) : "";
  const auto room = [&] { return width - columns(head) - columns(tail) - columns(" []"); };
  for (const std::string& part : details(progress, rate, tiers)) {
    if (width > 0 && room() - kNarrowestBar < columns(part) + 2) break;
    tail.append("  ").append(part);
  }
  const int cells = std::min(room(), kWidestBar);
  if (progress.total <= 0 || cells < kNarrowestBar) return head + tail;
  return fmt::format("{} [{:-<{}}]{}", head, std::string(cells * progress.done / total, '#'), cells, tail);
}

Observer ProgressMeter::observer(const Engine* engine) {
  return {.progress =
              [this, engine](const Progress& progress) {
                check_interrupt();
                // A bar would overwrite an answer as it streams.
                if (console_.shows_progress() && progress.stage != Stage::kAnswer) update(progress, engine);
              },
          .warn = [this](std::string_view message) { console_.warn(message); },
          .note = [this](std::string_view message) { console_.note(message); }};
}

void ProgressMeter::update(const Progress& progress, const Engine* engine) {
  const double now = clock_.seconds();
  const int width = console_.status_width();
  if (!continues(progress)) {
    stage_ = progress.stage;
    subject_ = progress.subject;
    total_ = progress.total;
    samples_.clear();
    next_report_ = width > 0 ? now : now + kFirstLineSeconds;
  }
  if (samples_.empty() || now - samples_.back().seconds >= kRedrawSeconds)
    samples_.push_back({now, progress.done});
  while (samples_.size() > 2 && now - samples_[1].seconds > kRateSeconds) samples_.pop_front();
  if (now < next_report_) return;

  const auto tiers = engine != nullptr ? std::optional(engine->tier_use()) : std::nullopt;
  const std::string line = describe_progress(progress, rate(), tiers, width);
  if (width > 0) {
    console_.set_status(line);
  } else {
    console_.note(line);
  }
  next_report_ = now + (width > 0 ? kRedrawSeconds : kLineSeconds);
}

bool ProgressMeter::continues(const Progress& progress) const {
  return progress.stage == stage_ && (stage_ != Stage::kDownload || progress.subject == subject_) &&
         progress.total == total_ && progress.done >= samples_.back().done;
}

double ProgressMeter::rate() const {
  const double seconds = samples_.back().seconds - samples_.front().seconds;
  return seconds > 0 ? static_cast<double>(samples_.back().done - samples_.front().done) / seconds : 0;
}

void announce_device(Console& console, const Engine& engine) {
  console.note(
      fmt::format("Using {}, {} KV: {}.", engine.describe(), engine.kv_type(), engine.device_reason()));
}

void announce_mode(Console& console, const ModeChoice& choice, std::int64_t tokens) {
  if (tokens < kLongIngestTokens) return;
  const std::string prefill = fmt::format("all {} tokens, in about {}", format_count(tokens),
                                          format_duration(std::max(choice.prefill_seconds, 1.0)));
  console.note(
      choice.mode == Mode::kFull
          ? fmt::format("Mode: full. The model reads {}. With --mode retrieve it would read only passages.",
                        prefill)
          : fmt::format("Mode: retrieve. The model reads only passages. With --mode full it would read {}.",
                        prefill));
}

void announce_ingest(Console& console, std::int64_t tokens, std::int64_t stored, std::int64_t disk,
                     const EngineOptions& options) {
  if (tokens < kLongIngestTokens) return;
  const std::string path = printable_line(options.store.native()) +
                           (options.cluster != nullptr ? " and the other ranks' stores" : "");
  const std::string need = fmt::format("need {} disk", disk > 0 ? format_size(disk) + " of" : "no");
  if (stored == 0)
    return console.note(fmt::format("Reading {} tokens, which {} in {}", format_count(tokens), need, path));
  console.note(fmt::format("Found {} of {} tokens in {}{}", format_count(stored), format_count(tokens), path,
                           tokens - stored < kLongIngestTokens ? "" : "; in all they " + need));
}

Observer announcing_ingest(Observer observer, Console& console, std::int64_t disk_bytes,
                           const EngineOptions& options) {
  // The first report of the ingest shows how much of it the store has spared.
  observer.progress = [=, &console, show = observer.progress,
                       announced = false](const Progress& progress) mutable {
    if (progress.stage == Stage::kIngest && progress.total > 0 && !std::exchange(announced, true))
      announce_ingest(console, progress.total, progress.done, disk_bytes, options);
    show(progress);
  };
  return observer;
}

}  // namespace longreach::tools
