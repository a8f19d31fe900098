#include <gmock/gmock.h>

#include <filesystem>

#include "engine/error.h"
#include "memory/machine.h"
#include "tests/engine/conversation.h"
#include "tests/kernels/emulated_gpu.h"

// Two models in one process, on synthetic weights.
namespace longreach {
namespace {

using test::Logits;

class Sharing : public testing::Test {
 protected:
  Sharing() { options_.runtime = &runtime_; }

  static std::int64_t threads() {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  }

  const test::TinyModel small_{{.layers = 1}};
  const test::TinyModel large_{{.layers = 2, .heads = {8, 4, 64}, .width = 128, .mlp_width = 256}};
  Runtime runtime_;
  EngineOptions options_ = small_.options();
};

TEST_F(Sharing, EachModelComputesWhatItDoesAlone) {
  test::use_emulated_gpu();
  const std::vector<Token> tokens = test::random_tokens(40);
  for (const DeviceKind device : {DeviceKind::kCpu, DeviceKind::kCuda}) {
    options_.device = device;
    const auto converse = [&](Runtime* runtime) {
      options_.runtime = runtime;
      Engine first(*small_, options_, 100);
      Engine second(*large_, options_, 100);
      EXPECT_EQ(
          &first.impl().executor.workers().first_device() == &second.impl().executor.workers().first_device(),
          runtime != nullptr);
      std::array contexts{Context(first), Context(second)};
      Logits all;
      for (const auto& part : {std::span(tokens).first(39), std::span(tokens).last(1)}) {
        for (Context& context : contexts) std::ranges::copy(context.extend(part), std::back_inserter(all));
      }
      return all;
    };
    EXPECT_TRUE(converse(&runtime_) == converse(nullptr));
  }
}

TEST_F(Sharing, ASecondModelStartsNoThreadsAndKeepsToTheFirstOnesDevices) {
  options_.ranks = 2;
  options_.threads = 4;
  const Engine first(*small_, options_, 100);
  const std::int64_t before = threads();
  const Engine second(*large_, options_, 100);
  EXPECT_LE(threads(), before);
  options_.threads = 3;
  EXPECT_THAT([&] { Engine(*large_, options_, 100); },
              testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr("share its devices")));
}

TEST_F(Sharing, OneCapCoversMemoryThatAnotherModelHasYetToTouch) {
  options_.ram_bytes = memory::resident_bytes() + (400 << 20);
  options_.later_ram_bytes = 250 << 20;
  std::optional<Engine> first(std::in_place, *small_, options_, 100);
  EXPECT_THROW(Engine(*large_, options_, 100), CapacityError);
  first.reset();
  EXPECT_NO_THROW(Engine(*large_, options_, 100));
}

}  // namespace
}  // namespace longreach
