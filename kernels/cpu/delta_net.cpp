#include <cmath>

#include "kernels/cpu/device.h"

// The columns of a head's matrix do not depend on each other. So a strip of them stays in the first cache
// while all the rows of a chunk pass, and a state lies as [strip][key channel][column].
LONGREACH_BEGIN_ISA
namespace {

void convolve_row(const DeltaLayer& layer, const RecurrentChunk& chunk, const DeltaRows& rows,
                  std::int64_t row) {
  const DeltaShape shape = layer.shape;
  const std::int64_t channels = shape.channels();
  const float* inputs[kMaxConvolutionTaps];
  const std::int64_t first_tap =
      chunk.before != nullptr ? 0 : std::max<std::int64_t>(shape.taps - 1 - row, 0);
  for (std::int64_t tap = first_tap; tap < shape.taps; ++tap) {
    const std::int64_t earlier = row + tap + 1 - shape.taps;
    inputs[tap] = earlier >= 0
                      ? rows.inputs.row(chunk.first_row + earlier)
                      : chunk.before + layer.state_offset + shape.state_floats() + earlier * channels;
  }
  float* const out = rows.convolved.row(chunk.first_row + row);
  const float* const weights = layer.convolution;
  for (std::int64_t c = 0; c < channels; c += kLanes) {
    Floats sum{};
    for (std::int64_t tap = first_tap; tap < shape.taps; ++tap)
      sum = fma(load(weights + tap * channels + c), load(inputs[tap] + c), sum);
    store(out + c, sum);
  }
  for (std::int64_t c = 0; c < channels; c += kLanes) {
    const Floats x = load(out + c);
    store(out + c, x / (1 + exp(min(-x, splat(60)))));
  }
  for (float* head = out; head < out + 2 * shape.key_width(); head += shape.key_dim) {
    Floats squares{};
    for (std::int64_t c = 0; c < shape.key_dim; c += kLanes)
      squares = fma(load(head + c), load(head + c), squares);
    const float scale = 1 / std::sqrt(sum_of(squares) + kDeltaEpsilon);
    for (std::int64_t c = 0; c < shape.key_dim; c += kLanes) store(head + c, load(head + c) * scale);
  }
}

// One pass over the strip for each row: it applies that row's change, reads the result for its query, and
// reads it for the next row's key.
template <int Vectors>
void follow_strip(const DeltaLayer& layer, const RecurrentChunk& chunk, const DeltaRows& rows,
                  std::int64_t column) {
  alignas(64) static constexpr float kZeros[kMaxDeltaKeyDim * Vectors * kLanes] = {};
  const DeltaShape shape = layer.shape;
  const std::int64_t head = column / shape.value_dim;
  const std::int64_t key_offset = shape.key_width() + head / shape.group() * shape.key_dim;
  const std::int64_t offset = layer.state_offset + column * shape.key_dim;
  const float* from = chunk.before != nullptr ? chunk.before + offset : kZeros;
  float* const to = chunk.after + offset;
  const float scale = 1 / std::sqrt(static_cast<float>(shape.key_dim));
  const std::int64_t end = chunk.first_row + chunk.rows;

  Floats recalled[Vectors] = {};
  const float* key = rows.convolved.row(chunk.first_row) + key_offset;
  for (std::int64_t i = 0; i < shape.key_dim; ++i) {
    LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v)
      recalled[v] = fma(load(from + (i * Vectors + v) * kLanes), splat(key[i]), recalled[v]);
  }
  for (std::int64_t r = chunk.first_row; r < end; ++r, from = to) {
    const float* query = key - shape.key_width();
    const float* next_key = rows.convolved.row(std::min(r + 1, end - 1)) + key_offset;
    const float* value = rows.convolved.row(r) + 2 * shape.key_width() + column;
    const Floats decay = splat(rows.gates.row(r)[shape.value_heads + head]);
    Floats change[Vectors];
    Floats result[Vectors];
    LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v) {
      change[v] = fma(-decay, recalled[v], load(value + v * kLanes)) * rows.gates.row(r)[head];
      recalled[v] = result[v] = Floats{};
      __builtin_prefetch(value + rows.convolved.stride + v * kLanes);
    }
    for (std::int64_t line = 0; line < shape.key_dim; line += kHeadDimStep) {
      __builtin_prefetch(query + rows.convolved.stride + line);
      __builtin_prefetch(next_key + rows.convolved.stride + line);
      for (std::int64_t i = line; i < line + kHeadDimStep; ++i) {
        Floats state[Vectors];
        LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v)
          state[v] = fma(splat(key[i]), change[v], decay * load(from + (i * Vectors + v) * kLanes));
        LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v)
          result[v] = fma(state[v], splat(query[i]), result[v]);
        LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v)
          recalled[v] = fma(state[v], splat(next_key[i]), recalled[v]);
        LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v) store(to + (i * Vectors + v) * kLanes, state[v]);
      }
    }
    LONGREACH_UNROLLED_FOR(int v = 0; v < Vectors; ++v)
      store(rows.out.row(r) + column + v * kLanes, result[v] * scale);
    key = next_key;
  }
}

}  // namespace

void CpuDevice::gated_delta(const DeltaLayer& layer, const DeltaRows& rows) {
  const std::span chunks(rows.chunks, rows.count);
  for_each_row(rows.inputs, [&](std::int64_t row) {
    const RecurrentChunk& chunk =
        *(std::ranges::upper_bound(chunks, row, {}, &RecurrentChunk::first_row) - 1);
    convolve_row(layer, chunk, rows, row - chunk.first_row);
    settle_delta_gates(layer, rows.gates.row(row));
    if (row == chunk.first_row) remember_delta_inputs(layer, chunk, rows.inputs);
  });
  // 32 columns of 128 channels are half of the smallest first cache.
  const bool wide = layer.shape.value_dim % 32 == 0;
  const std::int64_t width = wide ? 32 : 16;
  const std::int64_t strips = layer.shape.value_width() / width;
  pool_.for_ranges(rows.count * strips, 1, [&](std::int64_t begin, std::int64_t end, int /*thread*/) {
    for (std::int64_t task = begin; task < end; ++task)
      (wide ? follow_strip<32 / kLanes> : follow_strip<16 / kLanes>)(layer, chunks[task / strips], rows,
                                                                     task % strips * width);
  });
}

LONGREACH_END_ISA
