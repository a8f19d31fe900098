#include "tools/eval/benchmarks.h"

#include <gtest/gtest.h>

#include <stdexcept>

namespace longreach::tools {
namespace {

struct Case {
  const char* task;
  const char* prediction;
  std::vector<std::string> answers;
  double score;
  std::vector<std::string> choices;
};

TEST(Benchmarks, EachRuleScoresItsWorkedCases) {
  const std::vector<std::string> classes{"City", "location", "Other location"};
  const std::vector<std::string> options{"load", "parse", "save", "undo"};
  const Case cases[] = {
      // "white whale moby" against "white whale": 2 * 2 / (3 + 2). The better answer counts.
      {"hotpotqa", "The White Whale, Moby!", {"Ahab", "a white whale"}, 0.8},
      {"longbook_qa_eng", "no no no", {"No."}, 0.5},
      {"triviaqa", "\nÉcole\nQuestion: more", {"école"}, 1},
      {"longbook_qa_chn", "白 鲸。", {"一头白鲸"}, 2 * 2 / 6.0},
      // Three distinct words lie on a subsequence, of four and of six.
      {"gov_report", "cats sat down. dogs sat", {"cats never sat. dogs ran away"}, 2 * 3 / 10.0},
      {"gov_report", "", {"cats"}, 0},
      // The prediction has "b" once, so it counts once.
      {"longbook_sum_eng", "A b\nc", {"a B!\nb c d"}, 2 * 3 / 8.0},
      // "return ", " " and " 1" match: 2 * 10 / 24.
      {"lcc", "\n```c\n// next\nreturn a + 1\nmore", {"return b - 1"}, 0.83},
      {"lcc", "# only a comment", {"x"}, 0},
      {"trec", "City or Other location\nlocation", {"Other location"}, 0.5, classes},
      {"trec", "City", {"location"}, 0, classes},
      {"passage_count", "7, or 17, or 7", {"7"}, 2 / 3.0},
      {"passage_retrieval_en", "Paragraph 12", {"Paragraph 2"}, 0},
      {"passage_retrieval_zh", "段落2", {"段落2"}, 1},
      {"passkey", "It is 0123, or 99", {"0123"}, 1},
      {"number_string", "99 or 0123", {"0123"}, 0},
      {"kv_retrieval", R"({"k": "ab-12"})", {"ab-12"}, 1},
      {"kv_retrieval", "ab-123", {"ab-12"}, 0},
      {"longdialogue_qa_eng", "It is Joe.", {"JOE"}, 1},
      {"math_find", "It is 42. Or 7", {"42"}, 1},
      {"math_find", "42.5", {"42"}, 0},
      {"math_calc", "[1, 3, 9, 10]", {"1", "3", "6", "10"}, 0.5},
      {"code_run", "5 becomes `-07`.", {"-7"}, 1},
      {"code_run", "-7 it is", {"-7"}, 0},
      {"longbook_choice_eng", " B", {"parse"}, 1, options},
      {"longbook_choice_eng", "the answer is: parse", {"parse"}, 1, options},
      {"longbook_choice_eng", "maybe C, or B", {"parse"}, 0, options},
      {"code_debug", "C. save", {"save"}, 1, options},
      {"code_debug", "It is: **Option C**", {"save"}, 1, options},
      {"code_debug", "C", {"save"}, 0, options},
  };
  for (const auto& [task, prediction, answers, score, choices] : cases) {
    EXPECT_NEAR(find_benchmark(task)->score(prediction, {"", "", answers, choices}), score, 1e-9)
        << task << ": " << prediction;
  }
}

TEST(Benchmarks, ATaskWithoutItsRuleIsRefused) {
  EXPECT_THROW(find_benchmark("dureader"), std::invalid_argument);
  EXPECT_EQ(find_benchmark("single"), nullptr);
}

}  // namespace
}  // namespace longreach::tools
