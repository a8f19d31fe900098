#include "kernels/cuda/device.h"
#include "kernels/cuda/select.cuh"
#include "kernels/cuda/sketch.cuh"
#include "kernels/cuda/tile.cuh"

// One layer's attention for a batch that decodes, in at most four launches: the runs before the far blocks,
// the scan, the selection, and the far blocks. Each is made of the same steps as the kernels that take lists.
namespace longreach::kernels::cuda {
namespace {

struct DecodeLayer {
  // The chunk's row, as the only one.
  __device__ QueryRows query_of(const PagedChunk& chunk, std::int64_t fold) const {
    QueryRows own = queries;
    own.rows.data = queries.rows.row(chunk.first_row);
    own.first_position = chunk.position;
    own.fold = fold;
    own.count = 1;
    return own;
  }

  __device__ Matrix scores_of(int chunk) const {
    return {scores.row(chunk * layer.heads.query_heads), layer.heads.query_heads, scores.cols, scores.stride};
  }

  const PagedChunk* chunks;
  PagedLayer layer;
  QueryRows queries;
  ConstMatrix keys;
  ConstMatrix values;
  Matrix out;
  PartialAttention state;
  float* log_totals;
  Matrix scores;
  TileResults results;  // [chunk][tile][query head]
  unsigned* counters;
};

// A block of threads takes as many query heads as it has warps, in both of these.
static_assert(kTileHeads == kScanQueries);
constexpr int parts_of(const HeadShape& heads) {
  return static_cast<int>(ceil_div(heads.group(), kTileHeads));
}

struct DecodeShared {
  TileShared tile;
  bool last;
};

// The grid is [tile][KV head][chunk and part of the group]. The last tile to end merges them all. If a chunk
// has far blocks, the result so far waits in the state.
template <DType Type>
__global__ void __launch_bounds__(kThreads, 2) decode_tiles(DecodeLayer work, bool far) {
  auto& room = shared<DecodeShared>();
  const PagedLayer& layer = work.layer;
  const int index = static_cast<int>(blockIdx.z) / parts_of(layer.heads);
  const PagedChunk& chunk = work.chunks[index];
  const int kv_head = static_cast<int>(blockIdx.y);
  const int first_head = static_cast<int>(blockIdx.z) % parts_of(layer.heads) * kTileHeads;
  const int dim = work.queries.dim;

  int tiles = 0;
  int first_entry = -1;
  Run own = Run::kFar;
#pragma unroll
  for (int kind = 0; kind < kRuns; ++kind) {
    if (far != (static_cast<Run>(kind) == Run::kFar)) continue;
    const int more = static_cast<int>(chunk.run(static_cast<Run>(kind), layer, nullptr).tiles());
    if (tiles <= grid_row() && grid_row() < tiles + more) {
      own = static_cast<Run>(kind);
      first_entry = (static_cast<int>(blockIdx.x) - tiles) * kTileBlocks;
    }
    tiles += more;
  }
  if (first_entry < 0) return;

  // Each part of the group stores the same bytes for itself.
  if (own == Run::kTail && work.keys.data != nullptr && thread() < dim / 2) {
    store_pair(work.keys.row(chunk.first_row) + kv_head * dim,
               work.values.row(chunk.first_row) + kv_head * dim, dim, layer.rope.by_token, kv_head,
               chunk.position % kPageTokens, thread(), chunk.own_page(layer, chunk.page()));
  }
  const PagedBlocks blocks(chunk, layer, chunk.run(own, layer, chunk.selections + layer.selection_offset));
  const int entry = first_entry + warp();
  const BlockRef block = entry < blocks.run.count ? blocks.at(kv_head, entry) : no_block();
  const QueryRows query = work.query_of(chunk, blocks.run.fold);
  const int query_heads = static_cast<int>(layer.heads.query_heads);
  const int first_query = kv_head * query.group + first_head;
  const int first_result = index * static_cast<int>(gridDim.x) * query_heads + first_query;
  const int own_result = first_result + static_cast<int>(blockIdx.x) * query_heads;
  if (Type == DType::kF16 || blocks.run.in_tail) {
    attend_tile<DType::kF16>(query, 0, kv_head, first_head, block, work.results, own_result, room.tile);
  } else {
    attend_tile<Type>(query, 0, kv_head, first_head, block, work.results, own_result, room.tile);
  }
  if (!is_last_block(work.counters + blockIdx.z * gridDim.y + kv_head, tiles, room.last)) return;

  const bool ends = far || !chunk.selects(layer);
  const int heads = query.group - first_head < kTileHeads ? query.group - first_head : kTileHeads;
  for (int i = thread(); i < heads * dim; i += kThreads) {
    const int head = first_query + i / dim;
    float& peak = work.state.peak.row(index)[head];
    float& total = work.state.total.row(index)[head];
    float& value = work.state.values.row(index)[first_query * dim + i];
    const Merged start = layer.sink_logits != nullptr ? Merged{layer.sink_logits[head], 1} : Merged();
    const Merged merged = merge_results(far ? Merged{peak, total, value} : start, work.results,
                                        first_result + i / dim, query_heads, tiles, dim, i % dim);
    if (ends) {
      work.out.row(chunk.first_row)[first_query * dim + i] = merged.value / merged.total;
      continue;
    }
    value = merged.value;
    if (i % dim > 0) continue;
    peak = merged.peak;
    total = merged.total;
    work.log_totals[index * query_heads + head] = log_total(merged.peak, merged.total);
  }
}

// The grid is [page][KV head][chunk and part of the group].
__global__ void __launch_bounds__(kThreads) decode_scan(DecodeLayer work) {
  const int parts = parts_of(work.layer.heads);
  const int index = static_cast<int>(blockIdx.z) / parts;
  const PagedChunk& chunk = work.chunks[index];
  if (!chunk.selects(work.layer) || !chunk.selects_anew || grid_row() >= chunk.far_pages()) return;
  const std::int64_t page = chunk.first_far_page() + grid_row();
  scan_page(work.query_of(chunk, chunk.fold), chunk.pages[page][work.layer.first_item], page,
            static_cast<int>(blockIdx.y), static_cast<int>(blockIdx.z) % parts, work.scores_of(index),
            shared<ScanShared>());
}

struct SelectShared {
  SoftmaxShared softmax;
  ChooseShared choose;
  bool last;
};

// The grid is [query head of the group][KV head][chunk]. The last of a group to have its softmax chooses.
__global__ void __launch_bounds__(kThreads) decode_select(DecodeLayer work) {
  auto& room = shared<SelectShared>();
  const PagedLayer& layer = work.layer;
  const int index = static_cast<int>(blockIdx.z);
  const PagedChunk& chunk = work.chunks[index];
  if (!chunk.selects(layer) || !chunk.selects_anew) return;
  const int kv_head = static_cast<int>(blockIdx.y);
  const int group = work.queries.group;
  const int columns = static_cast<int>(chunk.window_block - chunk.sink_blocks);
  const Matrix shares{work.scores_of(index).row(kv_head * group) + chunk.sink_blocks, group, columns,
                      work.scores.stride};
  const float* log_near = chunk.samples ? work.log_totals + index * layer.heads.query_heads : nullptr;
  const Sampling sampling{{log_near, 1, layer.heads.query_heads}, layer.seed};

  softmax_row(shares.row(grid_row()), columns, sampling.log_near_of(kv_head * group + grid_row()),
              room.softmax);
  if (!is_last_block(work.counters + index * gridDim.y + kv_head, group, room.last)) return;
  in_batches<2>(
      thread(), columns, kThreads,
      [&](int column) {
        return priority_of({shares.data, group, columns, shares.stride}, column, sampling, kv_head);
      },
      [&](int column, float priority) { shares.data[column] = priority; });
  choose_highest(shares.data, columns, sampling, kv_head,
                 chunk.selections + layer.selection_offset + kv_head * chunk.far_taken,
                 static_cast<int>(chunk.far_taken), room.choose);
}

}  // namespace

void CudaDevice::decode(const DecodeBatch& batch, const PagedLayer& layer, ConstMatrix queries,
                        ConstMatrix keys, ConstMatrix values, Matrix out) {
  std::int64_t near_tiles = 0;
  std::int64_t far_tiles = 0;
  std::int64_t pages = 0;
  for (const PagedChunk& chunk : batch.chunks) {
    near_tiles = std::max(near_tiles, chunk.near_tiles(layer));
    far_tiles = std::max(far_tiles, chunk.run(Run::kFar, layer, nullptr).tiles());
    if (chunk.selects(layer) && chunk.selects_anew) pages = std::max(pages, chunk.far_pages());
  }
  const HeadShape& heads = layer.heads;
  const std::int64_t count = std::ssize(batch.chunks);
  Queries all{queries, heads, layer.rope};
  if (layer.sliding_window > 0) all.sliding_window = layer.sliding_window;
  const DecodeLayer work{batch.on_device,
                         layer,
                         QueryRows(all),
                         keys,
                         values,
                         out,
                         batch.state,
                         batch.log_totals,
                         batch.scores,
                         scratch_as<TileResults>(count * std::max(near_tiles, far_tiles), 1, heads),
                         counters_.as<unsigned>()};
  const auto attend_runs = layer.type == DType::kInt8   ? decode_tiles<DType::kInt8>
                           : layer.type == DType::kInt4 ? decode_tiles<DType::kInt4>
                                                        : decode_tiles<DType::kF16>;
  const std::int64_t parts = count * parts_of(heads);
  launch<DecodeShared>(compute_, {near_tiles, heads.kv_heads, parts}, attend_runs, work, false);
  launch<ScanShared>(compute_, {pages, heads.kv_heads, parts}, decode_scan, work);
  launch<SelectShared>(compute_, {heads.group(), heads.kv_heads, pages > 0 ? count : 0}, decode_select, work);
  launch<DecodeShared>(compute_, {far_tiles, heads.kv_heads, parts}, attend_runs, work, true);
}

}  // namespace longreach::kernels::cuda
