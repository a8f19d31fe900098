#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "models/families/registry.h"
#include "models/vision/codecs.h"
#include "models/vision/image_file.h"
#include "models/vision/tiling.h"
#include "tests/models/checkpoint/refusal.h"
#include "tests/support/temp_dir.h"

namespace longreach::models {
namespace {

using ::testing::HasSubstr;
using enum TilingConfig::Rule;

constexpr TilingConfig kInternVl{kNearestGrid, 448, 14, 1, 12};
constexpr TilingConfig kMiniCpm{kSlices, 448, 14, 1, 9};
constexpr TilingConfig kSmolVlm{kLongestEdge, 512, 16, 1, 16};

std::string describe(const TilingConfig& config, Size image, std::optional<std::int64_t> most = {}) {
  const Tiling tiling = plan_tiling(config, image, most);
  const Size overview = tiling.overview.value_or(Size());
  return fmt::format("{}x{} of {}x{}, {}x{}", tiling.columns, tiling.rows, tiling.tile.width,
                     tiling.tile.height, overview.width, overview.height);
}

TEST(Tiling, OfInternVl) {
  EXPECT_EQ(describe(kInternVl, {448, 448}), "1x1 of 448x448, 0x0");
  EXPECT_EQ(describe(kInternVl, {300, 200}), "3x2 of 448x448, 448x448");
  EXPECT_EQ(describe(kInternVl, {640, 480}), "4x3 of 448x448, 448x448");
  EXPECT_EQ(describe(kInternVl, {800, 800}), "2x2 of 448x448, 448x448");
  EXPECT_EQ(describe(kInternVl, {1000, 1000}), "3x3 of 448x448, 448x448");
  EXPECT_EQ(describe(kInternVl, {1920, 1080}), "4x2 of 448x448, 448x448");
  EXPECT_EQ(describe(kInternVl, {4000, 2500}, 40), "8x5 of 448x448, 448x448");
}

TEST(Preprocessor, TurnsSlicingOffButNeverOnAndRefusesAnotherScale) {
  const test::TempDir folder;
  const auto tiles_after = [&](std::int64_t tiles, std::string_view keys, bool splits = true) {
    VisionConfig vision{.tiling = kMiniCpm};
    vision.tiling.max_tiles = tiles;
    vision.tiling.splits = splits;
    read_preprocessor(folder.write("preprocessor_config.json", keys), vision);
    return vision.tiling.max_tiles;
  };
  EXPECT_EQ(tiles_after(9, R"({"max_slice_nums": 4, "rescale_factor": 0.00392156862745098})"), 4);
  EXPECT_EQ(tiles_after(9, R"({"max_slice_nums": 4, "slice_mode": false})"), 1);
  EXPECT_EQ(tiles_after(1, R"({"max_slice_nums": 4})"), 4);
  EXPECT_EQ(tiles_after(1, R"({"max_slice_nums": 4})", false), 1);
  EXPECT_THROW(tiles_after(9, R"({"rescale_factor": 1})"), ModelError);
}

TEST(Tiling, OfMiniCpm) {
  EXPECT_EQ(describe(kMiniCpm, {300, 200}), "0x0 of 0x0, 546x364");
  EXPECT_EQ(describe(kMiniCpm, {640, 480}), "2x1 of 364x546, 518x392");
  EXPECT_EQ(describe(kMiniCpm, {1000, 1000}), "2x2 of 448x448, 448x448");
  EXPECT_EQ(describe(kMiniCpm, {1920, 1080}), "4x2 of 420x476, 602x336");
}

TEST(Tiling, OfSmolVlm) {
  EXPECT_EQ(plan_tiling(kSmolVlm, {640, 480}).tiles(), 13);
  EXPECT_EQ(plan_tiling(kSmolVlm, {512, 512}).tiles(), 17);
  EXPECT_EQ(plan_tiling(kSmolVlm, {640, 480}, 8).tiles(), 5);
  EXPECT_EQ(plan_tiling(kSmolVlm, {640, 480}, 1).tiles(), 1);
}

TEST(Tiling, StaysWithinWhatIsPlannedFor) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> bits(0, 16);
  for (int trial = 0; trial < 3000; ++trial) {
    const Size image{std::llround(std::exp2(bits(random))), std::llround(std::exp2(bits(random)))};
    if (std::max(image.width, image.height) > kMostAspect * std::min(image.width, image.height)) continue;
    const std::int64_t most = 1 + trial % kMostTiles;
    for (const TilingConfig& config : {kInternVl, kMiniCpm, kSmolVlm}) {
      const Tiling tiling = plan_tiling(config, image, most);
      const std::int64_t largest =
          VisionConfig{.tiling = config}.most_patches() * config.patch * config.patch;
      ASSERT_TRUE(tiling.tiles() > 0 && tiling.columns * tiling.rows <= most &&
                  tiling.tile.area() <= largest && tiling.overview.value_or(Size()).area() <= largest)
          << image.width << "x" << image.height << ": " << describe(config, image, most);
    }
  }
}

TEST(ImageFile, ThatIsCutOrChangedIsRefusedOrDecoded) {
  std::mt19937 random(1);
  Pixels pixels({9, 7});
  for (std::uint8_t& byte : pixels.bytes) byte = random();
  const std::string file = encode_png(pixels);
  EXPECT_EQ(decode_image(file).bytes, pixels.bytes);
  for (std::size_t at = 0; at < file.size(); ++at) {
    std::string changed = file;
    changed[at] ^= 0x10;
    for (const std::string& damaged : {changed, file.substr(0, at)}) {
      try {
        EXPECT_EQ(decode_image(damaged).bytes, pixels.bytes) << at;
      } catch (const ImageError& error) {
        EXPECT_THAT(error.what(), HasSubstr("PNG"));
      }
    }
  }
  EXPECT_THROW(measure_image(file, 62), ImageError);
}

TEST(Orientation, OfDataThatIsCutIsUpright) {
  using namespace std::string_view_literals;
  const std::string_view exif = "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06"sv;
  EXPECT_EQ(orientation_in(exif), 6);
  for (std::size_t size = 0; size < exif.size(); ++size) EXPECT_EQ(orientation_in(exif.substr(0, size)), 1);
}

DecoderConfig read_internvl(const std::string& top, const std::string& tower = "",
                            const std::string& text = "") {
  const test::TempDir folder;
  return read_config(folder.write("config.json", fmt::format(R"({{"model_type": "internvl_chat", {}
      "vision_config": {{{} "image_size": 448}},
      "llm_config": {{{} "model_type": "qwen2"}}}})",
                                                             top, tower, text)),
                     std::nullopt);
}

TEST(VisionConfig, KnowsWhatInternVlWasTrainedTo) {
  EXPECT_EQ(read_internvl(R"("template": "internlm2-chat",)").trained_length, 4096);
  EXPECT_EQ(read_internvl(R"("template": "internlm2-chat",)", R"("qk_normalization": false,)").trained_length,
            8192);
  EXPECT_EQ(read_internvl(R"("template": "internvl2_5",)").trained_length, 32768);
}

TEST(VisionConfig, KnowsTheOtherNamesOfGelu) {
  const auto read = [](const std::string& name) {
    return read_internvl(R"("template": "Hermes-2",)", R"("hidden_act": ")" + name + "\",")
        .vision->activation;
  };
  EXPECT_EQ(read("gelu_python"), kernels::Gelu::kErf);
  EXPECT_EQ(read("gelu_new"), kernels::Gelu::kTanh);
}

TEST(VisionConfig, RefusesWhatWouldBeComputedWrongly) {
  const std::string known = R"("template": "Hermes-2",)";
  const std::string bits =
      R"("quantization_config": {"load_in_8bit": true, "quant_method": "bitsandbytes"},)";
  const auto refusal = [](auto... parts) { return test::refusal([&] { read_internvl(parts...); }); };
  EXPECT_THAT(refusal(known + bits), HasSubstr("--weights int8"));
  EXPECT_THAT(refusal(known, "", bits), HasSubstr("--weights int8"));
  EXPECT_THAT(refusal(R"("template": "phi3-chat",)"), HasSubstr("template"));
  EXPECT_THAT(refusal(known + R"("force_image_size": 896,)"), HasSubstr("force_image_size"));
  EXPECT_THAT(refusal(known + R"("downsample_ratio": 0.3,)"), HasSubstr("downsample_ratio"));
  EXPECT_THAT(refusal(known + R"("select_layer": -50,)"), HasSubstr("select_layer"));
  EXPECT_THAT(refusal(known + R"("use_llm_lora": 16,)"), HasSubstr("adapter"));
  EXPECT_THAT(refusal(known, R"("hidden_act": "quick_gelu",)"), HasSubstr("vision_config.hidden_act"));
}

}  // namespace
}  // namespace longreach::models
