#include <cmath>
#include <limits>

#include "kernels/cpu/attention_halves.h"

#ifdef LONGREACH_BYTE_ATTENTION
#include "kernels/cpu/attention_bytes.h"
#else
#include "kernels/cpu/attention_coded.h"
#endif

LONGREACH_BEGIN_ISA
namespace {

constexpr float kLowest = std::numeric_limits<float>::lowest();
// Up to this many rows of a KV head, the threads share the tiles and not the rows.
constexpr std::int64_t kFewRows = 48;
// Tiles whose results wait side by side to be merged.
constexpr std::int64_t kWaveTiles = 256;

// Past the last tile, there are no blocks.
Blocks tile_of(BlockLists lists, std::int64_t kv_head, std::int64_t tile) {
  const std::int64_t first = tile * kTileBlocks;
  if (first >= lists.cols) return {};
  return {lists.row(kv_head) + first, static_cast<std::size_t>(std::min(kTileBlocks, lists.cols - first))};
}

// Calls body(tile) with the class that suits the work.
template <class Body>
void with_tile(const TileWork& work, std::byte* room, const Body& body) {
  if (!is_quantized(work.type)) return body(HalfTile(work.dim));
  with_quantized_tile(work, room, body);
}

// Keys that a row may not see get minus infinity.
template <class Tile>
void compute_logits(const Tile& tile, const RowRange& rows, Blocks blocks, Logits& logits) {
  with_rows<kTileRows>(rows.count,
                       [&](auto count) { tile.template compute_logits<count>(rows, blocks, logits); });
  const Queries& queries = rows.queries;
  for (std::size_t b = 0; b < blocks.size(); ++b) {
    if (reference::visible_keys(blocks[b], rows.position(0)) == kBlockTokens &&
        reference::passed_keys(queries, blocks[b], rows.position(rows.count - 1)) == 0) {
      continue;
    }
    for (int r = 0; r < rows.count; ++r) {
      constexpr float kUnseen = -std::numeric_limits<float>::infinity();
      float* block = &logits.at[r][b * kBlockTokens];
      std::fill_n(block, reference::passed_keys(queries, blocks[b], rows.position(r)), kUnseen);
      std::fill(block + reference::visible_keys(blocks[b], rows.position(r)), block + kBlockTokens, kUnseen);
    }
  }
}

void add_boosts(const RowRange& rows, Blocks blocks, Logits& logits) {
  for (std::size_t b = 0; b < blocks.size(); ++b) {
    if (blocks[b].boost == 0) continue;
    for (int r = 0; r < rows.count; ++r) {
      LONGREACH_UNROLLED_FOR(int v = 0; v < kBlockVectors; ++v) {
        float* const at = &logits.at[r][b * kBlockTokens + v * kLanes];
        store(at, load(at) + blocks[b].boost);
      }
    }
  }
}

template <int Rows>
void find_peaks(const Logits& logits, std::int64_t keys, TileResult& result) {
  Floats peaks[Rows];
  LONGREACH_UNROLLED_FOR(Floats& peak : peaks) peak = splat(kLowest);
  for (std::int64_t key = 0; key < keys; key += kLanes) {
    LONGREACH_UNROLLED_FOR(int r = 0; r < Rows; ++r) peaks[r] = max(peaks[r], load(&logits.at[r][key]));
  }
  const Floats each = max_of_each(peaks);
  std::memcpy(result.peak, &each, Rows * sizeof(float));
}

template <class Tile>
void attend_tile(const Tile& tile, const RowRange& rows, Blocks blocks, TileResult& result) {
  while (!blocks.empty() && reference::visible_keys(blocks.back(), rows.position(rows.count - 1)) == 0)
    blocks = blocks.first(blocks.size() - 1);
  const std::int64_t keys = std::ssize(blocks) * kBlockTokens;
  Logits logits;
  compute_logits(tile, rows, blocks, logits);
  add_boosts(rows, blocks, logits);
  with_rows<kTileRows>(rows.count, [&](auto count) {
    find_peaks<count>(logits, keys, result);
    tile.template weigh_values<count>(rows, blocks, logits, result);
  });
}

void merge(const RowRange& rows, const TileResult& result, const PartialAttention& state) {
  const std::int64_t dim = rows.queries.heads.dim;
  static_assert(kTileRows <= kLanes);
  float differences[kLanes] = {};
  for (int r = 0; r < rows.count; ++r)
    differences[r] = state.peak.row(rows.token(r))[rows.head(r)] - result.peak[r];
  const Floats gaps = load(differences);
  const Floats ratios = exp(-abs(gaps));
  const Floats old_shares = gaps < 0 ? ratios : splat(1);
  const Floats new_shares = gaps < 0 ? splat(1) : ratios;
  for (int r = 0; r < rows.count; ++r) {
    const std::int64_t token = rows.token(r);
    const std::int64_t head = rows.head(r);
    float& peak = state.peak.row(token)[head];
    float& total = state.total.row(token)[head];
    float* values = state.values.row(token) + head * dim;
    const float old_share = old_shares[r];
    const float new_share = new_shares[r];
    for (std::int64_t c = 0; c < dim; c += kLanes) {
      store(values + c, load(values + c) * old_share + load(&result.values[r][c]) * new_share);
    }
    total = total * old_share + result.total[r] * new_share;
    peak = std::max(peak, result.peak[r]);
  }
}

// Later rows see more keys, so they go first within each of the pool's shares.
std::int64_t later_first(std::int64_t index, std::int64_t count, std::int64_t shares) {
  const std::int64_t share = index * shares / count;
  return ceil_div(share * count, shares) + ceil_div((share + 1) * count, shares) - 1 - index;
}

// A KV head has a short piece of each long row, which the hardware cannot guess.
void prefetch_rows(const RowRange& rows, const PartialAttention& state) {
  const std::int64_t dim = rows.queries.heads.dim;
  for (std::int64_t r = 0; r < rows.count; ++r) {
    for (std::int64_t c = rows.head(r) * dim; c < (rows.head(r) + 1) * dim; c += 16) {
      __builtin_prefetch(rows.queries.rows.row(rows.token(r)) + c, 0, 2);
      __builtin_prefetch(state.values.row(rows.token(r)) + c, 1, 2);
    }
  }
}

}  // namespace

std::int64_t CpuDevice::attention_scratch_bytes(const WorkLimits& limits) const {
  return kWaveTiles * sizeof(TileResult) + pool_.threads() * tile_room_bytes(limits.heads.dim);
}

MatrixView<std::byte> CpuDevice::tile_rooms(std::int64_t dim) {
  const std::int64_t each = tile_room_bytes(dim);
  return {widened_.get<std::byte>(pool_.threads() * each), pool_.threads(), each};
}

void CpuDevice::attend(const Queries& queries, BlockLists blocks, const PartialAttention& state) {
  const std::int64_t dim = queries.heads.dim;
  const std::int64_t head_rows = queries.rows.rows * queries.heads.group();
  if (head_rows <= kFewRows) return attend_by_tiles(queries, blocks, state);
  // The rows of a task pass over a tile while it is in the cache.
  const std::int64_t task_rows =
      std::clamp(round_up(blocks.rows * head_rows / (kTasksPerThread * pool_.threads()), kTileRows),
                 kFewRows / 2, 3 * kFewRows);
  const std::int64_t head_tasks = ceil_div(head_rows, task_rows);
  const MatrixView<std::byte> rooms = tile_rooms(dim);
  pool_.for_each(blocks.rows * head_tasks, [&](std::int64_t task, int thread) {
    const std::int64_t kv_head = task % blocks.rows;
    const std::int64_t begin = later_first(task / blocks.rows, head_tasks, pool_.shares()) * task_rows;
    TileResult result;
    for (std::int64_t index = 0; index * kTileBlocks < blocks.cols; ++index) {
      const Blocks listed = tile_of(blocks, kv_head, index);
      const TileWork work{listed, blocks.type, dim, task_rows, tile_of(blocks, kv_head, index + 1)};
      with_tile(work, rooms.row(thread), [&](const auto& tile) {
        for (std::int64_t first = begin; first < std::min(begin + task_rows, head_rows); first += kTileRows) {
          const RowRange rows(queries, kv_head, first);
          if (index == 0) prefetch_rows(RowRange(queries, kv_head, first + kTileRows), state);
          attend_tile(tile, rows, listed, result);
          merge(rows, result, state);
        }
      });
    }
  });
}

// Merging the tiles in order afterwards gives the very bits that attend() does.
void CpuDevice::attend_by_tiles(const Queries& queries, BlockLists blocks, const PartialAttention& state) {
  const std::int64_t dim = queries.heads.dim;
  const std::int64_t head_rows = queries.rows.rows * queries.heads.group();
  const std::int64_t row_groups = ceil_div(head_rows, kTileRows);
  const std::int64_t tiles = ceil_div(blocks.cols, kTileBlocks);
  const std::int64_t tasks = blocks.rows * tiles;
  const std::int64_t wave_tasks = kWaveTiles / std::max<std::int64_t>(row_groups, 1);
  const MatrixView<TileResult> results{tiles_.get<TileResult>(kWaveTiles), wave_tasks, row_groups};
  const MatrixView<std::byte> rooms = tile_rooms(dim);
  for (std::int64_t first = 0; first < tasks; first += wave_tasks) {
    const std::int64_t wave = std::min(wave_tasks, tasks - first);
    const auto for_each_group = [&](std::int64_t i, const auto& visit) {
      for (std::int64_t group = 0; group < row_groups; ++group)
        visit(RowRange(queries, (first + i) / tiles, group * kTileRows), results.row(i)[group]);
    };
    const auto listed = [&](std::int64_t i) {
      return tile_of(blocks, (first + i) / tiles, (first + i) % tiles);
    };
    pool_.for_ranges(wave, 1, [&](std::int64_t begin, std::int64_t end, int thread) {
      for (std::int64_t i = begin; i < end; ++i) {
        const TileWork work{listed(i), blocks.type, dim, head_rows, i + 1 < end ? listed(i + 1) : Blocks()};
        with_tile(work, rooms.row(thread), [&](const auto& tile) {
          for_each_group(i, [&](const RowRange& rows, TileResult& result) {
            attend_tile(tile, rows, work.blocks, result);
          });
        });
      }
    });
    for (std::int64_t i = 0; i < wave; ++i)
      for_each_group(i, [&](const RowRange& rows, const TileResult& result) { merge(rows, result, state); });
  }
}

void CpuDevice::normalize(const PartialAttention& state, Matrix out) {
  const std::int64_t dim = out.cols / state.total.cols;
  for_each_row(out, [&](std::int64_t row) {
    const float* from = state.values.row(row);
    float* to = out.row(row);
    for (std::int64_t head = 0; head < state.total.cols; ++head, from += dim, to += dim) {
      const float scale = 1 / state.total.row(row)[head];
      for (std::int64_t c = 0; c < dim; c += kLanes) store(to + c, load(from + c) * scale);
    }
  });
}

void CpuDevice::measure_heat(const Queries& queries, BlockLists blocks, const PartialAttention& state,
                             Matrix heat) {
  const std::int64_t tiles = ceil_div(blocks.cols, kTileBlocks);
  const std::int64_t head_rows = queries.rows.rows * queries.heads.group();
  const MatrixView<std::byte> rooms = tile_rooms(queries.heads.dim);
  pool_.for_each(blocks.rows * tiles, [&](std::int64_t task, int thread) {
    const std::int64_t kv_head = task / tiles;
    const Blocks listed = tile_of(blocks, kv_head, task % tiles);
    float* const sums = heat.row(kv_head) + task % tiles * kTileBlocks;
    std::fill_n(sums, listed.size(), 0.0F);
    Logits logits;
    with_tile({listed, blocks.type, queries.heads.dim, head_rows}, rooms.row(thread), [&](const auto& tile) {
      for (std::int64_t first = 0; first < head_rows; first += kTileRows) {
        const RowRange rows(queries, kv_head, first);
        compute_logits(tile, rows, listed, logits);
        for (std::int64_t r = 0; r < rows.count; ++r) {
          const float peak = state.peak.row(rows.token(r))[rows.head(r)];
          const float total = state.total.row(rows.token(r))[rows.head(r)];
          for (std::size_t b = 0; b < listed.size(); ++b) {
            const float share = exponentiate(&logits.at[r][b * kBlockTokens], kBlockTokens, peak) / total;
            sums[b] += share * share;
          }
        }
      }
    });
  });
}

LONGREACH_END_ISA
