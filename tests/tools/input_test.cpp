#include "tools/documents/input.h"

#include <gmock/gmock.h>

#include "tests/support/temp_dir.h"
#include "tools/documents/encoding.h"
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

std::string decoded(const std::string& bytes) { return decode_text("a.txt", bytes).text; }

std::string decoding_error(const std::string& bytes) {
  return error_of([&] { decoded(bytes); });
}

template <typename Unit>
std::string bytes_of(const std::basic_string<Unit>& text, bool big_endian) {
  std::string bytes;
  for (const Unit unit : text) {
    for (std::size_t i = 0; i < sizeof(Unit); ++i) {
      bytes += static_cast<char>(unit >> 8 * (big_endian ? sizeof(Unit) - 1 - i : i));
    }
  }
  return bytes;
}

TEST(Encoding, ReadsUtf16AndUtf32WithOrWithoutAMark) {
  const std::string expected = "Привет, café 🐋\n\n一 end\n";
  const std::u16string utf16 = u"Привет, café 🐋\r\n\r\n一 end\r\n";
  const std::u32string utf32 = U"Привет, café 🐋\r\n\r\n一 end\r\n";
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(decoded(bytes_of(utf16, big_endian)), expected);
    EXPECT_EQ(decoded(bytes_of(utf32, big_endian)), expected);
    EXPECT_EQ(decoded(bytes_of(u'\uFEFF' + utf16, big_endian)), expected);
    EXPECT_EQ(decoded(bytes_of(U'\uFEFF' + utf32, big_endian)), expected);
  }
}

TEST(Encoding, KeepsEveryLineWhateverEndsIt) {
  for (const char* text : {"a\n\nb\n", "a\r\n\r\nb\r\n", "a\r\rb\r", "a\r\r\n\r\r\nb\r\r\n", "a\r\n\nb\r\x1A",
                           "\uFEFFa\n\n\uFEFFb\n"}) {
    EXPECT_EQ(decoded(text), "a\n\nb\n");
  }
}

TEST(Encoding, ReadsWindows1252) {
  EXPECT_EQ(decoded("The na\xEFve se\xF1or paid \xA3"
                    "5."),
            "The naïve señor paid £5.");
  EXPECT_EQ(decoded("\x93Hello\x94 \x97 it\x92s \x80 or so"), "“Hello” — it’s € or so");
}

TEST(Encoding, GivesTheCommandForAnotherEncoding) {
  EXPECT_THAT(decoding_error("\xCF\xF0\xE8\xE2\xE5\xF2, \xFD\xF2\xEE \xEF\xF0\xEE\xE2\xE5\xF0\xEA\xE0 "
                             "\xF2\xE5\xEA\xF1\xF2\xE0."),
              HasSubstr("iconv -f WINDOWS-1251 -t UTF-8 'a.txt'"));
}

TEST(Encoding, NamesTheLineOfDamage) {
  EXPECT_THAT(decoding_error("café\nnaïve\nbad \xFF\n"),
              HasSubstr("UTF-8 with invalid bytes, first on line 3"));
  EXPECT_THAT(decoding_error("\xFF\xFEx\0\n\0y"s), HasSubstr("UTF-16LE with invalid bytes, first on line 2"));
}

TEST(Encoding, TellsBinaryFromTextWithControls) {
  EXPECT_THAT(decoding_error("one stray\0 zero."s), HasSubstr("zero byte on line 1"));
  EXPECT_THAT(decoding_error(std::string(64, '\0')), HasSubstr("binary"));
  EXPECT_THAT(decoding_error("\x01\x02\x03\x04\x05 abc"), HasSubstr("binary"));
  EXPECT_EQ(decoded("\x1B[1mlog\x1B[0m\f\a\n"), "\x1B[1mlog\x1B[0m\f\a\n");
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
