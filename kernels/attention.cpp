#include "kernels/attention.h"

#include <cmath>

namespace longreach::kernels {

std::vector<float> rope_table(std::span<const double> frequencies, std::int64_t pages, double scale,
                              double rotated_scale) {
  std::vector<float> table;
  table.reserve((kPageTokens + pages) * 2 * frequencies.size());
  const auto add_row = [&](std::int64_t position, double still, double rotated) {
    const auto distance = static_cast<double>(position);
    for (const double frequency : frequencies)
      table.push_back(static_cast<float>(frequency == 0 ? still : rotated * std::cos(distance * frequency)));
    for (const double frequency : frequencies)
      table.push_back(static_cast<float>(rotated * std::sin(distance * frequency)));
  };
  for (std::int64_t token = 0; token < kPageTokens; ++token) add_row(token, scale, rotated_scale * scale);
  for (std::int64_t page = 0; page < pages; ++page) add_row(page * kPageTokens, 1, 1);
  return table;
}

}  // namespace longreach::kernels
