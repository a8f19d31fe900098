#pragma once

#include <cstdint>
#include <vector>

#include "models/checkpoint/config.h"
#include "models/checkpoint/config_keys.h"

namespace longreach::models {

// Far above any published model, and low enough that no product of sizes overflows 64 bits.
inline constexpr std::int64_t kMaxLayers = 1 << 10;
inline constexpr std::int64_t kMaxHeads = 1 << 10;
inline constexpr std::int64_t kMaxWidth = 1 << 20;
inline constexpr std::int64_t kMaxVocabulary = 1 << 24;
inline constexpr std::int64_t kMaxTrainedLength = 1 << 30;

// One function a family, each in a file of its own and listed in config.cpp. It fills in all but the stored
// type; the stop tokens that it gives are the family's defaults, for a checkpoint that names none.
DecoderConfig read_llama(const ConfigKeys& keys);

// What the families share.
kernels::HeadShape read_heads(const ConfigKeys& keys, std::int64_t width, std::int64_t default_query_heads);
std::vector<double> read_rope(const ConfigKeys& keys, std::int64_t head_dim, std::int64_t trained_length);
void refuse_sliding_windows(const ConfigKeys& keys);

}  // namespace longreach::models
