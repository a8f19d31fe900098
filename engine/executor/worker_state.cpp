#include <algorithm>

#include "engine/executor/worker.h"

// A worker's part of what a sequence carries beside its pages: its recurrent state, and its rolling buffers.
namespace longreach::executor {

models::RecurrentChunks Worker::recurrent_chunks(const Forward& command) {
  const AttentionSpace& space = placed_.attention;
  if (space.recurrent_floats == 0) return {};
  std::vector<kernels::RecurrentChunk> chunks;
  for (std::int64_t first = 0; const Forward::Chunk& chunk : command.chunks) {
    const auto& states = sequences_.at(chunk.id).memory.states;
    if (chunks.empty() || !command.opens_pages)
      chunks.push_back(
          {first, 0, chunk.position > 0 ? states[chunk.state_before] : nullptr, states[chunk.state_after]});
    chunks.back().rows += chunk.count;
    first += chunk.count;
  }
  const std::span<const std::byte> bytes = std::as_bytes(std::span(chunks));
  if (kernels::PagedAttention* paged = device_.paged()) {
    paged->upload(space.recurring, bytes);
  } else {
    copy_now(device_, space.recurring, bytes.data(), bytes.size());
  }
  return {space.recurring, chunks.size()};
}

bool Worker::move_state(const Sequence& sequence, std::int64_t pages, int slot, bool reads) {
  const std::optional<storage::RowsShape> shape = sequence.chain->state(pages, parallel_.rank);
  if (!shape) return false;
  const std::vector<AttentionSpace::StatePart> parts =
      placed_.attention.state_parts(sequence.memory, pages, slot);
  std::vector<std::byte> bytes(shape->tile_bytes);
  for (std::int64_t tile = 0; tile < shape->tiles; ++tile) {
    std::vector<kernels::Copy> copies;
    // Each part starts this far into the tile.
    for (std::int64_t start = -tile * shape->tile_bytes; const auto& [data, size] : parts) {
      const std::int64_t first = std::max<std::int64_t>(start, 0);
      const std::int64_t count = std::min(start + size, shape->tile_bytes) - first;
      if (data != nullptr && count > 0) {
        std::byte* const own = data + (first - start);
        copies.push_back(
            {reads ? own : &bytes[first], reads ? &bytes[first] : own, static_cast<std::size_t>(count)});
      }
      start += size;
    }
    if (reads && !read_tile(folder_, *shape, tile, bytes)) return false;
    if (!reads) std::ranges::fill(bytes, std::byte{});
    copy_now(device_, copies);
    if (!reads) write_tile(folder_, *shape, tile, bytes);
  }
  return true;
}

Report Worker::execute(const SaveState& command) {
  const Sequence& sequence = sequences_.at(command.id);
  try {
    move_state(sequence, command.pages, command.slot, false);
  } catch (...) {
    sequence.chain->lose_state(command.pages);
    throw;
  }
  return {};
}

Report Worker::execute(const RecallState& command) {
  if (own_.state_bytes == 0) return {};
  const Sequence& sequence = sequences_.at(command.id);
  Report report{.recalled = command.held};
  for (std::int64_t pages = 0;
       sequence.chain && (pages = sequence.chain->latest_state(command.pages)) > report.recalled;) {
    if (move_state(sequence, pages, command.slot, true))
      return {.damaged = report.damaged, .recalled = pages};
    sequence.chain->lose_state(pages);
    report = {.damaged = pages, .recalled = 0};
  }
  return report;
}

}  // namespace longreach::executor
