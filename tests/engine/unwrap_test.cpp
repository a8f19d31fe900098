#include <gtest/gtest.h>

#include "engine/prompt/sentences.h"

namespace longreach {
namespace {

const std::string kFirst = "It had rained all week. The river stood so high that the miller and";
const std::string kSecond = "Hilda, who kept his books, carried every sack up to the loft before";

std::string unwrapped(std::string_view text) { return unwrap(text, {0, std::ssize(text)}); }

TEST(Unwrap, JoinsTheLinesOfEachParagraphOfProse) {
  EXPECT_EQ(unwrapped("Title\n\n" + kFirst + "\n  " + kSecond + "\ndark.\n\nx = 1\ny = 2"),
            "Title\n\n" + kFirst + " " + kSecond + " dark.\n\nx = 1\ny = 2");
}

TEST(Unwrap, MeasuresAFirstLineFromItsStart) {
  const std::string text = "Title\n" + kFirst + "\ndark.";
  const Extent passage{static_cast<std::int64_t>(text.find("the miller")), std::ssize(text)};
  EXPECT_EQ(unwrap(text, passage), "the miller and dark.");
  EXPECT_EQ(unwrapped(passage.of(text)), "the miller and\ndark.");
}

TEST(Unwrap, LeavesAllElse) {
  const std::vector<std::string> texts{
      "total = price_of(first_item, second_item, third_item) + shipping\nprint(total)",
      "2024-05-01 10:00:00 the server started, and listens on its port\n2024-05-01 10:00:01 stopped",
      "warning the server could not reach its peer and will try again\nerror it gave up",
      "Hilda          keeps the books, and sweeps          in the mill\nOtto          rests",
      "The river rose, the miller ran\nAnd Hilda laughed.",
      "Each of these lines is one whole sentence, and ends with a stop.\nSo is this.",
      kFirst + "\n- a list",
      kFirst + " " + kSecond + "\nlines too long for any page.",
      kFirst + "\n \n" + kSecond,
  };
  for (const std::string& text : texts) EXPECT_EQ(unwrapped(text), text);
}

}  // namespace
}  // namespace longreach
