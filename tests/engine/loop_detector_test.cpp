#include "engine/scheduler/loop_detector.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <array>
#include <random>

namespace longreach {
namespace {

// The pattern again and again, with 1, 2, 3... for {0}, and their squares for {1}.
std::string counted(int times, std::string_view pattern) {
  std::string text;
  for (int i = 1; i <= times; ++i) text += fmt::format(fmt::runtime(pattern), i, i * i);
  return text;
}

// After how many bytes the answer would be ended, if it came a character at a time.
std::optional<std::size_t> loop_found_at(std::string_view answer, std::string_view quotable = "") {
  LoopDetector detector({quotable});
  for (std::size_t begin = 0, end = 1; begin < answer.size(); begin = end++) {
    while (end < answer.size() && (answer[end] & 0xC0) == 0x80) ++end;
    detector.push(answer.substr(begin, end - begin));
    if (detector.looping()) return end;
  }
  return std::nullopt;
}

bool is_suspicious(std::string_view answer) {
  LoopDetector detector;
  detector.push(answer);
  return detector.suspicious();
}

TEST(LoopDetector, EndsLoopsInAnyScript) {
  for (const char* pattern :
       {"The tide is out. ", "and the sea and the sky ", "Прилив ушёл, а лодка осталась!\n",
        "潮水退了，船还在。", "ज्वार उतर गया है। ", "น้ำลงแล้วเรือยังอยู่", "ha", "{0}. Pack a warm coat\n",
        "{0}) Pack a coat. It is cold. ", "### Step {0}: wait\nThen wait again.\n\n", "第{0}章 潮水退了\n",
        "- Rope\n- Nails\n- Tar\n"}) {
    EXPECT_THAT(loop_found_at("Here is what I know.\n" + counted(400, pattern)),
                testing::Optional(testing::Lt(1300)))
        << pattern;
  }
  for (const char* pattern : {"0", "\n", "1.", "🐋 "})
    EXPECT_THAT(loop_found_at(counted(2000, pattern)), testing::Optional(testing::Lt(1100))) << pattern;
}

TEST(LoopDetector, EndsALongPeriodInItsThirdRound) {
  const std::string paragraph = counted(30, "The boat with {1} oars was late. ");
  EXPECT_THAT(loop_found_at(counted(5, paragraph)),
              testing::Optional(
                  testing::AllOf(testing::Gt(2 * paragraph.size()), testing::Lt(3 * paragraph.size()))));
  const std::string breathless = counted(40, "then {1} more came ");
  EXPECT_EQ(loop_found_at(counted(5, breathless)), 3 * breathless.size());
}

TEST(LoopDetector, EndsSentencesThatRecurInNoOrder) {
  const std::array sentences{"She opened the door. ", "Nobody was there. ", "She shut it again. ",
                             "Then came a knock. "};
  std::mt19937 generator(3);
  std::string answer;
  for (int i = 0; i < 60; ++i) answer += sentences[generator() % sentences.size()];
  EXPECT_TRUE(loop_found_at(answer));
}

TEST(LoopDetector, LetsTablesCodeAndRulesBe) {
  const std::string function = counted(40, "  total += weight_of(cargo[{0}]);\n");
  const std::string chorus = counted(12, "Haul away for {1} days, my lads\n");
  std::string truth_table;
  for (int row = 0; row < 64; ++row) {
    for (int bit = 0; bit < 6; ++bit) truth_table += (row >> bit & 1) != 0 ? "| True " : "| False ";
    truth_table += "|\n";
  }
  for (const std::string& answer :
       {counted(200, "| {0} | in stock | north depot |\n"), counted(200, "{0},pending,north\n"), truth_table,
        counted(200, "{0}. The square is {1}\n"), counted(900, "{0}, "),
        counted(200, "12:{0:02} The pump is running\n"), "```c\n" + counted(200, "case {0}: return false;\n"),
        counted(16, counted(16, "0, ") + "\n"),
        counted(20, "Part {1} of them\n" + std::string(200, '-') + "\n"),
        fmt::format("Before:\n{0}After:\n{0}In full:\n{0}", function),
        counted(5, "A verse on {1} ships\n" + chorus)}) {
    EXPECT_EQ(loop_found_at(answer), std::nullopt) << answer.substr(0, 60);
  }
}

TEST(LoopDetector, AQuoteMayRepeatAsMuchAsItsSource) {
  const std::string log = counted(30, "{0} ok\nERROR the pump has stalled\n");
  for (const char* pattern : {"ERROR the pump has stalled\n", "> `ERROR the pump has stalled`\n",
                              "{0}. ERROR the pump has stalled\n"}) {
    EXPECT_TRUE(loop_found_at(counted(30, pattern))) << pattern;
    EXPECT_FALSE(loop_found_at(counted(30, pattern), log)) << pattern;
    EXPECT_TRUE(loop_found_at(counted(60, pattern), log)) << pattern;
  }
  const std::string genes = counted(300, "CAG");
  EXPECT_FALSE(loop_found_at("It reads " + genes + " there.", genes));
  EXPECT_TRUE(loop_found_at(genes + genes, genes));
}

TEST(LoopDetector, SuspectsALoopBeforeItIsSure) {
  for (const std::string& answer : {counted(12, "The tide is out. "), std::string(256, '7'),
                                    counted(2, counted(30, "The boat with {1} oars was late. "))}) {
    EXPECT_FALSE(loop_found_at(answer)) << answer;
    EXPECT_TRUE(is_suspicious(answer)) << answer;
  }
  EXPECT_FALSE(is_suspicious(counted(4, "The tide is out. ")));
  EXPECT_FALSE(is_suspicious(counted(12, "The tide is out. ") + "Now it has turned. "));
}

}  // namespace
}  // namespace longreach
