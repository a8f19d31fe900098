#pragma once

#include <deque>
#include <optional>
#include <string>

#include "engine/reader.h"
#include "tools/console.h"
#include "tools/stopwatch.h"

namespace longreach::tools {

// One line on a stage that advances by `rate` a second, with 0 for unknown. With a `width`, it has a bar if
// there is room, and drops its least useful parts if there is none.
std::string describe_progress(const Progress& progress, double rate, const std::optional<TierUse>& tiers,
                              int width);

// Shows the engine's progress: as a bar on a terminal, and as an occasional line elsewhere. The console must
// outlive the meter, and the meter its observers.
class ProgressMeter {
 public:
  explicit ProgressMeter(Console& console) : console_(console) {}

  // It also logs warnings and notes, and throws Interrupted after Ctrl-C. With an engine, it shows the tiers'
  // fill.
  Observer observer(const Engine* engine = nullptr);

 private:
  struct Sample {
    double seconds;
    std::int64_t done;
  };

  void update(const Progress& progress, const Engine* engine);
  bool continues(const Progress& progress) const;
  double rate() const;

  Console& console_;
  Stopwatch clock_;
  Stage stage_ = Stage::kAnswer;
  std::string subject_;
  std::int64_t total_ = 0;
  std::deque<Sample> samples_;
  double next_report_ = 0;
};

// Says which device was chosen, and why.
void announce_device(Console& console, const Engine& engine);
// For a long text, which mode reads it, and what the other would cost.
void announce_mode(Console& console, const ModeChoice& choice, std::int64_t tokens);

// Before a long ingest, says how long it is and how much disk it takes, and where. Of its tokens,
// `stored` need no reading.
void announce_ingest(Console& console, std::int64_t tokens, std::int64_t stored, std::int64_t disk,
                     const EngineOptions& options);
// The same observer, which does that at its first report of an ingest.
Observer announcing_ingest(Observer observer, Console& console, std::int64_t disk_bytes,
                           const EngineOptions& options);

}  // namespace longreach::tools
