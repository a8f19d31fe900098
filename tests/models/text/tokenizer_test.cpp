#include "models/text/tokenizer.h"

#include <thread>

#include <gtest/gtest.h>

#include "tests/models/text/test_tokenizer.h"

namespace longreach::models {
namespace {

using test::TestTokenizer;
using Strings = std::vector<std::string>;
using Tokens = std::vector<Token>;
using Offsets = std::vector<std::int64_t>;
using Segments = std::vector<Segment>;

constexpr const char* kSmolLm2 = R"({"type": "Sequence", "pretokenizers": [
    {"type": "Digits", "individual_digits": true}, {"type": "ByteLevel", "use_regex": true}]})";
constexpr const char* kLlama3Pattern =
    R"({"Regex": "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}{1,3}|)"
    R"( ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"})";
constexpr const char* kNfc = R"({"type": "NFC"})";
constexpr const char* kNotSpecial = R"("special": false)";

std::string split(const std::string& pattern, const std::string& options = R"("behavior": "Isolated")") {
  return R"({"type": "Sequence", "pretokenizers": [{"type": "Split", "pattern": )" + pattern + ", " +
         options + R"(}, {"type": "ByteLevel", "use_regex": false}]})";
}

std::string repeat(std::string_view unit, std::size_t count) {
  std::string text;
  for (std::size_t i = 0; i < count; ++i) text += unit;
  return text;
}

Strings pieces(const Tokenizer& tokenizer, std::string_view text) {
  Strings result;
  for (const Token token : tokenizer.encode(text)) result.emplace_back(tokenizer.bytes(token));
  return result;
}

std::string round_trip(const Tokenizer& tokenizer, std::string_view text) {
  std::string result;
  for (const Token token : tokenizer.encode(text)) result += tokenizer.bytes(token);
  return result;
}

// Every stretch of the text is made a token, so that the tokens are the pre-tokenizer's words.
Strings words(const std::string& pre_tokenizer, const std::string& text) {
  std::set<std::string> stretches;
  for (std::size_t at = 0; at < text.size(); ++at) {
    for (std::size_t size = 2; at + size <= text.size(); ++size) stretches.insert(text.substr(at, size));
  }
  const TestTokenizer file{.words = {stretches.begin(), stretches.end()},
                           .pre_tokenizer_json = pre_tokenizer,
                           .model_json = R"("ignore_merges": true)"};
  return pieces(file.load(), text);
}

TEST(Bpe, MergesByRankAndThenFromTheLeft) {
  for (const bool as_pairs : {false, true}) {
    const Tokenizer tokenizer =
        TestTokenizer{.merges = {{"b", "c"}, {"a", "b"}, {"a", "a"}, {"bc", "d"}, {" ", "ab"}},
                      .merges_as_pairs = as_pairs}
            .load();
    EXPECT_EQ(pieces(tokenizer, "abcd ab"), (Strings{"a", "bcd", " ab"}));
    EXPECT_EQ(pieces(tokenizer, "aaaaa"), (Strings{"aa", "aa", "a"}));
    EXPECT_EQ(tokenizer.encode(""), Tokens{});
  }
}

TEST(Bpe, TakesAWholeWordOnlyWithIgnoreMerges) {
  TestTokenizer file{.merges = {{"a", "b"}}, .words = {"abc"}};
  EXPECT_EQ(pieces(file.load(), "abc"), (Strings{"ab", "c"}));
  file.model_json = R"("ignore_merges": true)";
  EXPECT_EQ(pieces(file.load(), "abc abc"), (Strings{"abc", " ", "ab", "c"}));
}

TEST(Bpe, LeavesOutAByteWithoutATokenAndMergesAcrossIt) {
  const Tokenizer tokenizer = TestTokenizer{.merges = {{"!", "?"}}, .missing_bytes = {4}}.load();
  const Encoding encoding = tokenizer.encode(Segments{{"\4!\4?\4a\4"}});
  EXPECT_EQ(encoding.tokens, (Tokens{256, 'a'}));
  EXPECT_EQ(encoding.offsets, (Offsets{1, 5}));
}

TEST(PreTokenizer, CutsAsEachFamilyDoes) {
  const std::string text = "I'LL  go's 12345!\n\n";
  EXPECT_EQ(words(R"({"type": "ByteLevel"})", text),
            (Strings{"I", "'", "LL", " ", " go", "'s", " 12345", "!", "\n\n"}));
  EXPECT_EQ(words(kSmolLm2, text),
            (Strings{"I", "'", "LL", " ", " go", "'s", " ", "1", "2", "3", "4", "5", "!", "\n\n"}));
  EXPECT_EQ(words(split(kLlama3Pattern), text),
            (Strings{"I", "'LL", " ", " go", "'s", " ", "123", "45", "!\n\n"}));
}

TEST(PreTokenizer, KnowsUnicodeDigitsAndWhiteSpace) {
  EXPECT_EQ(words(kSmolLm2, "鯨é٣²!\u180E\u0085\u3000"),
            (Strings{"鯨é", "٣", "²", "!\u180E", "\u0085\u3000"}));
}

TEST(PreTokenizer, SplitsOnLiteralsEmptyMatchesAndWithRemoval) {
  const std::string dot = R"({"String": "."})";
  EXPECT_EQ(words(split(dot), "ab..cd"), (Strings{"ab", ".", ".", "cd"}));
  EXPECT_EQ(words(split(dot, R"("behavior": "Removed")"), "ab..cd"), (Strings{"ab", "cd"}));
  EXPECT_EQ(words(split(dot, R"("behavior": "Removed", "invert": true)"), "ab..cd"), (Strings{".", "."}));
  EXPECT_EQ(words(split(R"-({"Regex": "(?=é)"})-"), "éaébé"), (Strings{"éa", "éb", "é"}));
}

TEST(PreTokenizer, MatchesAGroupThatRepeatsBeyondTheStack) {
  const Tokenizer tokenizer =
      TestTokenizer{.merges = {{"b", "a"}}, .pre_tokenizer_json = split(R"({"Regex": "(ab|c)+"})")}.load();
  EXPECT_EQ(tokenizer.encode(repeat("ab", 20000)).size(), 20001U);
}

TEST(Normalizer, GivesEachForm) {
  const auto normalize = [](const std::string& normalizer) {
    return round_trip(TestTokenizer{.normalizer_json = normalizer}.load(),
                      "ﬁ e\u0301 \u1E0B\u0323 \u1100\u1161");
  };
  EXPECT_EQ(normalize(kNfc), "ﬁ \u00E9 \u1E0D\u0307 \uAC00");
  EXPECT_EQ(normalize(R"({"type": "NFD"})"), "ﬁ e\u0301 d\u0323\u0307 \u1100\u1161");
  EXPECT_EQ(normalize(R"({"type": "Sequence", "normalizers": [{"type": "NFKD"}, {"type": "NFC"}]})"),
            "fi \u00E9 \u1E0D\u0307 \uAC00");
}

TEST(Normalizer, OffsetsAreThoseOfTheInput) {
  const Tokenizer tokenizer = TestTokenizer{.added = {{"<s>"}}, .normalizer_json = kNfc}.load();
  const Encoding encoding = tokenizer.encode(Segments{{"<s>", true}, {"e\u0301x\xFFy"}, {"<s>", true}});
  EXPECT_EQ(encoding.tokens, (Tokens{256, 0xC3, 0xA9, 'x', 0xEF, 0xBF, 0xBD, 'y', 256}));
  EXPECT_EQ(encoding.offsets, (Offsets{0, 3, 3, 6, 7, 7, 7, 8, 9}));
}

TEST(Normalizer, ReadsInvalidUtf8AsReplacementCharacters) {
  for (const char* normalizer : {"null", kNfc}) {
    const Tokenizer tokenizer = TestTokenizer{.normalizer_json = normalizer}.load();
    // A stray byte, an overlong form, a surrogate, a code beyond U+10FFFF, and two characters cut short.
    EXPECT_EQ(round_trip(tokenizer, "\xFF \xC0\x80 \xED\xA0\x80 \xF4\x90 \xE2\x82 \xF0\x9F\x98"),
              "� �� ��� �� � �");
  }
}

TEST(AddedTokens, OnlyMarkupBecomesAControlTokenOrATag) {
  const Tokenizer tokenizer =
      TestTokenizer{.added = {{"<s>"}, {"<t>", kNotSpecial}, {"ok", kNotSpecial}}}.load();
  const Tokens as_text{'<', 's', '>', '<', 't', '>', 258};
  EXPECT_EQ(tokenizer.encode("<s><t>ok"), as_text);
  EXPECT_EQ(tokenizer.encode(Segments{{"<s><t>ok"}}).tokens, as_text);
  EXPECT_EQ(tokenizer.encode(Segments{{"<s", true}, {"><"}, {"t>ok", true}}).tokens, as_text);
  EXPECT_EQ(tokenizer.encode(Segments{{"<", true}, {"s"}, {">", true}}).tokens, (Tokens{'<', 's', '>'}));
  EXPECT_EQ(tokenizer.encode(Segments{{"<s", true}, {"><t>ok", true}}).tokens, (Tokens{256, 257, 258}));
}

TEST(AddedTokens, NeitherMergesNorNormalisationMakeAControlToken) {
  const Tokenizer tokenizer = TestTokenizer{.merges = {{"<", "|"}, {"<|", ">"}},
                                            .added = {{"<|>", R"("special": true, "normalized": true)"}},
                                            .normalizer_json = R"({"type": "NFKC"})",
                                            .model_json = R"("ignore_merges": true)"}
                                  .load();
  EXPECT_EQ(tokenizer.encode("<|>"), (Tokens{256, '>'}));
  EXPECT_EQ(tokenizer.encode(Segments{{"<|", true}, {"＞"}}).tokens, (Tokens{256, '>'}));
  EXPECT_EQ(tokenizer.encode(Segments{{"ａ"}, {"<|>", true}}).tokens, (Tokens{'a', 257}));
}

TEST(AddedTokens, TextIsJoinedAcrossSegments) {
  const Tokenizer tokenizer = TestTokenizer{.merges = {{"\n", "\n"}}, .added = {{"<s>"}}}.load();
  const Encoding encoding = tokenizer.encode(Segments{{"<s>u\n", true}, {""}, {"\n"}, {"<s>", true}});
  EXPECT_EQ(encoding.tokens, (Tokens{257, 'u', 256, 257}));
  EXPECT_EQ(encoding.offsets, (Offsets{0, 3, 4, 6}));
}

TEST(AddedTokens, TheLongestOfTheLeftmostWins) {
  const Tokenizer tokenizer =
      TestTokenizer{.added = {{"ab", kNotSpecial}, {"abé", kNotSpecial}, {"béé", kNotSpecial}}}.load();
  EXPECT_EQ(pieces(tokenizer, "abéébééaba"), (Strings{"abé", "\xC3", "\xA9", "béé", "ab", "a"}));
}

TEST(AddedTokens, SwallowWhiteSpaceOnTheMarkedSide) {
  const Tokenizer tokenizer =
      TestTokenizer{.added = {{"<l>", R"("lstrip": true)"}, {"<r>", R"("rstrip": true)"}}}.load();
  const Encoding encoding = tokenizer.encode(Segments{{"a\u3000 <l> <r>\n\u00A0b<r> <l>", true}});
  EXPECT_EQ(encoding.tokens, (Tokens{'a', 256, ' ', 257, 'b', 257, 256}));
  EXPECT_EQ(encoding.offsets, (Offsets{0, 1, 8, 9, 15, 16, 20}));
}

TEST(Tokenizer, EncodesMegabyteRuns) {
  constexpr std::size_t kCount = 1 << 20;
  for (const std::string& pre_tokenizer : {std::string(kSmolLm2), split(kLlama3Pattern)}) {
    const Tokenizer tokenizer =
        TestTokenizer{
            .merges = {{"a", "a"}, {" ", " "}, {"\n", "\n"}, {"\xE9", "\xAF"}, {"\xE9\xAF", "\xA8"}},
            .normalizer_json = kNfc,
            .pre_tokenizer_json = pre_tokenizer}
            .load();
    for (const std::string unit : {"aa", "  ", "\n\n", "7", "鯨"}) {
      const std::size_t count = kCount / unit.size();
      EXPECT_TRUE(tokenizer.encode(repeat(unit, count)) == Tokens(count, tokenizer.find(unit).value_or(-1)))
          << "a run of '" << unit << "'";
    }
  }
}

TEST(Tokenizer, SortsAMegabyteOfMarks) {
  constexpr std::size_t kCount = 1 << 18;
  EXPECT_TRUE(round_trip(TestTokenizer{.normalizer_json = kNfc}.load(), repeat("\u0301\u0323", kCount)) ==
              repeat("\u0323", kCount) + repeat("\u0301", kCount));
}

TEST(Tokenizer, ServesSeveralThreadsAtOnce) {
  const Tokenizer tokenizer =
      TestTokenizer{.merges = {{"a", "b"}, {" ", "ab"}}, .normalizer_json = kNfc}.load();
  const std::string text = repeat("ab abc e\u0301 12\n", 5000);
  std::vector<Tokens> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Tokens& result : results) threads.emplace_back([&] { result = tokenizer.encode(text); });
  }
  EXPECT_TRUE(results == std::vector(4, tokenizer.encode(text)));
}

}  // namespace
}  // namespace longreach::models
