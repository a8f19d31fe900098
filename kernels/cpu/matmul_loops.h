#pragma once

#include <vector>

#include "kernels/cpu/device.h"
#include "kernels/cpu/matmul_formats.h"

// How products of any format are shared among threads.
LONGREACH_BEGIN_ISA

// `out` starts at the tile, and ends within it.
[[gnu::noinline]] inline void put_part(const Floats (*tile)[kTileVectors], Matrix out, Write write) {
  for (std::int64_t r = 0; r < out.rows; ++r) {
    for (std::int64_t c = 0; c < out.cols; ++c) {
      const float sum = tile[r][c / kLanes][c % kLanes];
      out.row(r)[c] = write == Write::kAdd ? sum + out.row(r)[c] : sum;
    }
  }
}

// `out` starts at the tile.
template <int Rows>
[[gnu::always_inline]] inline void put(const Tile<Rows>& tile, const Matrix& out, Write write) {
  if (out.cols < kPanelWidth) return put_part(tile, out, write);
  for (int r = 0; r < Rows; ++r) {
    LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v) {
      float* to = out.row(r) + v * kLanes;
      store(to, write == Write::kAdd ? tile[r][v] + load(to) : tile[r][v]);
    }
  }
}

// The product of prepared tiles of rows, and packed weights.
template <class Format>
struct TileProduct {
  static constexpr int kRows = Format::kRows;

  // The tile that starts at `row`, by the panels from `first` to `end`. Meanwhile the weights at `ahead` are
  // fetched, a line for each step of each panel.
  void multiply(std::int64_t row, std::int64_t first, std::int64_t end, const std::byte* ahead) const {
    if (out.rows - row >= kRows && end - first == Format::kPanels)
      return multiply<kRows, Format::kPanels>(row, first, ahead);
    for (std::int64_t panel = first; panel < end; ++panel)
      with_rows<kRows>(out.rows - row, [&](auto rows) { multiply<rows, 1>(row, panel, ahead); });
  }

  template <int Rows, int Count>
  void multiply(std::int64_t row, std::int64_t first, const std::byte* ahead) const {
    const auto part = [&](int i) {
      const std::int64_t column = (first + i) * kPanelWidth;
      return out.slice_rows(row, Rows).slice_cols(column, packed.weights.outputs - column);
    };
    // The rows of the result lie far apart, and put() would wait for each.
    const auto prefetch = [ahead, to = part(0)](std::int64_t step) {
      LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i)
        __builtin_prefetch(ahead + (step * Count + i) * 64, 0, 2);
      if (step >= Rows) return;
      LONGREACH_UNROLLED_FOR(int c = 0; c < Count * kPanelWidth; c += 16)
        __builtin_prefetch(to.row(step) + c, 1);
    };
    Panels<Count> panels;
    LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i) panels[i] = packed.panel(first + i);
    Tiles<Rows, Count> sums;
    Format::template product<Rows, Count>(tiles + row * steps, panels, steps, sums, prefetch);
    LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i) put<Rows>(sums[i], part(i), write);
  }

  const typename Format::Input* tiles;
  std::int64_t steps;
  reference::WeightLayout packed;
  Matrix out;
  Write write;
};

template <class Format>
void CpuDevice::multiply(std::span<const Product> products) {
  using Input = typename Format::Input;
  constexpr std::int64_t kRows = Format::kRows;
  const Weights& shape = products.front().weights;
  const reference::WeightLayout packed = layout(shape);
  const std::int64_t steps = packed.padded_inputs() / Format::kStep;
  const std::int64_t count = std::ssize(products);

  std::array<std::int64_t, kBandRows + 1> first_tiles;  // Of each product, and then their number.
  first_tiles[0] = 0;
  std::int64_t most_rows = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    first_tiles[i + 1] = first_tiles[i] + ceil_div(products[i].in.rows, kRows);
    most_rows = std::max(most_rows, products[i].in.rows);
  }
  Input* const tiles = inputs_.get<Input>(first_tiles[count] * kRows * steps);
  pool_.for_ranges(first_tiles[count], 2, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    for (std::int64_t tile = begin, i = 0; tile < end; ++tile) {
      while (first_tiles[i + 1] <= tile) ++i;
      const std::int64_t row = (tile - first_tiles[i]) * kRows;
      const ConstMatrix rows = products[i].in.slice_rows(row, std::min(kRows, products[i].in.rows - row));
      for (std::int64_t step = 0; step < steps; ++step)
        Format::prepare(rows, step * Format::kStep, shape.rotated, tiles + (tile * steps + step) * kRows);
    }
  });
  const auto prepared = [&](std::int64_t i) {
    const Product& own = products[i];
    return TileProduct<Format>{tiles + first_tiles[i] * kRows * steps, steps, layout(own.weights),
                               own.out.slice_rows(0, own.in.rows), own.write};
  };

  // Few rows are bound by memory, and want one long stream.
  if (most_rows <= kTileRows) {
    const std::int64_t panels = packed.panels();
    return pool_.for_ranges(count * panels, 1, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
      for (std::int64_t i = begin / panels; i * panels < end; ++i) {
        const TileProduct<Format> product = prepared(i);
        for (std::int64_t panel = std::max<std::int64_t>(begin - i * panels, 0);
             panel < std::min(end - i * panels, panels); ++panel) {
          for (std::int64_t row = 0; row < product.out.rows; row += kRows)
            product.multiply(row, panel, panel + 1, product.packed.panel(panel));
        }
      }
    });
  }

  // Many want the work spread evenly, so where threads are many and panels few, the rows are cut too.
  const std::int64_t strips = ceil_div(packed.panels(), Format::kPanels);
  const std::int64_t most_tiles = ceil_div(most_rows, kRows);
  const std::int64_t band_tiles =
      ceil_div(most_tiles, ceil_div(kTasksPerThread * pool_.threads(), count * strips));
  const std::int64_t bands = ceil_div(most_tiles, band_tiles);
  const auto run = [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    for (std::int64_t task = begin; task < end; ++task) {
      const TileProduct<Format> product = prepared(task / strips / bands);
      const std::int64_t first = task % strips * Format::kPanels;
      const std::int64_t last = std::min(first + Format::kPanels, packed.panels());
      const std::int64_t first_row = task / strips % bands * band_tiles * kRows;
      // The next task's panels follow these.
      const std::byte* ahead = product.packed.panel(last);
      for (std::int64_t row = first_row; row < std::min(first_row + band_tiles * kRows, product.out.rows);
           row += kRows) {
        product.multiply(row, first, last, ahead);
        ahead += steps * Format::kPanels * 64;
      }
    }
  };
  pool_.for_ranges(count * bands * strips, 1, run);
}

LONGREACH_END_ISA
