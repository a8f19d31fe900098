#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/attention.h"
#include "kernels/buffer.h"
#include "kernels/delta_net.h"
#include "kernels/error.h"
#include "kernels/experts.h"
#include "kernels/footprint.h"
#include "kernels/half.h"
#include "kernels/logits.h"
#include "kernels/paged.h"
#include "kernels/sampling.h"
#include "kernels/tensor.h"

namespace longreach::kernels {

// A GPU and its memory.
struct Card {
  std::string name;
  std::int64_t total_bytes = 0;
  std::int64_t free_bytes = 0;  // As if this process had no context there, since that is part of its plan.
};

// Work on one stream runs in order. Streams are ordered against each other only by events.
enum class Stream { kCompute, kCopy };

// A point in a stream.
class Event {
 public:
  virtual ~Event() = default;
  // Whether all the work before this point is done, and a wait until it is. Any thread may call them.
  virtual bool done() const = 0;
  virtual void synchronize() const = 0;
};

// Operations that were captured once, and can be queued again by one call.
class Graph {
 public:
  virtual ~Graph() = default;
  // Returns false, and queues nothing, if the device has since moved memory that it uses.
  [[nodiscard]] virtual bool launch() = 0;
};

// Either end may be device or host memory. Host memory must stay untouched until the copy is done.
// A copy to host memory that is not pinned may make the caller wait.
struct Copy {
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  std::size_t size = 0;
};

// In a second.
struct PeakRates {
  double bytes = 0;
  double int8_products = 0;
};

enum class Write { kOverwrite, kAdd };

// An rms_norm of a product's inputs, if it has a weight.
struct InputNorm {
  const float* weight = nullptr;
  float epsilon = 0;
  Matrix buffer;  // Of the inputs' shape. A device may leave anything there.
};

// out = norm(in) * transpose(weights) + bias, or out += the same. The bias may be null.
struct Product {
  ConstMatrix in;
  Weights weights;
  Matrix out;
  Write write = Write::kOverwrite;
  const float* bias = nullptr;
  InputNorm norm;
  Gate gate;  // For the first product of a gated_mlp.
};

// Which kernels a GPU uses. Each kind adds to the one before it.
enum class Kernels {
  kPlain,        // An operation at a time, on lists of blocks, with cuBLAS for many rows.
  kFused,        // Fused products, block tables and graphs.
  kTensorCores,  // Attention and products on mma, which needs compute capability 7.5.
};

// Whether an instruction that kernels use does what its manual says.
struct InstructionCheck {
  std::string name;
  bool passed = false;
};

// x times the normal distribution's share below x, or the usual approximation of that by tanh.
enum class Gelu { kErf, kTanh };

// A processor, its memory and its operations.
//
// Operations are queued on the compute stream and may return before they have run. Views and pointers name
// device memory; lists marked "host" are read before the call returns. One thread at a time drives a
// device, which must outlive its buffers and events. The same calls give the same bits. On the CPU, a row's
// result also depends on neither the other rows of its call nor the number of threads. On any device, a
// product of several whole pages' rows gives the bits of one for each page.
class Device : public Footprint {
 public:
  virtual std::string name() const = 0;
  // Names how it computes. Devices for which this is equal give the same bits.
  virtual std::string arithmetic() const = 0;
  // Whether the factors of a product of many rows, in attention too, are rounded to float16.
  virtual bool rounds_to_half() const { return false; }

  virtual Kernels kernels() const { return Kernels::kPlain; }
  // Call it before anything is computed that is kept, since it changes the arithmetic.
  virtual void limit_kernels(Kernels /*most*/) {}
  virtual std::vector<InstructionCheck> check_instructions() { return {}; }

  // Times reading `memory`, and multiplying what is already in the cache. Nothing, if it cannot tell.
  virtual std::optional<PeakRates> measure_peaks(std::span<const std::byte> /*memory*/) {
    return std::nullopt;
  }

  // Memory and ordering.

  // Just now. Nothing, if it shares the host's memory.
  virtual std::optional<Card> card() const { return std::nullopt; }
  virtual Buffer allocate(std::size_t size) = 0;
  // Zeroed host memory that copies can reach at full speed: pinned, beside a GPU.
  virtual Buffer allocate_host(std::size_t size) = 0;
  // The same for memory that is there already, until the result goes. It may wait for every GPU.
  virtual Buffer pin(std::span<std::byte> /*memory*/) { return {}; }
  // Takes now what scratch memory could be gone later. Without this call, it is taken as it is needed.
  virtual void reserve(const WorkLimits& /*limits*/) {}

  // The copies of one call run in any order.
  virtual void copy(std::span<const Copy> copies, Stream stream) = 0;
  virtual std::unique_ptr<Event> record(Stream stream) = 0;
  // Later work on `stream` waits for `event`; the caller does not.
  virtual void wait(Stream stream, const Event& event) = 0;
  // Captures the operations that `work` queues, and runs none. They must have run once before, and take no
  // list of the host. A device without graphs returns null, and does not call `work`.
  virtual std::unique_ptr<Graph> capture(const std::function<void()>& /*work*/) { return nullptr; }

  // Weights.

  // Converts rows (host) to the type of `weights` and lays them out. Rows may come in any order.
  virtual void pack(const StoredRows& rows, const Weights& weights) = 0;

  // The decoder's operations.

  // out[r] = table[tokens[r]], with `tokens` on the host.
  virtual void embed(const Weights& table, std::span<const std::int32_t> tokens, Matrix out) = 0;
  // `out` may be `in`.
  virtual void rms_norm(ConstMatrix in, const float* weight, float epsilon, Matrix out) = 0;
  // out = in * transpose(weights), or out += the same.
  virtual void matmul(ConstMatrix in, const Weights& weights, Matrix out, Write write) = 0;
  virtual void add_bias(const float* bias, Matrix rows) = 0;
  // rows *= factor
  virtual void scale_rows(float factor, Matrix rows) = 0;
  // An rms_norm in place of each run of `dim` columns. `weight` has a factor for each column, or is null.
  virtual void norm_heads(std::int64_t dim, const float* weight, float epsilon, Matrix rows) = 0;
  // `out` may be either of the others. Gates of one column serve whole rows.
  virtual void apply_gate(const Gate& gate, ConstMatrix gates, ConstMatrix up, Matrix out) = 0;
  // rows = cap * tanh(rows / cap)
  virtual void soft_cap(float cap, Matrix rows) = 0;
  // These two are made of those above, unless a device fuses them.
  virtual void project(const Product& product);
  // `up` has the gate's outputs first, and its `out` is only a buffer. out = the gated outputs *
  // transpose(down), or out += the same.
  virtual void gated_mlp(const Product& up, const Weights& down, Matrix out, Write write);
  // chosen[row] = the experts with the highest logits, in rising order of their numbers. Ties go to the
  // lower.
  virtual void route(ConstMatrix logits, const Routing& routing, MatrixView<RoutedExpert> chosen) = 0;
  // out += the weighted results of each row's experts, one after another.
  virtual void mix_experts(ConstMatrix in, const Experts& experts, MatrixView<const RoutedExpert> chosen,
                           Matrix out) = 0;
  virtual void gated_delta(const DeltaLayer& layer, const DeltaRows& rows) = 0;
  // best[row][group], for kLogitGroups groups.
  virtual void find_likeliest(ConstMatrix logits, MatrixView<BestOfGroup> best) = 0;

  // What a vision tower needs beside those.

  // As rms_norm, of each row less its mean, and then with a bias.
  virtual void layer_norm(ConstMatrix in, const float* weight, const float* bias, float epsilon,
                          Matrix out) = 0;
  // rows = gelu(rows + bias)
  virtual void gelu(const float* bias, Gelu form, Matrix rows) = 0;
  // out += in * scale, column by column. Without a scale, out += in.
  virtual void add_scaled(ConstMatrix in, const float* scale, Matrix out) = 0;

  // What a rank needs that has only some of a row's columns, or none.

  virtual void zero(std::span<float> values) = 0;
  // The two halves of an rms_norm in place. Between them, `sums` are added up over rows of `width` in all.
  virtual void sum_squares(ConstMatrix in, float* sums) = 0;
  virtual void rms_scale(const float* sums, std::int64_t width, const float* weight, float epsilon,
                         Matrix rows) = 0;

  // Building a page. `blocks` and `sketches` are one layer of it (blocks.h).

  // Rotates keys by their offset in the page and stores them, with the values, from `offset` on.
  virtual void store_kv(ConstMatrix keys, ConstMatrix values, const HeadShape& heads, const Rope& rope,
                        std::int64_t offset, std::byte* blocks) = 0;
  virtual void sketch(const std::byte* blocks, const HeadShape& heads, std::byte* sketches) = 0;
  // Quantises a full page of finite blocks to `type`.
  virtual void quantize_blocks(const std::byte* blocks, const HeadShape& heads, DType type,
                               std::byte* out) = 0;
  // *found = 1 if any of `values` is infinite or NaN, else 0.
  virtual void find_not_finite(std::span<const Half> values, std::int32_t* found) = 0;

  // Selecting.

  // scores[query head * queries + query][block] = the best estimated logit among the block's keys, for the
  // blocks of `sketches`. Columns are the context's block indices. The queries lie within one page.
  virtual void score_blocks(const Queries& queries, const SketchRun& sketches, Matrix scores) = 0;
  // Takes the softmax of each row of `scores`, which it overwrites, with the near attention in its
  // denominator. The sum of a KV head's rows is each column's share (sampling.h). chosen[KV head] = the
  // columns with the highest priorities, in rising order. Ties go to the lower column.
  virtual void select_blocks(Matrix scores, const Sampling& sampling, MatrixView<SelectedBlock> chosen) = 0;

  // Attending.

  // Makes `state` the result over no keys. With `sink_logits`, each query head has met a value of zero at its
  // own.
  virtual void reset(const PartialAttention& state, const float* sink_logits) = 0;
  // Merges into `state` the attention of each query to the listed keys that are not after it, nor
  // behind its sliding window. A block's boost is added to its logits.
  virtual void attend(const Queries& queries, BlockLists blocks, const PartialAttention& state) = 0;
  // out = peak + log(total)
  virtual void log_totals(const PartialAttention& state, Matrix out) = 0;
  // out = values / total, and may be those values.
  virtual void normalize(const PartialAttention& state, Matrix out) = 0;
  // heat[KV head][entry] = the square of the probability that a listed block has under the complete
  // `state`, summed over the queries and the heads of the group. It ignores boosts.
  virtual void measure_heat(const Queries& queries, BlockLists blocks, const PartialAttention& state,
                            Matrix heat) = 0;

  // Null, unless it follows block tables.
  virtual PagedAttention* paged() { return nullptr; }
};

// Copies after all the work queued so far, and waits for the copies.
inline void copy_now(Device& device, std::span<const Copy> copies) {
  device.copy(copies, Stream::kCompute);
  if (const std::unique_ptr<Event> end = device.record(Stream::kCompute); !end->done()) end->synchronize();
}

inline void copy_now(Device& device, void* to, const void* from, std::size_t size) {
  const Copy copy{static_cast<std::byte*>(to), static_cast<const std::byte*>(from), size};
  copy_now(device, {&copy, 1});
}

}  // namespace longreach::kernels
