#include "engine/retrieval/thesaurus.h"

#include <gmock/gmock.h>

#include "engine/prompt/model_impl.h"
#include "tests/engine/tiny_model.h"
#include "tests/kernels/emulated_gpu.h"

namespace longreach {
namespace {

using testing::Contains;
using testing::IsEmpty;
using testing::Key;
using testing::Not;
using testing::Pair;

constexpr std::int64_t kWidth = 256;

// The first word's embedding goes into the next three, and all tokens have a large part in common.
void relate_words(const std::string& name, std::vector<float>& values) {
  if (name != "model.embed_tokens.weight") return;
  const auto at = [&](std::int64_t word, std::int64_t channel) -> float& {
    return values[(256 + word) * kWidth + channel];
  };
  for (std::int64_t channel = 0; channel < kWidth; ++channel) {
    for (const auto& [word, share] : {std::pair{1, 2.0F}, {2, 0.45F}, {3, 2.0F}})
      at(word, channel) += share * at(0, channel);
  }
  for (float& value : values) value += 0.3F;
}

TEST(Thesaurus, FindsTheWordsWhoseEmbeddingsAreAlike) {
  const test::TinyModel model(
      {.layers = 1, .width = kWidth, .words = {" doctor", " physician", " nurse", "ology", " carpet"}},
      relate_words);
  test::use_emulated_gpu();
  for (const DeviceKind device : {DeviceKind::kCpu, DeviceKind::kCuda}) {
    EngineOptions options = model.options();
    options.device = device;
    Engine engine(*model, options, 100);
    const Thesaurus thesaurus(engine.impl(), (*model).impl().tokenizer);
    std::map<std::string, float> found;
    for (const auto& [word, likeness] : thesaurus.synonyms("Doctor")) found[word] = likeness;
    EXPECT_THAT(found, Contains(Pair("physician", 1)));
    EXPECT_THAT(found, Contains(Pair("nurse", testing::FloatNear(0.4, 0.35))));
    EXPECT_THAT(found, Not(Contains(Key(testing::AnyOf("carpet", "ology", "logy")))));
    EXPECT_THAT(thesaurus.synonyms("unknown"), IsEmpty());
  }
}

}  // namespace
}  // namespace longreach
