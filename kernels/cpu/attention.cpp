#include <cmath>
#include <limits>

#include "kernels/cpu/device.h"
#include "kernels/reference/head.h"

LONGREACH_BEGIN_ISA
namespace {

using reference::HeadVector;

constexpr std::int64_t kTileKeys = kTileBlocks * kBlockTokens;
constexpr int kBlockVectors = kBlockTokens / kLanes;
constexpr float kLowest = std::numeric_limits<float>::lowest();
// Rows that pass over one tile of keys while it is in the cache.
constexpr std::int64_t kTaskRows = 48;
// Tiles whose results wait side by side to be merged.
constexpr std::int64_t kWaveTiles = 256;

// Up to a tile of the queries of one KV head. They count through the heads of the group, then the tokens.
class RowRange {
 public:
  RowRange(const Queries& all, std::int64_t of_kv_head, std::int64_t first)
      : queries(all), kv_head(of_kv_head) {
    const std::int64_t group = all.heads.group();
    count = std::min<std::int64_t>(kTileRows, all.rows.rows * group - first);
    std::int64_t token = first / group;
    std::int64_t member = first % group;
    for (int r = 0; r < kTileRows; ++r) {
      tokens_[r] = token;
      heads_[r] = kv_head * group + member;
      if (++member < group) continue;
      member = 0;
      ++token;
    }
  }

  std::int64_t token(std::int64_t r) const { return tokens_[r]; }
  std::int64_t head(std::int64_t r) const { return heads_[r]; }
  std::int64_t position(std::int64_t r) const { return queries.position(tokens_[r]); }

  const Queries& queries;
  std::int64_t kv_head;
  std::int64_t count;

 private:
  std::int64_t tokens_[kTileRows];
  std::int64_t heads_[kTileRows];
};

std::span<const BlockRef> tile_of(BlockLists blocks, std::int64_t kv_head, std::int64_t tile) {
  const std::int64_t first = tile * kTileBlocks;
  return {blocks.row(kv_head) + first, static_cast<std::size_t>(std::min(kTileBlocks, blocks.cols - first))};
}

// Rows are a little longer than they need be, or all would fall into the same few sets of the cache.
struct Logits {
  alignas(64) float at[kTileRows][kTileKeys + 16];
};

// The attention of a few rows to one tile.
struct TileResult {
  alignas(64) float values[kTileRows][kMaxHeadDim + 16];
  float peak[kTileRows];
  float total[kTileRows];
};

// sums += a * b, where `a` is Rows x depth and `b` is depth x Vectors vectors. Each step calls
// prefetch(step).
template <int Rows, int Vectors, std::size_t Stride, class Prefetch>
[[gnu::always_inline]] inline void accumulate(Floats (&sums)[Rows][Vectors], const float (*a)[Stride],
                                              std::int64_t first, MatrixView<const Half> b,
                                              const Prefetch& prefetch) {
  const Half* from = b.data;

#pragma GCC unroll 4
  for (std::int64_t k = 0; k < b.rows; ++k, from += b.stride) {
    prefetch(k);
    Floats w[Vectors];
    LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v) w[v] = load_halves(from + v * kLanes);
    LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
      const Floats x = splat(a[r][first + k]);
      LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v) sums[r][v] = fma(x, w[v], sums[r][v]);
    }
  }
}

// Keys that a row may not see get minus infinity.
template <int Rows>
void compute_logits(const RowRange& rows, std::span<const BlockRef> tile, Logits& logits) {
  const Queries& queries = rows.queries;
  const std::int64_t dim = queries.heads.dim;
  alignas(64) float placed[Rows][kMaxHeadDim + 16];
  for (std::size_t b = 0; b < tile.size(); ++b) {
    const std::int64_t page = tile[b].index / kPageBlocks;
    if (b == 0 || queries.distance(0, page) != queries.distance(0, tile[b - 1].index / kPageBlocks)) {
      for (int r = 0; r < Rows; ++r)
        reference::place_query(queries, rows.token(r), rows.head(r), page, placed[r]);
    }
    const MatrixView<const Half> keys = reference::block_keys(tile[b].data, dim);
    const std::byte* next = tile[std::min(b + 1, tile.size() - 1)].data;
    for (std::int64_t key = 0; key < kBlockTokens; key += kPanelWidth) {
      Floats sums[Rows][kTileVectors] = {};
      // The hardware cannot guess where the next block lies, and a decoded token reads each block once.
      const std::byte* ahead = next + key * 4 * dim;
      accumulate(sums, placed, 0, keys.slice_cols(key, kPanelWidth), [&](std::int64_t channel) {
        LONGREACH_UNROLLED_FOR(int line = 0; line < kPanelWidth * 4; line += 64)
          __builtin_prefetch(ahead + channel * kPanelWidth * 4 + line, 0, 2);
      });
      LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
        LONGREACH_UNROLLED_FOR(int v = 0; v < kTileVectors; ++v)
          store(&logits.at[r][b * kBlockTokens + key + v * kLanes], sums[r][v]);
      }
    }
    if (reference::visible_keys(tile[b], queries.first_position) == kBlockTokens &&
        reference::passed_keys(queries, tile[b], rows.position(Rows - 1)) == 0) {
      continue;
    }
    for (int r = 0; r < Rows; ++r) {
      constexpr float kUnseen = -std::numeric_limits<float>::infinity();
      float* block = &logits.at[r][b * kBlockTokens];
      std::fill_n(block, reference::passed_keys(queries, tile[b], rows.position(r)), kUnseen);
      std::fill(block + reference::visible_keys(tile[b], rows.position(r)), block + kBlockTokens, kUnseen);
    }
  }
}

// Both take the logits of whole blocks.

float peak_of(const float* logits, std::int64_t count) {
  Floats peaks = splat(kLowest);
  for (std::int64_t key = 0; key < count; key += kBlockTokens) {
    Floats block = load(logits + key);
    LONGREACH_UNROLLED_FOR(int v = 1; v < kBlockVectors; ++v)
      block = max(block, load(logits + key + v * kLanes));
    peaks = max(peaks, block);
  }
  return max_of(peaks);
}

// Replaces logits by exp(logit - peak), and returns the sum.
float exponentiate(float* logits, std::int64_t count, float peak) {
  Floats totals{};
  for (std::int64_t key = 0; key < count; key += kBlockTokens) {
    Floats weights[kBlockVectors];
    LONGREACH_UNROLLED_FOR(int v = 0; v < kBlockVectors; ++v)
      weights[v] = load(logits + key + v * kLanes) - peak;
    exp_each(weights);
    LONGREACH_UNROLLED_FOR(int v = 0; v < kBlockVectors; ++v) {
      store(logits + key + v * kLanes, weights[v]);
      totals += weights[v];
    }
  }
  return sum_of(totals);
}

template <int Rows, int Vectors>
void weigh_values(const RowRange& rows, std::span<const BlockRef> tile, const Logits& weights,
                  std::int64_t channel, TileResult& result) {
  const std::int64_t last_position = rows.position(Rows - 1);
  Floats sums[Rows][Vectors] = {};
  for (std::size_t b = 0; b < tile.size(); ++b) {
    // What lies past the last query is stale, and zero times it need not be zero.
    const MatrixView<const Half> values = reference::block_values(tile[b].data, rows.queries.heads.dim)
                                              .slice_rows(0, reference::visible_keys(tile[b], last_position));
    accumulate(sums, weights.at, b * kBlockTokens, values.slice_cols(channel, Vectors * kLanes),
               [](std::int64_t) {});
  }
  LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) {
    LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v)
      store(&result.values[r][channel + v * kLanes], sums[r][v]);
  }
}

void attend_tile(const RowRange& rows, std::span<const BlockRef> tile, TileResult& result) {
  const std::int64_t dim = rows.queries.heads.dim;
  const std::int64_t keys = std::ssize(tile) * kBlockTokens;
  Logits logits;
  with_rows<kTileRows>(rows.count, [&](auto count) { compute_logits<count>(rows, tile, logits); });
  for (std::int64_t r = 0; r < rows.count; ++r) {
    result.peak[r] = peak_of(logits.at[r], keys);
    result.total[r] = exponentiate(logits.at[r], keys, result.peak[r]);
  }
  with_rows<kTileRows>(rows.count, [&](auto count) {
    std::int64_t channel = 0;
    for (; channel + kPanelWidth <= dim; channel += kPanelWidth)
      weigh_values<count, kTileVectors>(rows, tile, logits, channel, result);
    if constexpr (kPanelWidth > kHeadDimStep) {
      if (channel < dim) weigh_values<count, 1>(rows, tile, logits, channel, result);
    }
  });
}

void merge(const RowRange& rows, const TileResult& result, const PartialAttention& state) {
  const std::int64_t dim = rows.queries.heads.dim;
  for (std::int64_t r = 0; r < rows.count; ++r) {
    const std::int64_t token = rows.token(r);
    const std::int64_t head = rows.head(r);
    float& peak = state.peak.row(token)[head];
    float& total = state.total.row(token)[head];
    float* values = state.values.row(token) + head * dim;
    const float ratio = exp(splat(-std::abs(peak - result.peak[r])))[0];
    const float old_share = peak < result.peak[r] ? ratio : 1;
    const float new_share = peak < result.peak[r] ? 1 : ratio;
    for (std::int64_t c = 0; c < dim; c += kLanes) {
      store(values + c, load(values + c) * old_share + load(&result.values[r][c]) * new_share);
    }
    total = total * old_share + result.total[r] * new_share;
    peak = std::max(peak, result.peak[r]);
  }
}

}  // namespace

std::int64_t CpuDevice::attention_scratch_bytes() { return kWaveTiles * sizeof(TileResult); }

void CpuDevice::store_kv(ConstMatrix keys, ConstMatrix values, const HeadShape& heads, const Rope& rope,
                         std::int64_t offset, std::byte* blocks) {
  const std::int64_t dim = heads.dim;
  pool_.for_ranges(keys.rows, kBlockTokens, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    for (std::int64_t head = 0; head < heads.kv_heads; ++head) {
      for (std::int64_t row = begin; row < end; ++row) {
        HeadVector key;
        reference::rotate(keys.row(row) + head * dim, rope.by_token.row(offset + row), dim, key.data());
        std::byte* block = reference::block_of(blocks, head, offset + row, dim);
        const std::int64_t token = (offset + row) % kBlockTokens;
        Half halves[kMaxHeadDim];
        for (std::int64_t c = 0; c < dim; c += kLanes) {
          store_halves(halves + c, load(&key[c]));
          store_halves(reference::block_values(block, dim).row(token) + c,
                       load(values.row(row) + head * dim + c));
        }
        for (std::int64_t c = 0; c < dim; ++c) reference::block_keys(block, dim).row(c)[token] = halves[c];
      }
    }
  });
}

void CpuDevice::attend(const Queries& queries, BlockLists blocks, const PartialAttention& state) {
  const std::int64_t head_rows = queries.rows.rows * queries.heads.group();
  if (head_rows <= kTaskRows) return attend_by_tiles(queries, blocks, state);
  const std::int64_t head_tasks = ceil_div(head_rows, kTaskRows);
  pool_.for_each(blocks.rows * head_tasks, [&](std::int64_t task, int /*thread*/) {
    const std::int64_t kv_head = task / head_tasks;
    const std::int64_t begin = task % head_tasks * kTaskRows;
    TileResult result;
    for (std::int64_t tile = 0; tile * kTileBlocks < blocks.cols; ++tile) {
      for (std::int64_t first = begin; first < std::min(begin + kTaskRows, head_rows); first += kTileRows) {
        const RowRange rows(queries, kv_head, first);
        std::span<const BlockRef> visible = tile_of(blocks, kv_head, tile);
        while (!visible.empty() &&
               reference::visible_keys(visible.back(), rows.position(rows.count - 1)) == 0) {
          visible = visible.first(visible.size() - 1);
        }
        attend_tile(rows, visible, result);
        merge(rows, result, state);
      }
    }
  });
}

// With too few rows to share out, the threads share the tiles. Merging them in order afterwards gives the
// very bits that attend() does.
void CpuDevice::attend_by_tiles(const Queries& queries, BlockLists blocks, const PartialAttention& state) {
  const std::int64_t row_groups = ceil_div(queries.rows.rows * queries.heads.group(), kTileRows);
  const std::int64_t tiles = ceil_div(blocks.cols, kTileBlocks);
  const std::int64_t tasks = blocks.rows * tiles * row_groups;
  const auto rows_of = [&](std::int64_t task) {
    return RowRange(queries, task / row_groups / tiles, task % row_groups * kTileRows);
  };
  TileResult* const results = tiles_.get<TileResult>(kWaveTiles);
  for (std::int64_t first = 0; first < tasks; first += kWaveTiles) {
    const std::int64_t wave = std::min(kWaveTiles, tasks - first);
    pool_.for_each(wave, [&](std::int64_t i, int /*thread*/) {
      const RowRange rows = rows_of(first + i);
      attend_tile(rows, tile_of(blocks, rows.kv_head, (first + i) / row_groups % tiles), results[i]);
    });
    for (std::int64_t i = 0; i < wave; ++i) merge(rows_of(first + i), results[i], state);
  }
}

void CpuDevice::measure_heat(const Queries& queries, BlockLists blocks, const PartialAttention& state,
                             Matrix heat) {
  const std::int64_t tiles = ceil_div(blocks.cols, kTileBlocks);
  pool_.for_each(blocks.rows * tiles, [&](std::int64_t task, int /*thread*/) {
    const std::int64_t kv_head = task / tiles;
    const std::span<const BlockRef> tile = tile_of(blocks, kv_head, task % tiles);
    float* const sums = heat.row(kv_head) + task % tiles * kTileBlocks;
    std::fill_n(sums, tile.size(), 0.0F);
    Logits logits;
    for (std::int64_t first = 0; first < queries.rows.rows * queries.heads.group(); first += kTileRows) {
      const RowRange rows(queries, kv_head, first);
      with_rows<kTileRows>(rows.count, [&](auto count) { compute_logits<count>(rows, tile, logits); });
      for (std::int64_t r = 0; r < rows.count; ++r) {
        const float peak = state.peak.row(rows.token(r))[rows.head(r)];
        const float total = state.total.row(rows.token(r))[rows.head(r)];
        for (std::size_t b = 0; b < tile.size(); ++b) {
          const float share = exponentiate(&logits.at[r][b * kBlockTokens], kBlockTokens, peak) / total;
          sums[b] += share * share;
        }
      }
    }
  });
}

LONGREACH_END_ISA
