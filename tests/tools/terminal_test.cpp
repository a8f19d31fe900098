#include <gmock/gmock.h>

#include <cmath>

#include "tools/json.h"
#include "tools/progress.h"
#include "tools/sources.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

TEST(Printable, SpellsOutWhatCouldCommandATerminal) {
  EXPECT_EQ(printable("\x1B]0;title\a\r\b\x7F\0"s), R"(\x1b]0;title\x07\x0d\x08\x7f\x00)");
  EXPECT_EQ(printable("\u009Bm \u202Eup\u202C \x9B \xE2\x82"), R"(\u009bm \u202eup\u202c \x9b \xe2\x82)");
}

TEST(Printable, LeavesTextAlone) {
  const std::string text = "café\t鯨 👩‍🔬 שלום\n";
  EXPECT_EQ(printable(text), text);
  EXPECT_EQ(printable_line("a\nb"), R"(a\x0ab)");
}

TEST(Printable, FitsByColumns) {
  EXPECT_EQ(fit("café", 4), "café");
  EXPECT_EQ(fit("白鯨白鯨白鯨", 8), "白鯨...");
}

TEST(Json, IsValidAsciiWhateverGoesIn) {
  const Json json = Json::object({{"text", "\"\\\n\x1B\x7F\u009B\xFF"s},
                                  {"speed", std::nan("")},
                                  {"ids", Json::array(std::vector<Token>{1, 2})},
                                  {"none", Json::array(std::vector<Json>{})}});
  EXPECT_EQ(json.line(),
            R"({"text": "\"\\\n\u001b\u007f\u009b\ufffd", "speed": null, "ids": [1, 2], "none": []})"
            "\n");
}

TEST(Sources, ShowTheStretchThatHoldsTheAnswer) {
  std::string filler;
  for (int i = 0; i < 20; ++i) filler += "and so on\n";
  const Answer answer{.text = "It is 4071.",
                      .sources = {{"a.txt", 3, 43, filler + "The code is 4071. " + filler},
                                  {"b\x1B.txt", 7, 7, " A bell\a rang. "}}};
  const std::string text = describe_sources("What is the code?", answer, 60);
  EXPECT_THAT(text, testing::StartsWith("Sources:\n  a.txt:3-43\n    ..."));
  EXPECT_THAT(text, HasSubstr("on The code is 4071. and"));
  EXPECT_THAT(text, testing::EndsWith("...\n  b\\x1b.txt:7\n    A bell\\x07 rang.\n"));
}

TEST(Sources, ShowTheAnswerInAScriptWithoutSpaces) {
  std::string filler;
  for (int i = 0; i < 20; ++i) filler += "今天天气很好，";
  const Answer answer{.text = "祖母留下的。",
                      .sources = {{"a.txt", 1, 1, filler + "茶壶是祖母留下的。" + filler}}};
  EXPECT_THAT(describe_sources("茶壶是谁的？", answer, 60), HasSubstr("很好，茶壶是祖母留下的。今天"));
}

TEST(Sources, MayBeBlank) {
  const Answer answer{.sources = {{"a.txt", 1, 2, "\n"}}};
  EXPECT_THAT(describe_sources("Why?", answer, 60), HasSubstr("a.txt:1-2"));
}

constexpr Progress kHalfRead{.stage = Stage::kIngest, .done = 150000, .total = 300000};
constexpr TierUse kTiers{.ram_bytes = 10, .ram_capacity = 10, .disk_bytes = 4, .disk_capacity = 10};

TEST(ProgressLine, HasSpeedTimeLeftAndFill) {
  EXPECT_EQ(describe_progress(kHalfRead, 500, kTiers, 0),
            "Reading  50%  500 tokens/s  5:00 left  RAM 100%  disk 40%  150,000 of 300,000");
  EXPECT_EQ(describe_progress(kHalfRead, 500, kTiers, 80),
            "Reading [##########----------]  50%  500 tokens/s  5:00 left  RAM 100%  disk 40%");
}

TEST(ProgressLine, FitsAnyTerminal) {
  for (int width = 12; width < 200; ++width) {
    EXPECT_LE(columns(describe_progress(kHalfRead, 500, kTiers, width)), width);
  }
}

TEST(ProgressLine, CopesWithAnUnknownTotal) {
  const Progress download{.stage = Stage::kDownload, .subject = "model.safetensors", .done = 3 << 20};
  EXPECT_EQ(describe_progress(download, 1 << 20, std::nullopt, 80),
            "Downloading model.safetensors  1.0 MiB/s  3.0 MiB");
}

}  // namespace
}  // namespace longreach::tools
