#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/checks.h"
#include "kernels/cpu/open.h"
#include "kernels/devices.h"
#include "kernels/reference/device.h"
#include "tests/kernels/emulated_gpu.h"

namespace longreach::kernels {

namespace emulated_avx512 {
std::unique_ptr<Device> open(const CpuSettings& settings);
}

namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::FloatNear;
using testing::Pointwise;

std::vector<std::string> device_names() {
  std::vector<std::string> names = usable_instruction_sets();
#if defined(__x86_64__)
  names.insert(names.end(), {"emulated-avx512", "emulated-avx512-bf16"});
#endif
  names.emplace_back("emulated-gpu");
  return names;
}

double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  double errors = 0;
  double squares = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    errors += std::pow(actual[i] - expected[i], 2);
    squares += std::pow(expected[i], 2);
  }
  return std::sqrt(errors / squares);
}

class EveryDevice : public testing::TestWithParam<std::string> {
 protected:
  // For the GPU, `threads` seeds the order in which its own run.
  static std::unique_ptr<Device> open(int threads) {
    if (GetParam() == "emulated-gpu")
      return test::open_emulated_gpu({.seed = static_cast<std::uint32_t>(threads)});
#if defined(__x86_64__)
    if (GetParam().starts_with("emulated")) {
      // So both shapes of tile are tried, on any processor.
      const bool bf16 = GetParam().ends_with("bf16");
      return emulated_avx512::open({.threads = threads, .bfloat_dot = bf16, .wide_tiles = !bf16});
    }
#endif
    return open_cpu(GetParam(), threads);
  }

  // The same bits on the CPU. A GPU takes another way for more rows, which agrees within rounding.
  void expect_alike(Matrix actual, Matrix expected) {
    const std::vector<float> values = bench_.download(expected);
    const float largest = std::abs(std::ranges::max(values, {}, [](float x) { return std::abs(x); }));
    EXPECT_THAT(bench_.download(actual),
                Pointwise(FloatNear(device_->rounds_to_half() ? 3e-3F * largest : 0), values));
  }

  // For one KV head.
  std::vector<float> attend_page(const Queries& queries, const std::byte* blocks, DType type) {
    std::vector<BlockRef> refs(kPageBlocks);
    for (std::int64_t b = 0; b < kPageBlocks; ++b)
      refs[b] = {blocks + b * block_bytes(queries.heads.dim, type), b};
    const PartialAttention state = bench_.state(queries);
    device_->attend(queries, {{refs.data(), 1, kPageBlocks}, type}, state);
    device_->normalize(state, state.values);
    return bench_.download(state.values);
  }

  std::unique_ptr<Device> device_ = open(3);
  Workbench bench_{*device_, 7};
};

TEST_P(EveryDevice, AgreesWithTheReference) {
  for (const Check& check : all_checks()) EXPECT_LE(check_error(check, *device_), 1) << check.kernel;
}

TEST_P(EveryDevice, GivesTheSameBitsOnAnyNumberOfThreads) {
  device_.reset();  // There is one emulated card.
  const auto run = [](const Check& check, int threads) {
    const std::unique_ptr<Device> device = open(threads);
    Workbench bench(*device, 2);
    return check.run(bench);
  };
  for (const Check& check : all_checks()) EXPECT_TRUE(run(check, 3) == run(check, 1)) << check.kernel;
}

TEST_P(EveryDevice, MultipliesARowAlikeInAnyBatch) {
  for (const DType type : {DType::kF32, DType::kF16, DType::kBF16, DType::kInt8, DType::kInt4}) {
    const Weights weights = bench_.pack(type, bench_.draw(50 * 100), 100);
    const Matrix in = bench_.random(29, 100);
    const Matrix together = bench_.random(29, 50);
    const Matrix alone = bench_.random(29, 50);
    device_->matmul(in, weights, together, Write::kOverwrite);
    for (const std::int64_t batch : {1, 2, 6, 7, 8, 11}) {
      for (std::int64_t r = 0; r < 29; r += batch) {
        const std::int64_t rows = std::min(batch, 29 - r);
        device_->matmul(in.slice_rows(r, rows), weights, alone.slice_rows(r, rows), Write::kOverwrite);
      }
      expect_alike(together, alone);
    }
  }
}

TEST_P(EveryDevice, AGatedMlpIsItsStepsInTurn) {
  constexpr std::int64_t kInner = 2 * kGroupInputs;
  for (const auto& [type, rows] : {std::pair{DType::kInt8, 29}, {DType::kInt4, 263}}) {
    const Matrix in = bench_.random(rows, 70);
    const Product up{.in = in,
                     .weights = bench_.pack(type, bench_.draw(2 * kInner * in.cols), in.cols),
                     .out = bench_.random(rows, 2 * kInner),
                     .norm = {bench_.random(1, in.cols).data, 0.01F, bench_.random(rows, in.cols)},
                     .gate = {Gate::Form::kGelu}};
    const Weights down = bench_.pack(DType::kInt8, bench_.draw(35 * kInner), kInner);
    const std::vector<float> residual = bench_.draw(rows * down.outputs);
    const Matrix fused = bench_.upload(residual, down.outputs);
    const Matrix in_turn = bench_.upload(residual, down.outputs);
    device_->gated_mlp(up, down, fused, Write::kAdd);
    device_->Device::gated_mlp(up, down, in_turn, Write::kAdd);
    expect_alike(fused, in_turn);
  }
}

// A row times itself reaches the bound on a sum, whichever of these shapes it has once it is rotated.
TEST_P(EveryDevice, QuantizedSumsDoNotOverflowOnTheWorstInputs) {
  for (const DType type : {DType::kInt8, DType::kInt4}) {
    for (const int period : {1, 2, 4, 16, 64}) {
      for (const int run : {1, 2, 32}) {
        std::vector<float> row(kGroupInputs);
        for (int i = 0; i < kGroupInputs; ++i) row[i] = i % period < run ? 3 : 0;
        const float squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0F);
        hadamard(std::span(row).first<kGroupInputs>());
        const Weights weights = bench_.pack(type, row, kGroupInputs);
        for (const float sign : {1.0F, -1.0F}) {
          for (float& x : row) x *= sign;
          const Matrix out = bench_.random(1, 1);
          device_->matmul(bench_.upload(row, kGroupInputs), weights, out, Write::kOverwrite);
          EXPECT_NEAR(bench_.download(out)[0], sign * squares, 0.03 * squares) << period << " " << run;
        }
      }
    }
  }
}

TEST_P(EveryDevice, AHugeActivationCostsOtherGroupsNothing) {
  std::vector<float> row(2 * kGroupInputs, 1);
  row[5] = 1e6;
  std::vector<float> values(2 * kGroupInputs, 1);
  std::fill_n(values.begin(), kGroupInputs, 0);
  const Matrix out = bench_.random(1, 1);
  device_->matmul(bench_.upload(row, 128), bench_.pack(DType::kInt8, values, 128), out, Write::kOverwrite);
  EXPECT_NEAR(bench_.download(out)[0], 64, 0.5);
}

TEST_P(EveryDevice, QuantizedWeightsStayCloseToTheOriginals) {
  const std::vector<float> values = bench_.draw(20 * 640);
  std::vector<std::int32_t> rows(20);
  std::iota(rows.begin(), rows.end(), 0);
  for (const auto& [type, limit] : {std::pair{DType::kInt8, 0.007}, {DType::kInt4, 0.085}}) {
    const Matrix out = bench_.random(20, 640);
    device_->embed(bench_.pack(type, values, 640), rows, out);
    EXPECT_LT(relative_error(bench_.download(out), values), limit);
  }
}

TEST_P(EveryDevice, RoundsWeightsToTheReferencesCodesFromEveryStoredType) {
  constexpr std::int64_t kInputs = 11 * kGroupInputs;
  std::vector<float> values = bench_.draw(3 * kInputs);
  std::fill_n(values.begin(), kGroupInputs, 0);
  values[kInputs] = 300;
  for (const DType stored : {DType::kF32, DType::kF16, DType::kBF16}) {
    std::vector<std::byte> bytes(values.size() * size_of(stored));
    for (std::int64_t i = 0; i < std::ssize(values); ++i) store_element(stored, bytes.data(), i, values[i]);
    const auto rounded = [&](Device& device) {
      Workbench bench(device, 1);
      Weights weights{DType::kInt8, 3, kInputs};
      weights.data = bench.allocate(device.packed_bytes(weights));
      device.pack({stored, 0, 3, bytes.data()}, weights);
      const Matrix out = bench.random(3, kInputs);
      device.embed(weights, std::vector{0, 1, 2}, out);
      return bench.download(out);
    };
    // One wrong code would show as 0.001 or more.
    EXPECT_THAT(rounded(*device_), Pointwise(FloatNear(1e-4F), rounded(*open_cpu("reference", 1))));
  }
}

TEST_P(EveryDevice, KeepsTheCodesOfACheckpointExactly) {
  const CodeGrid grids[] = {{0.25F, 3}, {-0.5F, 15}};
  std::vector<float> row(100);
  for (int i = 0; i < 100; ++i)
    row[i] = (static_cast<float>(i % 16) - grids[i / 64].zero) * grids[i / 64].step;
  Weights weights{.type = DType::kInt4, .outputs = 1, .inputs = 100, .rotated = false};
  weights.data = bench_.allocate(device_->packed_bytes(weights));
  device_->pack({DType::kF32, 0, 1, reinterpret_cast<const std::byte*>(row.data()), grids}, weights);
  const Matrix out = bench_.random(1, 100);
  device_->embed(weights, std::vector{0}, out);
  EXPECT_EQ(bench_.download(out), row);
  for (const std::int64_t rows : {1, 9}) {
    const Matrix squares = bench_.random(rows, 1);
    device_->matmul({out.data, rows, 100, 0}, weights, squares, Write::kOverwrite);
    const float expected = std::inner_product(row.begin(), row.end(), row.begin(), 0.0F);
    EXPECT_THAT(bench_.download(squares), Each(FloatNear(expected, 0.01F * expected)));
  }
}

TEST_P(EveryDevice, ANanReachesTheProduct) {
  for (const DType type : {DType::kF32, DType::kBF16, DType::kInt8, DType::kInt4}) {
    std::vector<float> row = bench_.draw(40);
    row[3] = NAN;
    const Matrix out = bench_.random(1, 1);
    device_->matmul(bench_.upload(row, 40), bench_.pack(type, bench_.draw(40), 40), out, Write::kOverwrite);
    EXPECT_TRUE(std::isnan(bench_.download(out)[0]));
    device_->matmul(bench_.random(1, 40), bench_.pack(type, row, 40), out, Write::kOverwrite);
    EXPECT_TRUE(std::isnan(bench_.download(out)[0]));
  }
}

TEST_P(EveryDevice, AttendsARowAlikeInAnyBatchAndAnyCutOfTheList) {
  for (const DType type : {DType::kF16, DType::kInt8, DType::kInt4}) {
    const HeadShape heads{3, 1, 32};
    const Workbench::Pages pages = bench_.pages(heads, 2 * kPageTokens + 70, type);
    const Queries all{bench_.random(70, heads.query_width()), heads, pages.rope, 2 * kPageTokens};
    const PartialAttention together = bench_.state(all);
    device_->attend(all, pages.lists(), together);
    for (const std::int64_t row : {0, 31, 32, 69}) {
      const Queries one{all.rows.slice_rows(row, 1), heads, pages.rope, all.position(row)};
      const PartialAttention alone = bench_.state(one);
      // The engine lists only those quantised blocks that lie before every row.
      const std::int64_t blocks =
          is_quantized(type) ? pages.lists().cols : one.first_position / kBlockTokens + 1;
      device_->attend(one, pages.lists().slice(0, kTileBlocks), alone);
      device_->attend(one, pages.lists().slice(kTileBlocks, blocks - kTileBlocks), alone);
      expect_alike(alone.values, together.values.slice_rows(row, 1));
      expect_alike(alone.total, together.total.slice_rows(row, 1));
    }
  }
}

// Some models have channels of their keys that are always a hundred times the others.
TEST_P(EveryDevice, QuantizedBlocksStayCloseToFloat16BesideAHugeChannel) {
  const HeadShape heads{2, 1, 64};
  const Workbench::Pages pages = bench_.pages(heads, kPageTokens);
  std::vector<float> bias(64);
  bias[31] = 100;  // Which hardly rotates within a page.
  device_->add_bias(bench_.upload(bias, 64).data, pages.keys);
  device_->store_kv(pages.keys, pages.values, heads, pages.rope, 0, pages.blocks[0]);
  const Queries queries{bench_.random(3, heads.query_width()), heads, pages.rope, kPageTokens};
  const std::vector<float> expected = attend_page(queries, pages.blocks[0], DType::kF16);
  for (const auto& [type, limit] : {std::pair{DType::kInt8, 0.02}, {DType::kInt4, 0.16}})
    EXPECT_LT(
        relative_error(attend_page(queries, bench_.quantize(pages.blocks[0], heads, type), type), expected),
        limit);
}

// The large channel takes all of a query's range, if that is rounded to 8 bits, and the others then get none.
TEST_P(EveryDevice, AHugeChannelOfAQueryDoesNotHideTheOthers) {
  const HeadShape heads{2, 1, 64};
  const Workbench::Pages pages = bench_.pages(heads, kPageTokens);
  std::vector<float> keys = bench_.draw(kPageTokens * 64);
  for (std::int64_t token = 0; token < kPageTokens; ++token) keys[token * 64 + 31] = token < 32 ? -3 : 0;
  std::vector<float> no_rotation(64);
  std::fill_n(no_rotation.begin(), 32, 1);
  const ConstMatrix angles{bench_.upload(no_rotation, 64).data, kPageTokens, 64, 0};
  const Rope rope{angles, angles};
  device_->store_kv(bench_.upload(keys, 64), pages.values, heads, rope, 0, pages.blocks[0]);
  std::vector<float> rows = bench_.draw(heads.query_width());
  rows[31] = 500;
  const Queries queries{bench_.upload(rows, heads.query_width()), heads, rope, kPageTokens};
  EXPECT_LT(relative_error(
                attend_page(queries, bench_.quantize(pages.blocks[0], heads, DType::kInt8), DType::kInt8),
                attend_page(queries, pages.blocks[0], DType::kF16)),
            0.03);
}

TEST_P(EveryDevice, ANanInAQueryReachesItsAttentionAndNoOther) {
  const HeadShape heads{2, 1, 16};
  for (const DType type : {DType::kF16, DType::kInt8}) {
    const Workbench::Pages pages = bench_.pages(heads, kPageTokens, type);
    std::vector<float> rows = bench_.draw(heads.query_width());
    rows[3] = NAN;
    const std::vector<float> out = attend_page(
        {bench_.upload(rows, heads.query_width()), heads, pages.rope, kPageTokens}, pages.refs[0].data, type);
    EXPECT_TRUE(std::isnan(out.front()));
    EXPECT_FALSE(std::isnan(out.back()));
  }
}

TEST_P(EveryDevice, ASlidingWindowHidesWhatTheListCouldHaveLeftOut) {
  const HeadShape heads{3, 1, 32};
  const Workbench::Pages pages = bench_.pages(heads, 2 * kPageTokens + 70);
  Queries all{bench_.random(70, heads.query_width()), heads, pages.rope, 2 * kPageTokens};
  all.sliding_window = 65;  // For the rows below, it starts a block.
  const PartialAttention together = bench_.state(all);
  device_->attend(all, pages.lists(), together);
  for (const std::int64_t row : {0, 32, 64}) {
    const Queries one{all.rows.slice_rows(row, 1), heads, pages.rope, all.position(row)};
    const PartialAttention alone = bench_.state(one);
    device_->attend(one, pages.lists().slice(one.first_position / kBlockTokens - 2, 3), alone);
    EXPECT_THAT(bench_.download(together.total.slice_rows(row, 1)),
                testing::Pointwise(FloatNear(0.05), bench_.download(alone.total)));
  }
}

TEST_P(EveryDevice, ALogitBeyondFloat16PicksItsValue) {
  const HeadShape heads{1, 1, 16};
  const Workbench::Pages pages = bench_.pages(heads, 40);
  const Matrix large = bench_.upload(std::vector<float>(16, 300), 16);
  const Matrix value = bench_.upload(std::vector<float>(16, 0.5), 16);
  device_->store_kv(large, value, heads, pages.rope, 39, pages.blocks[0]);
  for (const std::int64_t rows : {1, 9}) {
    const Queries query{{large.data, rows, 16, 0}, heads, pages.rope, 39, 0};  // One query, over and over.
    const PartialAttention state = bench_.state(query);
    device_->attend(query, pages.lists(), state);
    const Matrix out = bench_.random(rows, 16);
    device_->normalize(state, out);
    EXPECT_GT(bench_.download(state.peak)[0], 65504);
    EXPECT_THAT(bench_.download(out), Each(0.5F));
  }
}

TEST_P(EveryDevice, AFoldedPageLooksLikeAPageAtThatDistance) {
  const HeadShape heads{2, 1, 32};
  const Workbench::Pages pages = bench_.pages(heads, kPageTokens);
  const Queries near{bench_.random(1, heads.query_width()), heads, pages.rope, 400};
  const Queries far{near.rows, heads, pages.rope, 5'000'000'000, 1, 400};
  const PartialAttention expected = bench_.state(near);
  const PartialAttention actual = bench_.state(far);
  device_->attend(near, pages.lists(), expected);
  device_->attend(far, pages.lists(), actual);
  expect_alike(actual.values, expected.values);
}

TEST_P(EveryDevice, TheSketchFindsAKeyAndEstimatesItsLogit) {
  const HeadShape heads{1, 1, 64};
  const Workbench::Pages pages = bench_.pages(heads, 3 * kPageTokens);
  for (const std::int64_t token : {0, 300, 767}) {
    // At this fold the query is rotated just as the key was, so the logit is |key|^2 / sqrt(64).
    const Matrix key = pages.keys.slice_rows(token, 1);
    const std::vector<float> scores =
        bench_.download(bench_.scores(pages, {key, heads, pages.rope, 9000, 1, token % kPageTokens}));
    const std::vector<float> channels = bench_.download(key);
    const float logit = std::inner_product(channels.begin(), channels.end(), channels.begin(), 0.0F) / 8;
    EXPECT_EQ(std::ranges::max_element(scores) - scores.begin(), token / kBlockTokens);
    EXPECT_NEAR(scores[token / kBlockTokens], logit, 0.03 * logit);
  }
}

TEST_P(EveryDevice, SelectionSumsProbabilitiesAndBreaksTiesDownward) {
  // The second row's logits are all larger, but only its own softmax counts.
  const std::vector<float> logits{0, 0, 0, 0, 9, 0, 50, 50, 59, 50, 50, 50};
  EXPECT_THAT(bench_.select(bench_.upload(logits, 6), {}, 1, 3),
              ElementsAre(FieldsAre(0, 0), FieldsAre(2, 0), FieldsAre(4, 0)));
}

TEST_P(EveryDevice, SelectionAmongNansStaysInRange) {
  for (const Sampling& sampling : {Sampling(), Sampling{bench_.random(1, 1)}}) {
    EXPECT_THAT(bench_.select(bench_.upload(std::vector<float>(600, NAN), 600), sampling, 1, 3),
                ElementsAre(FieldsAre(0, 0), FieldsAre(1, 0), FieldsAre(2, 0)));
  }
}

TEST_P(EveryDevice, ASampleHasTheLargeBlocksAndStandsForTheRest) {
  constexpr std::int32_t kLarge = 123;
  std::vector<float> logits = bench_.draw(1000);
  logits[kLarge] = 7;
  double rest = -std::exp(logits[kLarge]);
  for (const float logit : logits) rest += std::exp(logit);
  double mean = 0;
  for (std::int64_t seed = 0; seed < 10; ++seed) {
    const std::vector<SelectedBlock> sample =
        bench_.select(bench_.upload(logits, 1000), {bench_.random(1, 1), seed}, 1, 64);
    EXPECT_THAT(sample, Contains(FieldsAre(kLarge, 0)));
    double estimate = 0;
    for (const auto& [column, boost] : sample)
      estimate += column == kLarge ? 0 : std::exp(boost + logits[column]);
    EXPECT_NEAR(estimate / rest, 1, 0.3);
    mean += estimate / rest / 10;
  }
  EXPECT_NEAR(mean, 1, 0.06);
}

TEST_P(EveryDevice, AQueryThatAttendsNearHasLittleSayInASample) {
  // Each of two queries cares for one far block, but the first cares far more for its window.
  const std::vector<float> logits{0, 20, 0, 0, 0, 0, 0, 12};
  EXPECT_THAT(bench_.select(bench_.upload(logits, 4), {bench_.upload(std::vector<float>{40, 0}, 1)}, 1, 1),
              ElementsAre(FieldsAre(3, 0)));
}

TEST_P(EveryDevice, ABoostedBlockCountsAsThatManyCopies) {
  const HeadShape heads{3, 1, 16};
  const Workbench::Pages pages = bench_.pages(heads, 2 * kBlockTokens);
  const BlockRef copies[] = {pages.refs[0], pages.refs[1], pages.refs[1], pages.refs[1]};
  const BlockRef boosted[] = {pages.refs[0], {pages.refs[1].data, 1, std::log(3.0F)}};
  for (const std::int64_t rows : {1, 6}) {
    const Queries queries{bench_.random(rows, heads.query_width()), heads, pages.rope, 2 * kBlockTokens};
    const auto output = [&](std::span<const BlockRef> list) {
      const PartialAttention state = bench_.state(queries);
      device_->attend(queries, {{list.data(), 1, std::ssize(list)}}, state);
      device_->normalize(state, state.values);
      return bench_.download(state.values);
    };
    EXPECT_THAT(output(boosted), Pointwise(FloatNear(1e-3), output(copies)));
  }
}

TEST_P(EveryDevice, HeatIsTheSquareOfEachBlocksShare) {
  const HeadShape heads{2, 1, 16};
  const Workbench::Pages pages = bench_.pages(heads, 80);
  const Queries flat{bench_.upload(std::vector<float>(32), 32), heads, pages.rope, 79};
  const PartialAttention state = bench_.state(flat);
  device_->attend(flat, pages.lists(), state);
  const Matrix heat = bench_.random(1, 3);
  device_->measure_heat(flat, pages.lists(), state, heat);
  EXPECT_THAT(bench_.download(heat), Pointwise(FloatNear(1e-6), {2 * 0.16F, 2 * 0.16F, 2 * 0.04F}));
}

INSTANTIATE_TEST_SUITE_P(Kernels, EveryDevice, testing::ValuesIn(device_names()), [](const auto& device) {
  std::string name = device.param;
  std::ranges::replace(name, '-', '_');
  return name;
});

TEST(Checks, CatchAWrongKernel) {
  struct ForgetsToAdd : reference::ReferenceDevice {
    using ReferenceDevice::ReferenceDevice;
    void matmul(ConstMatrix in, const Weights& weights, Matrix out, Write /*write*/) override {
      ReferenceDevice::matmul(in, weights, out, Write::kOverwrite);
    }
  } device(1);
  for (const Check& check : all_checks()) {
    EXPECT_EQ(check_error(check, device) > 1, check.kernel.starts_with("matmul") ||
                                                  check.kernel.starts_with("fused") ||
                                                  check.kernel == "grouped_codes")
        << check.kernel;
  }
}

TEST(Devices, AnUnknownInstructionSetNamesTheUsableOnes) {
  EXPECT_THAT([] { open_cpu("mmx", 1); },
              testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr("reference")));
}

}  // namespace
}  // namespace longreach::kernels
