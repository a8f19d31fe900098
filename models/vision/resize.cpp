#include "models/vision/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

// The rows are resized and rounded to bytes, and then the columns. Weights are in fixed point.
namespace longreach::models {
namespace {

// A byte times a weight fits in 32 bits, with the sign and the filter's overshoot.
constexpr int kFractionBits = 22;
constexpr std::int32_t kHalf = 1 << (kFractionBits - 1);

double reach_of(Filter filter) { return filter == Filter::kBicubic ? 2 : 3; }

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

double weight_at(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= reach_of(filter)) return 0;
  if (filter == Filter::kLanczos) return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
}

// The run of pixels that one new pixel is made of.
struct Taps {
  std::int64_t first = 0;
  std::vector<std::int32_t> weights;
};

std::vector<Taps> taps_for(std::int64_t from, std::int64_t to, Filter filter) {
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double spread = std::max(scale, 1.0);  // To shrink, the filter widens, so that every pixel counts.
  const double reach = reach_of(filter) * spread;
  std::vector<Taps> all(to);
  std::vector<double> exact;
  for (std::int64_t i = 0; i < to; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * scale;
    const auto nearest = [&](double place) {
      return std::clamp(static_cast<std::int64_t>(std::floor(place + 0.5)), std::int64_t{0}, from);
    };
    all[i].first = nearest(centre - reach);
    exact.clear();
    for (std::int64_t x = all[i].first, end = nearest(centre + reach); x < end; ++x)
      exact.push_back(weight_at(filter, (static_cast<double>(x) - centre + 0.5) * (1 / spread)));
    const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
    for (const double weight : exact)
      all[i].weights.push_back(static_cast<std::int32_t>(std::lround(weight / total * (1 << kFractionBits))));
  }
  return all;
}

std::uint8_t to_byte(std::int32_t sum) { return std::clamp(sum >> kFractionBits, 0, 255); }

Pixels resize_rows(const Pixels& in, std::int64_t width, Filter filter) {
  const std::vector<Taps> all = taps_for(in.size.width, width, filter);
  Pixels out({width, in.size.height});
  std::uint8_t* to = out.bytes.data();
  for (std::int64_t y = 0; y < in.size.height; ++y) {
    for (const Taps& taps : all) {
      std::int32_t sums[] = {kHalf, kHalf, kHalf};
      const std::uint8_t* from = in.at(taps.first, y);
      for (const std::int32_t weight : taps.weights) {
        for (std::int32_t& sum : sums) sum += *from++ * weight;
      }
      for (const std::int32_t sum : sums) *to++ = to_byte(sum);
    }
  }
  return out;
}

Pixels resize_columns(const Pixels& in, std::int64_t height, Filter filter) {
  Pixels out({in.size.width, height});
  std::vector<std::int32_t> sums(in.size.width * Pixels::kColours);
  std::uint8_t* to = out.bytes.data();
  for (const Taps& taps : taps_for(in.size.height, height, filter)) {
    std::ranges::fill(sums, kHalf);
    const std::uint8_t* from = in.at(0, taps.first);
    for (const std::int32_t weight : taps.weights) {
      for (std::int32_t& sum : sums) sum += *from++ * weight;
    }
    to = std::ranges::transform(sums, to, to_byte).out;
  }
  return out;
}

}  // namespace

Pixels resize(const Pixels& in, Size size, Filter filter) {
  if (size.width == in.size.width)
    return size.height == in.size.height ? in : resize_columns(in, size.height, filter);
  Pixels narrowed = resize_rows(in, size.width, filter);
  if (size.height == in.size.height) return narrowed;
  return resize_columns(narrowed, size.height, filter);
}

}  // namespace longreach::models
