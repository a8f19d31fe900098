#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace longreach {

// The indices of the scores above zero, highest first and ties in order, but for those within `radius` of one
// that is already taken.
std::vector<std::int64_t> find_peaks(std::span<const float> scores, std::int64_t radius);

}  // namespace longreach
