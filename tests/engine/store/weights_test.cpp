#include <fcntl.h>
#include <gmock/gmock.h>

#include <filesystem>

#include "kernels/reference/device.h"
#include "memory/machine.h"
#include "storage/weights_file.h"
#include "tests/engine/conversation.h"
#include "tests/kernels/emulated_gpu.h"
#include "tests/support/damage.h"

// Converted weights that the store keeps for the next start.
namespace longreach {
namespace {

class KeptWeights : public testing::Test {
 protected:
  struct Start {
    test::Logits logits;
    std::string hash;
    bool restored = false;
    std::vector<std::string> warnings;
  };

  void SetUp() override {
    if (memory::is_ram_backed(std::filesystem::temp_directory_path()))
      GTEST_SKIP() << "no weights are kept on tmpfs";
  }

  void use(const test::TinyShape& shape) {
    model_.emplace(shape);
    options_ = model_->options();
    options_.keep_weights_from = 0;
  }

  // `meanwhile` runs between the loading and the answer.
  Start start(
      const EngineOptions& options, const std::function<void()>& meanwhile = [] {}) const {
    Start result;
    const Observer observer{
        // A checkpoint's own size is not whole chunks.
        .progress =
            [&](const Progress& at) { result.restored = at.total % storage::kWeightsChunkBytes == 0; },
        .warn =
            [&](std::string_view warning) {
              if (warning.find("I/O") == warning.npos && warning.find("io_uring") == warning.npos)
                result.warnings.emplace_back(warning);
            }};
    Engine engine(**model_, options, 100, observer);
    meanwhile();
    result.logits = test::copy_of(Context(engine).extend(test::random_tokens(20)));
    result.hash = engine.checkpoint_hash();
    return result;
  }

  // Its bits are those of a start that keeps nothing.
  Start start_and_compare(const std::function<void()>& meanwhile = [] {}) const {
    EngineOptions plain = options_;
    plain.keep_weights_from.reset();
    const Start expected = start(plain);
    EXPECT_FALSE(expected.restored);
    Start actual = start(options_, meanwhile);
    EXPECT_TRUE(actual.logits == expected.logits);
    EXPECT_EQ(actual.hash, expected.hash);
    return actual;
  }
  bool restores() const { return start_and_compare().restored; }

  std::vector<StoredWeights> kept() const { return Store(options_.store, {}).list_weights(); }
  std::filesystem::path file() const { return options_.store / storage::weights_name(kept().at(0).id); }

  static inline const test::TinyShape kTwoChunks{.layers = 1, .width = 256, .mlp_width = 3072};

  std::optional<test::TinyModel> model_;
  EngineOptions options_;
};

TEST_F(KeptWeights, GiveTheBitsAndTheHashOfAFreshLoad) {
  for (const auto family : {test::TinyFamily::kLlama, test::TinyFamily::kHybrid, test::TinyFamily::kGemma}) {
    use({.layers = 2, .family = family});
    EXPECT_FALSE(restores());
    EXPECT_TRUE(restores());
  }
}

TEST_F(KeptWeights, AreKeptApartForEachTypeInstructionSetAndRank) {
  use({.layers = 1});
  const std::function<void()> changes[] = {[] {}, [&] { options_.weights = WeightFormat::kInt4; },
                                           [&] { options_.ranks = 2; },
                                           [&] {
                                             options_.split = {1, 3};
                                           }};
  for (const auto& change : changes) {
    change();
    EXPECT_FALSE(restores());
    EXPECT_TRUE(restores());
  }
  EXPECT_EQ(kept().size(), 4);
  options_.instruction_set = "reference";
  start_and_compare();
  EXPECT_TRUE(restores());
  EXPECT_THAT(kept(),
              testing::Contains(testing::Field(&StoredWeights::form, "int4, reference, rank 1 of 2")));
}

TEST_F(KeptWeights, ServeThePagesOfAFreshLoad) {
  use({.layers = 1});
  options_.kept_tokens = 512;
  for (const std::int64_t cached : {0, 512}) {
    Engine engine(**model_, options_, 600);
    EXPECT_EQ(Context(engine).keep(test::random_tokens(512), {}), cached);
  }
  options_.kept_tokens = 0;
  EXPECT_TRUE(restores());
}

TEST_F(KeptWeights, FollowAnEditedCheckpointThoughItsSizeAndTimeAreTheSame) {
  use({.layers = 1});
  const std::string before = start(options_).hash;
  const std::filesystem::path checkpoint = model_->path() / "model.safetensors";
  const auto time = std::filesystem::last_write_time(checkpoint);
  // In the last row of the first tensor, which no sample has.
  const std::int64_t header = std::bit_cast<std::uint16_t>(
      std::array{test::read_bytes(checkpoint, 0, 1)[0], test::read_bytes(checkpoint, 1, 1)[0]});
  test::flip_bit(checkpoint, 8 + header + test::TinyModel::kVocabulary * 64 * 4 - 2);
  std::filesystem::last_write_time(checkpoint, time);

  const Start after = start_and_compare();
  EXPECT_FALSE(after.restored);
  EXPECT_NE(after.hash, before);
  EXPECT_THAT(after.warnings, testing::IsEmpty());
  EXPECT_TRUE(restores());
  EXPECT_EQ(kept().size(), 1);
}

TEST_F(KeptWeights, OfACheckpointThatChangesWhileItIsReadAreNotKept) {
  use({.layers = 1});
  const std::filesystem::path checkpoint = model_->path() / "model.safetensors";
  const auto time = std::filesystem::last_write_time(checkpoint) - std::chrono::hours(1);
  const Engine engine(**model_, options_, 100,
                      {[&](const Progress&) { std::filesystem::last_write_time(checkpoint, time); }});
  EXPECT_THAT(kept(), testing::IsEmpty());
}

TEST_F(KeptWeights, HaveAKeyThatFollowsTheQuantiserAndTheLayout) {
  using kernels::reference::ReferenceDevice;
  struct OtherRounding : ReferenceDevice {
    using ReferenceDevice::ReferenceDevice;
    void quantize_row(const kernels::StoredRows& rows, std::int64_t row, const kernels::Weights& weights,
                      std::span<kernels::CodedGroup> out) const override {
      ReferenceDevice::quantize_row(rows, row, weights, out);
      out.back().codes.back() &= ~1;
    }
  };
  // The same bytes in another order.
  struct Panels : ReferenceDevice {
    using ReferenceDevice::ReferenceDevice;
    kernels::reference::WeightLayout layout(const kernels::Weights& weights) const override {
      return {weights, 2, 1};
    }
  };
  use({.layers = 1});
  const models::TensorFiles tensors((**model_).impl().files, {});
  const auto key_on = [&](kernels::Device&& device) {
    kernels::Arena arena(device, 1 << 20);
    const models::DecoderWeights weights((**model_).impl().config,
                                         {{}, kernels::DType::kInt8, &device, &arena});
    storage::Hasher key;
    models::describe_loading(weights.tensors, tensors, device, arena.start(),
                             [&](std::span<const std::byte> bytes) { key.add_bytes(bytes); });
    return key.digest();
  };
  EXPECT_TRUE(key_on(ReferenceDevice(1)) == key_on(ReferenceDevice(2)));
  EXPECT_FALSE(key_on(ReferenceDevice(1)) == key_on(OtherRounding(1)));
  EXPECT_FALSE(key_on(ReferenceDevice(1)) == key_on(Panels(1)));
}

TEST_F(KeptWeights, ThatAreDamagedOrCutAreMadeAgain) {
  use(kTwoChunks);
  const Start sound = start(options_);
  constexpr std::int64_t kChunk = storage::kWeightsChunkBytes;
  ASSERT_EQ(kept().at(0).bytes, 2 * kChunk + storage::kSectorBytes);
  const std::pair<std::function<void()>, std::size_t> damages[] = {
      {[&] { test::flip_bit(file(), 0); }, 1},
      {[&] { test::flip_bit(file(), kChunk + 12345); }, 1},
      {[&] { test::swap_bytes(file(), 0, kChunk, kChunk); }, 1},
      {[&] { test::flip_bit(file(), 2 * kChunk + 50); }, 0},
      {[&] { std::filesystem::resize_file(file(), kChunk + storage::kSectorBytes); }, 0},
      {[&] { std::filesystem::resize_file(file(), 0); }, 0}};
  for (const auto& [damage, warnings] : damages) {
    damage();
    const Start mended = start(options_);
    EXPECT_FALSE(mended.restored);
    EXPECT_TRUE(mended.logits == sound.logits);
    EXPECT_EQ(mended.hash, sound.hash);
    EXPECT_EQ(mended.warnings.size(), warnings);
  }
  EXPECT_TRUE(restores());
}

TEST_F(KeptWeights, MayBeCutChangedOrRemovedWhileTheyAreInUse) {
  use({.layers = 1});
  const std::function<void()> harms[] = {
      [&] { std::filesystem::resize_file(file(), 0); },
      [&] { test::overwrite(file(), 0, std::string(1 << 16, 'x')); },
      [&] { Store(options_.store, {}).remove(std::vector{kept().at(0).id}); }};
  for (const auto& harm : harms) {
    start(options_);
    EXPECT_TRUE(start_and_compare(harm).restored);
  }
}

TEST_F(KeptWeights, AreReadAndCheckedWhereTheyCannotBeMapped) {
  use({.layers = 1});
  start(options_);
  const storage::Folder folder(options_.store);
  const storage::File writer(folder, file(), O_WRONLY);
  EXPECT_TRUE(restores());
  test::flip_bit(file(), 100);
  EXPECT_FALSE(restores());
}

TEST_F(KeptWeights, OutlastANewPlan) {
  use({.layers = 1});
  const Start first = start(options_);
  Engine engine(**model_, options_, 100);
  engine.impl().resize(options_, 2000, {});
  EXPECT_TRUE(test::copy_of(Context(engine).extend(test::random_tokens(20))) == first.logits);
}

TEST_F(KeptWeights, AreSkippedInSilenceWhereTheyDoNotPayOrFit) {
  use({.layers = 1});
  test::use_emulated_gpu();
  const std::function<void(EngineOptions&)> changes[] = {
      [](EngineOptions& options) { options.keep_weights_from.reset(); },
      [](EngineOptions& options) { options.keep_weights_from = kLeastKeptWeights; },
      [](EngineOptions& options) { options.weights = WeightFormat::kOriginal; },
      [](EngineOptions& options) { options.weights = WeightFormat::kF16; },
      [](EngineOptions& options) { options.disk_bytes = 1 << 20; },
      [](EngineOptions& options) {
        options.device = DeviceKind::kCuda;
        options.threads.reset();
        options.weights = WeightFormat::kInt8;
      }};
  for (const auto& change : changes) {
    EngineOptions options = options_;
    change(options);
    EXPECT_THAT(start(options).warnings, testing::IsEmpty());
    EXPECT_FALSE(std::filesystem::exists(options_.store));
  }
}

TEST_F(KeptWeights, AreNotKeptOnTmpfs) {
  if (!memory::is_ram_backed("/dev/shm")) GTEST_SKIP() << "/dev/shm is no tmpfs";
  use({.layers = 1});
  const test::TempDir in_ram("/dev/shm");
  options_.store = in_ram.path();
  options_.disk_bytes = 1 << 30;
  EXPECT_THAT(start(options_).warnings, testing::IsEmpty());
  EXPECT_THAT(kept(), testing::IsEmpty());
}

TEST_F(KeptWeights, LeaveAStoreAloneThatIsNewerOrCannotBeWritten) {
  use({.layers = 1});
  std::filesystem::create_directory(options_.store);
  std::ofstream(options_.store / "longreach.store") << "longreach store 99\n";
  EXPECT_THAT(start_and_compare().warnings, testing::IsEmpty());
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(options_.store)), 1);

  // A file stands where the folder should be.
  std::filesystem::remove(options_.store / "longreach.store");
  std::ofstream(options_.store / storage::kWeightsFolder) << "mine";
  EXPECT_THAT(start_and_compare().warnings, testing::IsEmpty());
}

TEST_F(KeptWeights, AreKeptInAStoreOfTheFirstFormatBesideItsTexts) {
  use({.layers = 1});
  std::filesystem::copy(LONGREACH_SOURCE_DIR "/tests/storage/stores/1", options_.store,
                        std::filesystem::copy_options::recursive);
  EXPECT_FALSE(restores());
  EXPECT_TRUE(restores());
  const std::vector<StoredContext> texts = Store(options_.store, {}).list();
  EXPECT_THAT(texts, testing::AllOf(testing::Not(testing::IsEmpty()),
                                    testing::Each(testing::Field(&StoredContext::readable, true))));
}

}  // namespace
}  // namespace longreach
