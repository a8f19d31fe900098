#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/observer.h"
#include "engine/options.h"
#include "engine/shares.h"

namespace longreach {

struct ForecastRequest {
  // By default the limit below, or else the model's trained length.
  std::optional<std::int64_t> context_tokens;
  std::optional<std::int64_t> context_limit;
  bool keep = true;  // Whether the context goes into the store.
  // The free bytes of each GPU of another machine. Its RAM and disk are what the options' caps say, and this
  // machine's where they say nothing.
  std::vector<std::int64_t> gpus;
};

// Where every byte of a run would go.
struct Forecast {
  struct Gpu {
    std::string name;
    std::int64_t free_bytes = 0;
    std::int64_t limit_bytes = 0;
    Shares shares;  // All 0 if it is not used.
  };

  // The bytes that one token moves. The first three are for decoding at the end of the context. They are
  // estimates, for selections that fall anywhere and never resemble the one before.
  struct Traffic {
    std::int64_t computed = 0;   // Read by the processor from its own memory.
    std::int64_t uploaded = 0;   // From RAM to the GPU.
    std::int64_t read = 0;       // From the disk.
    std::int64_t written = 0;    // To the disk, by each token that is ingested.
    std::int64_t exchanged = 0;  // Sent by each rank to the others, for any token.
  };

  std::string device;  // As Engine::describe() and Engine::device_reason() give them.
  std::string reason;
  std::int64_t context_tokens = 0;
  std::int64_t max_context_tokens = 0;  // 0 if not even the shortest fits.
  // Empty if it fits. If not, the figures are those of the least that could run.
  std::string refusal;
  std::vector<Gpu> gpus;
  Shares ram;
  std::int64_t ram_limit_bytes = 0;
  std::int64_t disk_bytes = 0;
  std::int64_t disk_limit_bytes = 0;
  Traffic per_token;
  std::string kv_type;
  std::vector<std::int64_t> split;  // Each rank's share of the model, in proportion.
};

// Plans as an Engine would, from the model's config.json alone. It allocates nothing for the model, and
// writes nothing. Throws as Model and Engine do, but not for a plan that does not fit.
Forecast forecast(const std::string& model, const EngineOptions& options, const ForecastRequest& request,
                  const Observer& observer = {});

}  // namespace longreach
