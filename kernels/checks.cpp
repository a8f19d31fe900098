#include "kernels/checks.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "kernels/reference/device.h"

namespace longreach::kernels {
namespace {

using Results = std::vector<float>;

// Grouped and not, and a group that a GPU takes in two parts; the smallest head, one that is no power of two,
// and the largest.
constexpr HeadShape kHeadShapes[] = {{6, 2, 64}, {2, 2, 16}, {9, 1, 80}, {1, 1, kMaxHeadDim}};

template <class T>
void append(Results& results, const std::vector<T>& more) {
  results.insert(results.end(), more.begin(), more.end());
}

// One batch, between the device and pinned memory, with pieces that are long, short and unaligned.
Results copy(Workbench& bench) {
  constexpr std::int64_t kCount = 30000;
  Device& device = bench.device();
  const auto* from = reinterpret_cast<const std::byte*>(bench.random(1, kCount).data);
  const Matrix out = bench.random(1, kCount);
  const Buffer host = device.allocate_host(kCount * sizeof(float));
  std::vector<Copy> down;
  std::vector<Copy> up;
  for (const auto& [offset, size] :
       {std::pair<int, std::size_t>{0, 100000}, {100016, 16}, {100100, 40}, {110000, 4096}}) {
    down.push_back({host.data() + offset, from + offset, size});
    up.push_back({reinterpret_cast<std::byte*>(out.data) + offset + 16, host.data() + offset, size});
  }
  device.copy(down, Stream::kCompute);
  device.wait(Stream::kCopy, *device.record(Stream::kCompute));
  device.copy(up, Stream::kCopy);
  device.wait(Stream::kCompute, *device.record(Stream::kCopy));
  return bench.download(out);
}

Results embed(Workbench& bench) {
  Results results;
  const std::int32_t tokens[] = {0, 69, 33, 33};
  for (const DType type : {DType::kF32, DType::kF16, DType::kBF16, DType::kInt8, DType::kInt4}) {
    const Matrix out = bench.random(4, 101);
    bench.device().embed(bench.pack(type, bench.draw(70 * out.cols), out.cols), tokens, out);
    append(results, bench.download(out));
  }
  return results;
}

Results rms_norm(Workbench& bench) {
  const Matrix out = bench.random(70, 581);
  const Matrix in = bench.random(out.rows, out.cols);
  bench.device().rms_norm(in, bench.random(1, out.cols).data, 0.01F, out);
  const Matrix head = out.slice_cols(16, 80);
  bench.device().rms_norm(head, bench.random(1, head.cols).data, 0.01F, head);
  return bench.download(out);
}

Results add_bias(Workbench& bench) {
  const Matrix rows = bench.random(5, 310);
  bench.device().add_bias(bench.random(1, 300).data, rows.slice_rows(1, 3).slice_cols(2, 300));
  return bench.download(rows);
}

Results scale_rows(Workbench& bench) {
  const Matrix rows = bench.random(5, 310);
  bench.device().scale_rows(-0.22F, rows.slice_rows(1, 3).slice_cols(2, 300));
  return bench.download(rows);
}

Results find_not_finite(Workbench& bench) {
  Results results;
  const MatrixView<std::int32_t> found{reinterpret_cast<std::int32_t*>(bench.allocate(4)), 1, 1};
  for (const auto& [place, value] : {std::pair{0, NAN}, {5, 65504.0F}, {20000, -INFINITY}, {20001, NAN}}) {
    std::vector<Half> values(20002, to_half(1));
    values[place] = to_half(value);
    std::byte* uploaded = bench.allocate(std::ssize(values) * 2);
    copy_now(bench.device(), uploaded, values.data(), values.size() * 2);
    bench.device().find_not_finite({reinterpret_cast<const Half*>(uploaded), 20001}, found.data);
    append(results, bench.download(found));
  }
  return results;
}

Results apply_gate(Workbench& bench) {
  using enum Gate::Form;
  Results results;
  for (const Gate& gate :
       {Gate{kSilu}, Gate{kGelu}, Gate{kSigmoid}, Gate{kLinear}, Gate{kClamped, 1.7F, 3}}) {
    std::vector<float> values = bench.draw(20 * 2 * 261);
    values[0] = gate.form == kLinear ? 1 : -200;  // Past the range of exp.
    for (float& value : values) value *= 4;
    const Matrix both = bench.upload(values, 2 * 261);
    const Matrix gates = both.slice_cols(0, 261);
    const Matrix up = both.slice_cols(261, 261);
    bench.device().apply_gate(gate, gates, up, gates);
    bench.device().apply_gate(gate, bench.random(20, 3).slice_cols(1, 1), up, up);
    append(results, bench.download(both));
  }
  return results;
}

Results norm_heads(Workbench& bench) {
  const Matrix rows = bench.random(9, 1100);
  bench.device().norm_heads(80, bench.random(1, 9 * 80).data, 0.01F, rows.slice_cols(3, 9 * 80));
  bench.device().norm_heads(100, nullptr, 0.01F, rows.slice_cols(800, 200));
  return bench.download(rows);
}

Results soft_cap(Workbench& bench) {
  std::vector<float> values = bench.draw(3 * 301);
  values[1] = -900;
  const Matrix rows = bench.upload(values, 301);
  bench.device().soft_cap(1.5F, rows.slice_cols(1, 299));
  return bench.download(rows);
}

MatrixView<RoutedExpert> routed(Workbench& bench, ConstMatrix logits, const Routing& routing,
                                std::int64_t active) {
  const MatrixView<RoutedExpert> chosen{bench.on_device(std::vector<RoutedExpert>(logits.rows * active)),
                                        logits.rows, active};
  bench.device().route(logits, routing, chosen);
  return chosen;
}

Results route(Workbench& bench) {
  Results results;
  for (const auto& [count, active] : {std::pair{5, 5}, {33, 1}, {300, 10}}) {
    std::vector<float> values = bench.draw(9 * count);
    std::fill_n(values.begin(), count, 0.5F);
    for (const Routing& routing : {Routing(), Routing{false, bench.random(1, count).data}}) {
      for (const auto& [expert, weight] :
           bench.download(routed(bench, bench.upload(values, count), routing, active)))
        append(results, Results{static_cast<float>(expert) / 64, weight});
    }
  }
  return results;
}

struct MixtureShape {
  std::int64_t rows, experts, active, hidden, inner;
};

void append_mixture(Workbench& bench, DType type, const MixtureShape& shape, Results& results) {
  const auto& [rows, count, active, hidden, inner] = shape;
  const bool is_gpt_oss = rows % 2 == 0;
  const auto matrix = [&](std::int64_t outputs, std::int64_t inputs) {
    std::vector<float> values = bench.draw(shape.experts * outputs * inputs);
    for (float& value : values) value /= std::sqrt(static_cast<float>(inputs));
    ExpertMatrix all = bench.pack_experts(type, values, inputs, shape.experts);
    if (is_gpt_oss) all.bias = bench.random(shape.experts, outputs).data;
    return all;
  };
  const Experts experts{count, matrix(2 * inner, hidden), matrix(hidden, inner),
                        is_gpt_oss ? Gate{Gate::Form::kClamped, 1.7F, 2} : Gate()};
  const auto chosen = routed(bench, bench.random(rows, count), {}, active);
  const Matrix out = bench.random(rows + 1, hidden + 3);
  bench.device().mix_experts(bench.random(rows, hidden + 1).slice_cols(1, hidden), experts, chosen,
                             out.slice_rows(0, rows).slice_cols(1, hidden));
  append(results, bench.download(out));
}

// One row; experts with none; more experts than a CPU takes at once; and more rows for one than any device
// does.
template <DType Type>
Results mix_experts(Workbench& bench) {
  Results results;
  const std::int64_t odd = is_grouped(Type) ? 0 : 5;
  for (const MixtureShape& shape : {MixtureShape{1, 6, 3, 288 + odd, 64 + odd},
                                    {4, 9, 2, 32, 32 + odd},
                                    {21, 40, 3, 32, 32},
                                    {260, 2, 2, 32 + odd, 32}})
    append_mixture(bench, Type, shape, results);
  return results;
}

Results quick_experts(Workbench& bench) {
  Results results;
  for (const DType type : {DType::kF32, DType::kF16, DType::kInt4, DType::kMxfp4})
    append_mixture(bench, type, {type == DType::kF16 ? 10 : 3, 3, 2, 32, 32}, results);
  return results;
}

// Two sequences in one call, and then again from the states that it left.
void append_delta(Workbench& bench, const DeltaShape& shape, std::int64_t long_rows, Results& results) {
  std::vector<float> rates = bench.draw(shape.value_heads);
  for (float& rate : rates) rate -= 2;
  const DeltaLayer layer{shape, bench.random(shape.taps, shape.channels()).data, bench.on_device(rates),
                         bench.random(1, shape.value_heads).data, 64};
  std::vector<RecurrentChunk> chunks(2);
  for (const auto& [first, second] : {std::pair<std::int64_t, std::int64_t>{long_rows, 1}, {2, 1}, {1, 5}}) {
    const auto state = [&] { return bench.random(1, layer.state_offset + shape.state_floats()).data; };
    chunks = {{0, first, chunks[0].after, state()}, {first, second, chunks[1].after, state()}};
    const auto rows = [&, count = first + second](std::int64_t cols) {
      return bench.random(count, cols + 16).slice_cols(0, cols);
    };
    const DeltaRows all{bench.on_device(chunks), 2,
                        rows(shape.channels()),  rows(2 * shape.value_heads),
                        rows(shape.channels()),  rows(shape.value_width())};
    bench.device().gated_delta(layer, all);
    append(results, bench.download(all.out));
  }
}

Results gated_delta(Workbench& bench) {
  Results results;
  for (const DeltaShape& shape :
       {DeltaShape{2, 4, 16, 48, 4}, {1, 1, kMaxDeltaKeyDim, 64, 2}, {3, 3, 48, 16, 1}})
    append_delta(bench, shape, 19, results);
  return results;
}

Results quick_delta(Workbench& bench) {
  Results results;
  append_delta(bench, {1, 2, 32, 16, 4}, 3, results);
  return results;
}

Results layer_norm(Workbench& bench) {
  std::vector<float> values = bench.draw(70 * 581);
  for (float& value : values) value += 20;  // So that a mean that is not taken out shows.
  const Matrix rows = bench.upload(values, 581);
  const Matrix affine = bench.random(2, rows.cols);
  const Matrix out = bench.random(rows.rows, rows.cols);
  bench.device().layer_norm(rows, affine.row(0), affine.row(1), 0.01F, out);
  const Matrix part = out.slice_cols(16, 75);
  bench.device().layer_norm(part, affine.row(0), affine.row(1), 0.01F, part);
  return bench.download(out);
}

Results gelu(Workbench& bench) {
  std::vector<float> values = bench.draw(40 * 270);
  for (float& value : values) value *= 3;
  values[1] = values[20 * 270 + 1] = -800;  // Past the range of exp.
  const Matrix rows = bench.upload(values, 270);
  const float* bias = bench.random(1, 261).data;
  bench.device().gelu(bias, Gelu::kErf, rows.slice_rows(0, 20).slice_cols(1, 261));
  bench.device().gelu(bias, Gelu::kTanh, rows.slice_rows(20, 20).slice_cols(1, 261));
  return bench.download(rows);
}

Results add_scaled(Workbench& bench) {
  const Matrix out = bench.random(5, 310);
  const Matrix in = bench.random(3, 300);
  bench.device().add_scaled(in, bench.random(1, 300).data, out.slice_rows(1, 3).slice_cols(2, 300));
  bench.device().add_scaled(in, nullptr, out.slice_rows(0, 3).slice_cols(0, 300));
  return bench.download(out);
}

Results split_norm(Workbench& bench) {
  const Matrix rows = bench.random(9, 581);
  const Matrix part = rows.slice_cols(3, 300);
  const Matrix sums = bench.random(1, rows.rows);
  bench.device().sum_squares(part, sums.data);
  bench.device().rms_scale(sums.data, rows.cols, bench.random(1, part.cols).data, 0.01F, part);
  bench.device().zero({rows.row(2) + 1, 700});
  return bench.download(rows);
}

template <DType Type>
Results matmul(Workbench& bench) {
  Results results;
  for (const auto& [outputs, inputs] : {std::pair{64, 128}, {75, 203}, {3, 5}}) {
    const Weights weights = bench.pack(Type, bench.draw(outputs * inputs), inputs);
    for (const std::int64_t rows : {1, 2, 7, 8, 13, 35, 67}) {
      // The margins show a write that strays.
      const Matrix out = bench.random(rows + 1, outputs + 40);
      bench.device().matmul(bench.random(rows, inputs + 3).slice_cols(1, inputs), weights,
                            out.slice_rows(0, rows).slice_cols(1, outputs),
                            rows % 2 == 0 ? Write::kAdd : Write::kOverwrite);
      append(results, bench.download(out));
    }
  }
  // Aligned rows that take a GPU's threads several rounds, and more outputs than it takes at once.
  for (const auto& [rows, outputs, inputs] : {std::tuple{1, 9, 1100},
                                              {4, 9, 1100},
                                              {6, 9, 1100},
                                              {65, 9, 1100},
                                              {Type == DType::kInt8 ? 65 : 5, 16400, 4}}) {
    const Matrix out = bench.random(rows, outputs);
    const Weights weights = bench.pack(Type, bench.draw(outputs * inputs), inputs);
    bench.device().matmul(bench.random(rows, inputs), weights, out, Write::kAdd);
    append(results, bench.download(out));
  }
  return results;
}

// With a norm and a bias, and then the same as the first half of a gated MLP.
void append_fused(Workbench& bench, DType type, std::int64_t rows, std::int64_t inputs, std::int64_t gates,
                  Results& results) {
  const Matrix in = bench.random(rows, inputs);
  Product up{in,
             bench.pack(type, bench.draw(2 * gates * inputs), inputs),
             bench.random(rows, 2 * gates),
             Write::kOverwrite,
             bench.random(1, 2 * gates).data,
             {bench.random(1, inputs).data, 0.01F, bench.random(rows, inputs)}};
  bench.device().project(up);
  append(results, bench.download(up.out));
  // So that the results of both are of one size.
  std::vector<float> down = bench.draw(20 * gates);
  for (float& weight : down) weight /= std::sqrt(static_cast<float>(inputs * gates));
  const Matrix out = bench.random(rows, 20);
  if (rows % 3 == 0) up.gate = {Gate::Form::kGelu};
  bench.device().gated_mlp(up, bench.pack(type, down, gates), out, Write::kAdd);
  append(results, bench.download(out));
}

template <DType Type>
Results fused_products(Workbench& bench) {
  Results results;
  for (const std::int64_t rows : {1, 3, 8, 33, 66}) {
    append_fused(bench, Type, rows, 600, 68, results);
    append_fused(bench, Type, rows, 37, 7, results);
  }
  return results;
}

template <DType Type>
Results quick_products(Workbench& bench) {
  Results results;
  for (const std::int64_t rows : {1, 3, 6, 9, 65})
    append_fused(bench, Type, rows, rows == 9 ? 600 : 72, 12, results);
  return results;
}

// The tables, and each way to multiply, in each grouped type.
template <bool Quick>
Results grouped_products(Workbench& bench) {
  Results results;
  for (int index = static_cast<int>(DType::kQ2); index <= static_cast<int>(DType::kMxfp4); ++index) {
    const auto type = static_cast<DType>(index);
    if (Quick && type != DType::kQ5Zero && type != DType::kQ6) continue;
    for (const std::int64_t rows : {1, 4, 11, 65}) {
      if (!Quick || rows % 2 == 1) append_fused(bench, type, rows, rows == 4 ? 544 : 96, 32, results);
    }
    const Matrix out = bench.random(2, 96);
    bench.device().embed(bench.pack(type, bench.draw(35 * out.cols), out.cols), std::array{34, 0}, out);
    append(results, bench.download(out));
  }
  return results;
}

Results find_likeliest(Workbench& bench) {
  Results results;
  std::vector<float> values = bench.draw(2 * 4500);
  values[7] = values[7 + kLogitGroups] = 9;
  values[4500 + 8] = NAN;
  values[4500 + 9] = -INFINITY;
  const Matrix logits = bench.upload(values, 4500);
  const MatrixView<BestOfGroup> best{
      reinterpret_cast<BestOfGroup*>(bench.allocate(2 * kLogitGroups * sizeof(BestOfGroup))), 2,
      kLogitGroups};
  bench.device().find_likeliest(logits, best);
  for (const auto& [first, second, third, all_finite] : bench.download(best)) {
    for (const TokenLogit& one : {first, second, third})
      append(results, Results{static_cast<float>(one.token), one.logit, static_cast<float>(all_finite)});
  }
  return results;
}

// Every byte, over memory that held others.
Results quantize_blocks(Workbench& bench) {
  Results results;
  for (const HeadShape& heads : kHeadShapes) {
    const std::byte* blocks = bench.pages(heads, kPageTokens).blocks.front();
    for (const DType type : {DType::kInt8, DType::kInt4}) {
      const std::int64_t size = heads.kv_heads * kPageBlocks * block_bytes(heads.dim, type);
      auto* const out = reinterpret_cast<std::byte*>(bench.random(1, size / 4).data);
      bench.device().quantize_blocks(blocks, heads, type, out);
      append(results,
             bench.download(MatrixView<std::uint8_t>{reinterpret_cast<std::uint8_t*>(out), 1, size}));
    }
  }
  return results;
}

// Calls visit(queries, blocks, state) after each of several kinds of attention.
template <class Visit>
void for_each_attention(Workbench& bench, DType type, const Visit& visit) {
  constexpr std::int64_t kTokens = kPageTokens + 75;
  for (const HeadShape& heads : kHeadShapes) {
    Workbench::Pages pages = bench.pages(heads, kTokens, type);
    for (std::size_t i = 0; i < pages.refs.size(); ++i) pages.refs[i].boost = static_cast<float>(i % 3);
    for (const std::int64_t rows : {1, 5, 50}) {
      Queries queries{bench.random(rows, heads.query_width()), heads, pages.rope, kTokens - rows};
      const PartialAttention state =
          bench.state(queries, heads.dim == 64 ? bench.random(1, heads.query_heads).data : nullptr);
      bench.device().attend(queries, pages.lists().slice(6, pages.lists().cols - 6), state);
      queries.fold = 300;
      const BlockLists far = pages.lists().slice(1, 3);
      bench.device().attend(queries, far, state);
      visit(queries, far, state);
    }
  }
  // Sliding windows that leave a whole tile behind, and that end within a block.
  const Workbench::Pages slid = bench.pages({3, 1, 16}, kTokens, type);
  for (const auto& [rows, window] : {std::pair{1, 1}, {3, 45}, {20, 7}, {20, 100}}) {
    Queries queries{bench.random(rows, slid.heads.query_width()), slid.heads, slid.rope, kTokens - rows};
    queries.sliding_window = window;
    const PartialAttention state = bench.state(queries);
    bench.device().attend(queries, slid.lists(), state);
    visit(queries, slid.lists(), state);
  }
  // As in a vision tower, every query stands at the last key.
  for (const std::int64_t rows : {1, 20}) {
    const Queries queries{
        bench.random(rows, slid.heads.query_width()), slid.heads, slid.rope, kTokens - 1, 0, 0};
    const PartialAttention state = bench.state(queries);
    bench.device().attend(queries, slid.lists(), state);
    visit(queries, slid.lists(), state);
  }
  // A list longer than a GPU takes at once.
  constexpr std::int64_t kLong = 33 * kPageTokens + 40;
  const Workbench::Pages pages = bench.pages({2, 1, 16}, kLong, type);
  for (const std::int64_t rows : {3, 6}) {
    const Queries queries{bench.random(rows, pages.heads.query_width()), pages.heads, pages.rope,
                          kLong - rows};
    const PartialAttention state = bench.state(queries);
    bench.device().attend(queries, pages.lists(), state);
    visit(queries, pages.lists(), state);
  }
}

template <DType Type>
Results attend(Workbench& bench) {
  Results results;
  for_each_attention(bench, Type, [&](const Queries& queries, BlockLists, const PartialAttention& state) {
    const Matrix out = bench.random(queries.rows.rows, queries.rows.cols);
    bench.device().normalize(state, out);
    append(results, bench.download(out));
  });
  return results;
}

// Each size of head that has a fused kernel, with a list of odd length, boosts, and a mask.
Results quick_attention(Workbench& bench) {
  Results results;
  for (const std::int64_t dim : {32, 64, 128}) {
    Workbench::Pages pages = bench.pages({2, 1, dim}, 75);
    pages.refs[1].boost = 1;
    for (const std::int64_t rows : {1, 18}) {
      const Queries queries{bench.random(rows, 2 * dim), pages.heads, pages.rope, 75 - rows};
      const PartialAttention state = bench.state(queries);
      bench.device().attend(queries, pages.lists(), state);
      bench.device().normalize(state, state.values);
      append(results, bench.download(state.values));
    }
  }
  return results;
}

Results log_totals(Workbench& bench) {
  const Matrix totals = bench.upload(std::vector<float>{1, 2.5F, 3e4F, 7, 1.25F, 300}, 3);
  const Matrix out = bench.random(2, 5);
  bench.device().log_totals({{}, bench.random(2, 4).slice_cols(1, 3), totals}, out.slice_cols(1, 3));
  return bench.download(out);
}

template <DType Type>
Results measure_heat(Workbench& bench) {
  Results results;
  for_each_attention(bench, Type,
                     [&](const Queries& queries, BlockLists blocks, const PartialAttention& state) {
                       const Matrix heat = bench.random(blocks.rows, blocks.cols);
                       bench.device().measure_heat(queries, blocks, state, heat);
                       append(results, bench.download(heat));
                     });
  return results;
}

Results score_blocks(Workbench& bench) {
  Results results;
  for (const HeadShape& heads : kHeadShapes) {
    const Workbench::Pages pages = bench.pages(heads, 2 * kPageTokens);
    for (const std::int64_t rows : {1, 7}) {
      Queries queries{bench.random(rows, heads.query_width()), heads, pages.rope, 2 * kPageTokens + 9, 3};
      append(results, bench.download(bench.scores(pages, queries)));
      queries.fold = 300;
      append(results, bench.download(bench.scores(pages, queries)));
    }
  }
  return results;
}

Results select_blocks(Workbench& bench) {
  Results results;
  for (const auto& [blocks, count] : {std::pair{203, 32}, {5, 5}, {33, 1}, {1100, 64}}) {
    for (const Sampling& sampling : {Sampling(), Sampling{bench.random(2, 10).slice_cols(1, 9), 41}}) {
      const Matrix scores = bench.random(3 * 6, blocks + 1).slice_cols(1, blocks);
      for (const auto& [column, boost] : bench.select(scores, sampling, 3, count))
        append(results, Results{static_cast<float>(column), std::exp(boost)});
    }
  }
  return results;
}

// Float32 sums differ by their order. Activations may be rounded to 8 significant bits for bfloat16 and
// quantised weights, and queries to 7 for the scan and to 9 or more for quantised blocks. float16 has 11.
constexpr Check kChecks[] = {
    {"copy", copy, 1e-9},
    {"embed", embed, 1e-6},
    {"rms_norm", rms_norm, 1e-5},
    {"add_bias", add_bias, 1e-9},
    {"scale_rows", scale_rows, 1e-9},
    {"norm_heads", norm_heads, 1e-5},
    {"apply_gate", apply_gate, 1e-6},
    {"soft_cap", soft_cap, 1e-6},
    {"layer_norm", layer_norm, 1e-5},
    {"gelu", gelu, 1e-6},
    {"add_scaled", add_scaled, 1e-7},
    {"split_norm", split_norm, 1e-5},
    {"matmul_f32", matmul<DType::kF32>, 1e-5},
    {"matmul_f16", matmul<DType::kF16>, 1e-5, 1e-3},
    {"matmul_bf16", matmul<DType::kBF16>, 4e-3},
    {"matmul_int8", matmul<DType::kInt8>, 2e-2, 1e-3},
    {"matmul_int4", matmul<DType::kInt4>, 2e-2, 1e-3},
    {"fused_f32", fused_products<DType::kF32>, 1e-5},
    {"fused_f16", fused_products<DType::kF16>, 1e-5, 1e-3},
    {"fused_bf16", fused_products<DType::kBF16>, 8e-3},
    {"fused_int8", fused_products<DType::kInt8>, 3e-2, 2e-3},
    {"fused_int4", fused_products<DType::kInt4>, 3e-2, 2e-3},
    {"grouped_codes", grouped_products<false>, 2e-2, 2e-3},
    {"route", route, 1e-6},
    {"experts_f32", mix_experts<DType::kF32>, 1e-5},
    {"experts_f16", mix_experts<DType::kF16>, 1e-5, 1e-3},
    {"experts_int4", mix_experts<DType::kInt4>, 3e-2, 2e-3},
    {"experts_mxfp4", mix_experts<DType::kMxfp4>, 3e-2, 2e-3},
    {"gated_delta", gated_delta, 2e-5},
    {"find_likeliest", find_likeliest, 1e-9},
    {"quantize_blocks", quantize_blocks, 1e-9},
    {"attend", attend<DType::kF16>, 2e-5, 2e-3},
    {"attend_int8", attend<DType::kInt8>, 1.5e-2, 2e-3},
    {"attend_int4", attend<DType::kInt4>, 1.5e-2, 2e-3},
    {"log_totals", log_totals, 1e-6},
    {"measure_heat", measure_heat<DType::kF16>, 2e-5, 2e-3},
    {"measure_heat_int8", measure_heat<DType::kInt8>, 1.5e-2, 2e-3},
    {"find_not_finite", find_not_finite, 1e-9},
    {"score_blocks", score_blocks, 2e-2},
    {"select_blocks", select_blocks, 1e-6},
};

// Their tolerances are wide, since a mistake in a kernel or an instruction is not a small one.
constexpr Check kQuickChecks[] = {
    {"fused_f32", quick_products<DType::kF32>, 1e-2},
    {"fused_bf16", quick_products<DType::kBF16>, 1e-2},
    {"fused_f16", quick_products<DType::kF16>, 1e-2},
    {"fused_int8", quick_products<DType::kInt8>, 1e-2},
    {"fused_int4", quick_products<DType::kInt4>, 1e-2},
    {"attend", quick_attention, 1e-2},
    {"find_likeliest", find_likeliest, 1e-9},
    {"grouped_codes", grouped_products<true>, 1e-2},
    {"experts", quick_experts, 1e-2},
    {"gated_delta", quick_delta, 1e-2},
};

// The largest difference, as a share of the largest value.
double difference_of(const Results& expected, const Results& actual) {
  double largest = 0;
  double difference = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (std::isnan(actual[i] - expected[i])) return std::numeric_limits<double>::infinity();
    largest = std::max<double>(largest, std::abs(expected[i]));
    difference = std::max<double>(difference, std::abs(actual[i] - expected[i]));
  }
  return difference / largest;
}

}  // namespace

std::span<const Check> all_checks() { return kChecks; }

std::span<const Check> quick_checks() { return kQuickChecks; }

double check_error(const Check& check, Device& device) {
  const auto run_on = [&](Device& runner) {
    Workbench bench(runner, 1);
    return check.run(bench);
  };
  reference::ReferenceDevice reference(1);
  const Results expected = run_on(reference);
  const Results actual = run_on(device);
  return difference_of(expected, actual) / (device.rounds_to_half() ? check.half_tolerance : check.tolerance);
}

double all_reduce_error(Device& device, Collective& link, int rank, int ranks) {
  constexpr double kTolerance = 1e-6;
  // Fewer than there may be ranks; a row; and enough for another algorithm.
  constexpr std::int64_t kCounts[] = {1, 961, 300007};
  constexpr std::int64_t kAll = kCounts[0] + kCounts[1] + kCounts[2];
  Results expected(kAll);
  for (int other = 0; other < ranks; ++other)
    std::ranges::transform(expected, Workbench(device, other).draw(kAll), expected.begin(), std::plus());
  Workbench bench(device, rank);
  const Matrix values = bench.random(1, kAll);
  for (std::int64_t first = 0; const std::int64_t count : kCounts)
    link.all_reduce(values.extent().subspan(std::exchange(first, first + count), count));
  link.finish();
  return difference_of(expected, bench.download(values)) / kTolerance;
}

}  // namespace longreach::kernels
