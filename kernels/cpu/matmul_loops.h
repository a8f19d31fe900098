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
  float* to = out.data;
  const std::int64_t stride = out.stride;
  LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r, to += stride) {
    LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v)
      store(to + v * kLanes, write == Write::kAdd ? tile[r][v] + load(to + v * kLanes) : tile[r][v]);
  }
}

// What a tile fetches while it multiplies Count panels: its rows of the result, which lie far apart, and
// `lines` lines a step of the weights that come next.
template <int Rows, int Count, bool Streams>
struct TilePrefetch {
  static constexpr bool kStreams = Streams;

  [[gnu::always_inline]] void operator()(std::int64_t step) {
    for (std::int64_t line = 0; !Streams && line < lines; ++line, ahead += 64)
      __builtin_prefetch(ahead, 0, 2);
    if (step >= Rows) return;
    LONGREACH_UNROLLED_FOR(int c = 0; c < Count * kPanelWidth; c += 16)
      __builtin_prefetch(out + step * stride + c, 1);
  }

  const std::byte* ahead;
  std::int64_t lines;
  const float* out;
  std::int64_t stride;
};

// The product of prepared tiles of rows, and packed weights.
template <class Format>
class TileProduct {
 public:
  static constexpr int kRows = Format::kRows;

  TileProduct(const typename Format::Input* tiles, const reference::WeightLayout& packed, Write write)
      : tiles_(tiles),
        steps_(packed.padded_inputs() / Format::kStep),
        weights_(packed.weights.data),
        panel_bytes_(packed.panel_bytes()),
        write_(write) {}

  // out = the rows from `row` on, by as many panels from `first` on as `out` is wide. Each tile fetches its
  // share of the panels from `next` on.
  void multiply(std::int64_t row, std::int64_t first, std::int64_t next, const Matrix& out) const {
    constexpr int kPanels = Format::kPanels;
    const std::int64_t panels = ceil_div(out.cols, kPanelWidth);
    const auto part = [&](std::int64_t r, std::int64_t panel) {
      return out.slice_rows(r, std::min<std::int64_t>(kRows, out.rows - r))
          .slice_cols(panel * kPanelWidth, out.cols - panel * kPanelWidth);
    };
    if (out.rows <= Format::kPassRows) {
      return with_rows<Format::kPassRows>(out.rows, [&](auto rows) {
        for (std::int64_t col = 0; col < out.cols; col += kPanelWidth)
          multiply_tile<rows, 1, true>(row, first + col / kPanelWidth, out.slice_cols(col, out.cols - col));
      });
    }
    // For each step of a whole tile and one panel. One that has fewer rows takes about as much less time.
    const std::int64_t lines = ceil_div(panel_bytes_ * kRows, out.rows * steps_ * 64);
    for (std::int64_t i = 0; i < panels; i += kPanels) {
      const std::byte* ahead = weights_ + (i + kPanels < panels ? first + i + kPanels : next) * panel_bytes_;
      for (std::int64_t r = 0; r < out.rows; r += kRows) {
        if (out.rows - r >= kRows && panels - i >= kPanels) {
          multiply_tile<kRows, kPanels, false>(row + r, first + i, part(r, i), ahead, kPanels * lines);
          ahead += kPanels * lines * steps_ * 64;
          continue;
        }
        for (std::int64_t k = i; k < std::min(i + kPanels, panels); ++k) {
          with_rows<kRows>(out.rows - r, [&](auto rows) {
            multiply_tile<rows, 1, false>(row + r, first + k, part(r, k), ahead, lines * rows / kRows);
            ahead += lines * rows / kRows * steps_ * 64;
          });
        }
      }
    }
  }

 private:
  template <int Rows, int Count, bool Streams>
  [[gnu::always_inline]] void multiply_tile(std::int64_t row, std::int64_t first, const Matrix& out,
                                            const std::byte* ahead = nullptr, std::int64_t lines = 0) const {
    Panels<Count> panels;
    LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i) panels[i] = weights_ + (first + i) * panel_bytes_;
    Tiles<Rows, Count> sums;
    Format::template product<Rows, Count>(
        tiles_ + row * steps_, panels, steps_, sums,
        TilePrefetch<Rows, Count, Streams>{ahead, lines, out.data, out.stride});
    LONGREACH_UNROLLED_FOR(int i = 0; i < Count; ++i)
      put<Rows>(sums[i], out.slice_cols(i * kPanelWidth, out.cols - i * kPanelWidth), write_);
  }

  const typename Format::Input* tiles_;
  std::int64_t steps_;
  const std::byte* weights_;
  std::int64_t panel_bytes_;
  Write write_;
};

// Where the tiles of each product start among those of all, and then their number.
inline std::array<std::int64_t, kBandRows + 1> first_tiles(std::span<const Product> products,
                                                           std::int64_t tile_rows) {
  std::array<std::int64_t, kBandRows + 1> firsts;
  firsts[0] = 0;
  for (std::size_t i = 0; i < products.size(); ++i)
    firsts[i + 1] = firsts[i] + ceil_div(products[i].in.rows, tile_rows);
  return firsts;
}

// Calls body(product, band, begin, end, thread) for ranges of the strips of columns of `count` products.
// The rows may be cut too, into bands of whole tiles: one for each share of the pool, so that activations
// need not cross between cores, or as many as give work to all threads.
struct Band {
  std::int64_t first;
  std::int64_t rows;
};
template <class Body>
void share_strips(ThreadPool& pool, std::int64_t count, std::int64_t strips, std::int64_t most_rows,
                  std::int64_t tile_rows, const Body& body) {
  // With fewer rows than this to a band, reading the weights again for each would cost more than it saves.
  constexpr std::int64_t kLeastShareRows = 64;
  const std::int64_t shares = count == 1 && most_rows >= kLeastShareRows * pool.shares() ? pool.shares() : 1;
  // Few rows are bound by memory, and want one long stream.
  const std::int64_t cuts =
      most_rows <= kTileRows ? 1
                             : round_up(ceil_div(kTasksPerThread * pool.threads(), count * strips), shares);
  const std::int64_t band_rows = round_up(ceil_div(most_rows, cuts), tile_rows);
  const std::int64_t bands = ceil_div(most_rows, band_rows);
  pool.for_ranges(count * bands * strips, 1, [&](std::int64_t begin, std::int64_t end, int thread) {
    for (std::int64_t i = begin / strips; i * strips < end; ++i) {
      body(i / bands, Band{i % bands * band_rows, band_rows}, std::max<std::int64_t>(begin - i * strips, 0),
           std::min(end - i * strips, strips), thread);
    }
  });
}

template <class Format>
void CpuDevice::prepare_tiles(std::span<const Product> products, typename Format::Input* tiles) {
  constexpr std::int64_t kRows = Format::kRows;
  const Weights& shape = products.front().weights;
  const std::int64_t steps = layout(shape).padded_inputs() / Format::kStep;
  const auto firsts = first_tiles(products, kRows);
  pool_.for_ranges(firsts[products.size()], 2, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    for (std::int64_t tile = begin, i = 0; tile < end; ++tile) {
      while (firsts[i + 1] <= tile) ++i;
      const std::int64_t row = (tile - firsts[i]) * kRows;
      const ConstMatrix rows = products[i].in.slice_rows(row, std::min(kRows, products[i].in.rows - row));
      for (std::int64_t step = 0; step < steps; ++step)
        Format::prepare(rows, step * Format::kStep, shape.rotated, tiles + (tile * steps + step) * kRows);
    }
  });
}

template <class Format>
void CpuDevice::multiply_tiles(std::span<const Product> products, const typename Format::Input* tiles) {
  constexpr std::int64_t kStripWidth = Format::kPanels * kPanelWidth;
  const reference::WeightLayout packed = layout(products.front().weights);
  const std::int64_t tile_inputs = Format::kRows * (packed.padded_inputs() / Format::kStep);
  const std::int64_t outputs = packed.weights.outputs;
  const auto firsts = first_tiles(products, Format::kRows);
  std::int64_t most_rows = 0;
  for (const Product& product : products) most_rows = std::max(most_rows, product.in.rows);
  share_strips(pool_, std::ssize(products), ceil_div(outputs, kStripWidth), most_rows, Format::kRows,
               [&](std::int64_t i, Band band, std::int64_t begin, std::int64_t end, int /*thread*/) {
                 const Product& own = products[i];
                 if (band.first >= own.in.rows) return;
                 const Matrix out =
                     own.out.slice_rows(band.first, std::min(band.rows, own.in.rows - band.first))
                         .slice_cols(begin * kStripWidth,
                                     std::min(end * kStripWidth, outputs) - begin * kStripWidth);
                 TileProduct<Format>(tiles + firsts[i] * tile_inputs, layout(own.weights), own.write)
                     .multiply(band.first, begin * Format::kPanels, end * Format::kPanels, out);
               });
}

template <class Format>
void CpuDevice::multiply(std::span<const Product> products) {
  const std::int64_t steps = layout(products.front().weights).padded_inputs() / Format::kStep;
  auto* const tiles = inputs_.get<typename Format::Input>(
      first_tiles(products, Format::kRows)[products.size()] * Format::kRows * steps);
  prepare_tiles<Format>(products, tiles);
  multiply_tiles<Format>(products, tiles);
}

LONGREACH_END_ISA
