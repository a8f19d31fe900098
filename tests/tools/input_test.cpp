#include "tools/documents/input.h"

#include <gmock/gmock.h>

#include "tests/support/temp_dir.h"
#include "tools/questions.h"

namespace longreach::tools {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

// Empty if nothing is thrown.
std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "";
}

TEST(InputReader, SaysWhatIsWrongWithAFile) {
  const test::TempDir dir;
  Console console;
  const auto error = [&](const std::string& path) {
    return error_of([&] { InputReader(console).read(path); });
  };
  EXPECT_THAT(error(dir.path() / "absent"), HasSubstr("No such file"));
  EXPECT_THAT(error(dir.path()), HasSubstr("is a folder"));
  EXPECT_THAT(error(dir.write("f", "")), HasSubstr("is empty"));
  EXPECT_THAT(error(dir.write("f", "\uFEFF \t\u00A0\r\n")), HasSubstr("is blank"));
  EXPECT_THAT(error(dir.write("f", "%PDF-1.7\n")), HasSubstr("is a PDF"));
  EXPECT_THAT(error(dir.write("f", "\x89PNG\r\n\x1A\n")), HasSubstr("is a PNG image"));
  EXPECT_THAT(error(dir.write("f", std::string(257, '\0') + "ustar")), HasSubstr("is a tar archive"));
}

TEST(InputReader, CountsAllFilesAgainstTheLimit) {
  const test::TempDir dir;
  const std::string path = dir.write("f", std::string(1000, 'a'));
  Console console;
  InputReader input(console, 2000 * InputReader::kRamPerByte);
  EXPECT_EQ(input.read(path).text.size(), 1000U);
  EXPECT_EQ(input.read(path).name, path);
  EXPECT_THAT(error_of([&] { input.read(path); }), HasSubstr("Raise --ram"));
}

TEST(InputReader, CountsWhatNormalisingCouldAdd) {
  Console console;
  const auto fits = [&](std::string_view text, std::int64_t room) {
    return error_of([&] { InputReader(console, room * InputReader::kRamPerByte).charge("a", text); }).empty();
  };
  EXPECT_TRUE(fits("café 고래 鯨", 16));
  EXPECT_TRUE(fits("\uFDFA", 33));
  EXPECT_FALSE(fits("\uFDFA", 32));
  EXPECT_FALSE(fits("\U0001D160", 11));
}

TEST(Questions, ComeOneALine) {
  EXPECT_THAT(parse_questions({"q", "\n Who? \n\u00A0\n[2] What is {x}?"}),
              ElementsAre("Who?", "[2] What is {x}?"));
}

TEST(Questions, ComeAsJsonLines) {
  EXPECT_THAT(parse_questions({"q", R"({"id": 1, "question": "Who?"}

                                       {"question": "Two\nlines, caf\u00e9?"})"}),
              ElementsAre("Who?", "Two\nlines, café?"));
}

TEST(Questions, BadJsonIsReportedWithItsLine) {
  for (const char* bad :
       {R"({"question": "cut)", R"({"q": "?"})", R"({"question": 7})", R"({"question": " "})", "Why?"}) {
    const Document file{"q.jsonl", "{\"question\": \"Who?\"}\n\n"s + bad};
    EXPECT_THAT(error_of([&] { parse_questions(file); }), HasSubstr("q.jsonl:3: ")) << bad;
  }
  EXPECT_THAT(error_of([] {
                parse_questions({"q", "// A title\n{\"question\": \"Who?\"}"});
              }),
              HasSubstr("q:1: "));
  EXPECT_THAT(error_of([] { parse_questions({"q.json", "[\n\"Who?\"\n]"}); }), HasSubstr("JSON array"));
}

}  // namespace
}  // namespace longreach::tools
