#include "documents/pdf/scan.h"

#include <algorithm>
#include <cmath>

#include "documents/pdf/lines.h"

namespace longreach::documents::pdf {
namespace {

// How much darker than the paper a faint line is, of 255.
constexpr int kContrast = 30;

// The slope along which the ink falls into the sharpest rows.
double find_slope(const Bitmap& image, int paper) {
  std::vector<std::pair<int, int>> ink;
  for (int y = 1; y < image.height; ++y) {
    for (int x = 0; x < image.width; x += 5) {
      if (image.at(x, y) >= paper * 0.7 && image.at(x, y - 1) < paper * 0.7) ink.emplace_back(x, y);
    }
  }
  const auto sharpness = [&](double slope) {
    std::vector<double> rows(image.height + image.width + 1);
    for (const auto& [x, y] : ink) ++rows[static_cast<std::size_t>(y - x * slope + image.width / 2.) / 2];
    double sum = 0;
    for (const double count : rows) sum += count * count;
    return sum;
  };
  double best = 0;
  double sharpest = 1.03 * sharpness(0);
  for (const double step : {0.003, 0.0002}) {
    const double centre = best;
    for (int i = -30; i <= 30; ++i) {
      if (const double own = sharpness(centre + i * step); own > sharpest) {
        sharpest = own;
        best = centre + i * step;
      }
    }
  }
  return best;
}

// In pixels: dark runs along one axis that are darker than what lies on both sides of them.
std::vector<Rule> find_strokes(const Bitmap& image, bool flat, int paper, int side, float shortest) {
  const auto pixel = [&](int at, int along) { return flat ? image.at(along, at) : image.at(at, along); };
  const int length = flat ? image.width : image.height;
  const int longest_gap = side / 4;
  std::vector<Rule> strokes;
  for (int at = side; at < (flat ? image.height : image.width) - side; ++at) {
    for (int from = 0; from < length; ++from) {
      if (pixel(at, from) >= paper - kContrast) continue;
      int to = from;
      int ridge = 0;
      for (int along = from; along < length && along - to <= longest_gap; ++along) {
        if (pixel(at, along) >= paper - kContrast) continue;
        to = along;
        ridge +=
            pixel(at, along) < std::min(pixel(at - side, along), pixel(at + side, along)) - kContrast / 2;
      }
      if (to - from > shortest && ridge > 0.65 * (to - from))
        strokes.push_back({float(at), float(from), float(to)});
      from = to;
    }
  }
  return strokes;
}

}  // namespace

int paper_of(const Bitmap& image) {
  std::vector<float> samples;
  for (std::size_t i = 0; i < image.pixels.size(); i += 101) samples.push_back(image.pixels[i]);
  return static_cast<int>(quantile(samples, 0.6));
}

Bitmap turn(Bitmap image, int quarters) {
  for (int i = 0; i < quarters; ++i) {
    Bitmap turned = image;
    std::swap(turned.width, turned.height);
    for (int y = 0; y < image.height; ++y) {
      for (int x = 0; x < image.width; ++x) turned.at(image.height - 1 - y, x) = image.at(x, y);
    }
    image = std::move(turned);
  }
  return image;
}

void deskew(Bitmap& image) {
  const int paper = paper_of(image);
  const double slope = find_slope(image, paper);
  if (std::abs(slope) < 0.0005) return;
  const Bitmap skewed = image;
  for (int y = 0; y < image.height; ++y) {
    for (int x = 0; x < image.width; ++x) {
      const double u = x - (y - image.height / 2.) * slope;
      const double v = y + (x - image.width / 2.) * slope;
      const int left = static_cast<int>(u);
      const int top = static_cast<int>(v);
      const auto row = [&](int at) {
        return skewed.at(left, at) + (skewed.at(left + 1, at) - skewed.at(left, at)) * (u - left);
      };
      const bool inside = u >= 0 && v >= 0 && left + 1 < image.width && top + 1 < image.height;
      image.at(x, y) =
          static_cast<std::uint8_t>(inside ? row(top) + (row(top + 1) - row(top)) * (v - top) + 0.5 : paper);
    }
  }
}

void take_rules(Bitmap& image, Page& page) {
  const float scale = image.pixels_per_point;
  const int paper = paper_of(image);
  const int side = std::clamp(static_cast<int>(2 * scale), 4, 12);
  const std::vector<Rule> horizontal = find_strokes(image, true, paper, side, 36 * scale);
  std::vector<Rule> vertical = find_strokes(image, false, paper, side, 9 * scale);
  const auto meets_rule = [&](float x, float y) {
    for (auto rule = std::ranges::lower_bound(horizontal, y - side / 2.F, {}, &Rule::at);
         rule != horizontal.end() && rule->at <= y + side / 2.F; ++rule) {
      if (rule->from - side < x && x < rule->to + side) return true;
    }
    return false;
  };
  // The stem of a letter is no rule.
  std::erase_if(vertical, [&](const Rule& rule) {
    return rule.to - rule.from < 45 * scale &&
           !(meets_rule(rule.at, rule.from) && meets_rule(rule.at, rule.to));
  });

  const Bitmap ruled = image;
  for (const bool flat : {true, false}) {
    for (const Rule& rule : flat ? horizontal : vertical) {
      const int at = static_cast<int>(rule.at);
      for (int along = static_cast<int>(rule.from); along <= rule.to; ++along) {
        // A letter that crosses it is dark on both sides, and stays whole.
        const auto beside = flat ? std::max(ruled.at(along, at - side), ruled.at(along, at + side))
                                 : std::max(image.at(at - side, along), image.at(at + side, along));
        for (int near = at - 2; near <= at + 2; ++near) {
          std::uint8_t& pixel = flat ? image.at(along, near) : image.at(near, along);
          pixel = std::max(pixel, beside);
        }
      }
      (flat ? page.horizontal : page.vertical)
          .push_back({rule.at / scale, rule.from / scale, rule.to / scale});
    }
  }
}

Patches::Patches(const Bitmap& image, const Page& page, float em, const std::vector<Rule>& links)
    : width_(image.width / kStep + 1),
      height_(image.height / kStep + 1),
      labels_(std::size_t(width_) * height_, -1) {
  constexpr int kInk = -2;
  const float scale = image.pixels_per_point / kStep;
  const auto paint = [&](int left, int top, int right, int bottom, int label) {
    for (int y = std::max(top, 0); y <= std::min(bottom, height_ - 1); ++y) {
      for (int x = std::max(left, 0); x <= std::min(right, width_ - 1); ++x) labels_[y * width_ + x] = label;
    }
  };
  const int dark = paper_of(image) * 7 / 10;
  across_ = std::clamp<int>(std::lround(0.2F * em * scale), 1, 10);
  const int down = std::clamp<int>(std::lround(0.14F * em * scale), 1, 10);
  for (int y = 0; y < image.height; ++y) {
    for (int x = 0; x < image.width; ++x) {
      if (image.at(x, y) >= dark) continue;
      paint(x / kStep - across_, y / kStep - down, x / kStep + across_, y / kStep + down, kInk);
      x += kStep - 1 - x % kStep;
    }
  }
  for (const Rule& link : links)
    paint(link.from * scale, link.at * scale, link.to * scale, link.at * scale + down, kInk);
  // Only where rules run down the page: one that runs across may underline a word.
  for (const Rule& rule : page.vertical)
    paint(rule.at * scale, rule.from * scale, rule.at * scale, rule.to * scale, -1);

  for (int start = 0; start < std::ssize(labels_); ++start) {
    if (labels_[start] != kInk) continue;
    const int label = labels_[start] = static_cast<int>(boxes_.size());
    Box box{image.width, image.height, 0, 0};
    for (std::vector<int> open{start}; !open.empty();) {
      const int x = open.back() % width_;
      const int y = open.back() / width_;
      open.pop_back();
      box = {std::min(box.left, x * kStep), std::min(box.top, y * kStep),
             std::clamp((x + 1) * kStep, box.right, image.width),
             std::clamp((y + 1) * kStep, box.bottom, image.height)};
      for (const auto& [u, v] : {std::pair{x - 1, y}, {x + 1, y}, {x, y - 1}, {x, y + 1}}) {
        if (u < 0 || v < 0 || u >= width_ || v >= height_ || labels_[v * width_ + u] != kInk) continue;
        labels_[v * width_ + u] = label;
        open.push_back(v * width_ + u);
      }
    }
    boxes_.push_back(box);
  }
}

int Patches::at(int x, int y) const {
  return labels_[std::clamp(y / kStep, 0, height_ - 1) * width_ + std::clamp(x / kStep, 0, width_ - 1)];
}

}  // namespace longreach::documents::pdf
