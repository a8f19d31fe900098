#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace longreach {

enum class AttentionMode { kSparse, kDense };
enum class WeightFormat { kAuto, kOriginal, kInt8 };

// Lengths are in tokens. One that is not set follows from the model.
struct AttentionOptions {
  AttentionMode mode = AttentionMode::kSparse;
  std::optional<std::int64_t> sinks;   // A multiple of 32.
  std::optional<std::int64_t> window;  // A multiple of 256.
  std::optional<std::int64_t> budget;  // A multiple of 32.
  std::optional<std::int64_t> dense_until;
  std::optional<std::int64_t> trained_length;
};

struct EngineOptions {
  std::string instruction_set = "auto";
  std::optional<int> threads;  // By default, the cores that this process may use.
  WeightFormat weights = WeightFormat::kAuto;
  std::optional<std::int64_t> ram_bytes;   // A cap on the whole process. By default, a share of what is free.
  std::optional<std::int64_t> disk_bytes;  // A cap on the store. By default, a share of what is free.
  // A cap on the RAM of the tiers alone. It may be too small to keep the window, which is right but slow.
  std::optional<std::int64_t> cache_bytes;
  std::filesystem::path store;  // The folder for kept contexts, and for what overflows RAM.
  AttentionOptions attention;
  // Of the tokens that the engine is planned for, those of the context that Context::keep() leaves in the
  // store. With 0, nothing is reused and nothing is left behind.
  std::int64_t kept_tokens = 0;
};

struct SamplingOptions {
  std::int64_t max_tokens = 256;  // An answer ends at 32K in any case.
  float temperature = 0;          // 0 is greedy.
  float top_p = 1;
  std::int64_t top_k = 0;  // 0 is no limit.
  std::uint64_t seed = 0;
};

}  // namespace longreach
