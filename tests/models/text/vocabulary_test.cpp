#include <gtest/gtest.h>
#include <sys/stat.h>

#include "models/error.h"
#include "models/text/text_stream.h"
#include "models/text/tokenizer.h"
#include "tests/models/text/test_tokenizer.h"

namespace longreach::models {
namespace {

using test::TempDir;
using test::TestTokenizer;

// The ids after the bytes are 256 " a", 257 "<s>" and 258 "<think>".
TestTokenizer small_file() {
  return {.merges = {{" ", "a"}}, .added = {{"<s>"}, {"<think>", R"("special": false)"}}};
}

std::string edited(std::string_view from, std::string_view to) {
  std::string json = small_file().json();
  return json.replace(json.find(from), from.size(), to);
}

// A refusal names the file and the cause on one line, and gives the remedy on a second.
testing::AssertionResult path_is_refused(const std::filesystem::path& path, std::string_view cause) {
  try {
    const Tokenizer tokenizer(path);
  } catch (const ModelError& error) {
    const std::string_view message = error.what();
    const std::size_t line_end = message.find('\n');
    return testing::AssertionResult(message.starts_with(path.string()) && message.find(cause) < line_end &&
                                    line_end < message.size() && line_end == message.rfind('\n'))
           << message;
  }
  return testing::AssertionFailure() << "it loaded";
}

testing::AssertionResult is_refused(std::string_view json, std::string_view cause) {
  return path_is_refused(TempDir().write("tokenizer.json", json), cause);
}

TEST(Vocabulary, LooksTokensUp) {
  Tokenizer loaded = small_file().load();
  const Tokenizer tokenizer = std::move(loaded);
  EXPECT_EQ(tokenizer.size(), 259);
  for (Token token = 0; token < tokenizer.size(); ++token) {
    EXPECT_EQ(tokenizer.find(tokenizer.bytes(token)), token);
    EXPECT_EQ(tokenizer.is_control(token), token == 257);
  }
  EXPECT_EQ(tokenizer.bytes(256), " a");
  EXPECT_EQ(tokenizer.find("<s"), std::nullopt);
  for (const Token beyond : {-1, 259}) {
    EXPECT_EQ(tokenizer.bytes(beyond), "");
    EXPECT_FALSE(tokenizer.is_control(beyond));
  }
}

TEST(TokenizerFile, MayStartWithAByteOrderMark) {
  EXPECT_EQ(Tokenizer(TempDir().write("tokenizer.json", "\xEF\xBB\xBF" + small_file().json())).size(), 259);
}

TEST(TokenizerFile, MayListAnAddedTokenInTheVocabularyAsPlainText) {
  std::string json = edited(R"("vocab": {)", R"("vocab": {"<｜s｜>": 257, )");
  json.replace(json.find("<s>"), 3, "<｜s｜>");
  const Tokenizer tokenizer(TempDir().write("tokenizer.json", json));
  EXPECT_EQ(tokenizer.find("<｜s｜>"), 257);
  EXPECT_TRUE(tokenizer.is_control(257));
}

TEST(TokenizerFile, RefusesWhatItDoesNotImplementByName) {
  const std::string_view bpe = R"("type": "BPE")";
  EXPECT_TRUE(is_refused(R"({"model": {"type": "Unigram", "vocab": [["a", -1.5]]}})", "Unigram"));
  EXPECT_TRUE(is_refused(edited("BPE", "WordPiece"), "WordPiece"));
  EXPECT_TRUE(is_refused(edited(bpe, R"("byte_fallback": true)"), "byte_fallback"));
  EXPECT_TRUE(is_refused(edited(bpe, R"("dropout": 0.1)"), "dropout"));
  EXPECT_TRUE(is_refused(edited(bpe, R"("end_of_word_suffix": "</w>")"), "end_of_word_suffix"));
  EXPECT_TRUE(is_refused(edited("null", R"({"type": "Lowercase"})"), "Lowercase"));
  EXPECT_TRUE(is_refused(edited("ByteLevel", "Metaspace"), "Metaspace"));
  EXPECT_TRUE(is_refused(edited("ByteLevel", "Digits"), "without the ByteLevel"));
  EXPECT_TRUE(is_refused(edited(R"(space": false)", R"(space": true)"), "add_prefix_space"));
  EXPECT_TRUE(is_refused(edited("special", "single_word"), "single_word"));
  EXPECT_TRUE(is_refused(TestTokenizer{.added = {{"|"}}}.json(), "control token for the byte 0x7c"));
  EXPECT_TRUE(is_refused(TestTokenizer{.missing_bytes = {4}, .model_json = R"("unk_token": "?")"}.json(),
                         "unk_token for the byte 0x04"));
}

TEST(TokenizerFile, RefusesASplitThatItWouldGetWrong) {
  const auto split = [](const std::string& pattern, const std::string& behavior = "Isolated") {
    return edited(R"("ByteLevel")",
                  R"("Sequence", "pretokenizers": [{"type": "Split", "pattern": {"Regex": ")" + pattern +
                      R"("}, "behavior": ")" + behavior + R"("}, {"type": "ByteLevel"}])");
  };
  EXPECT_TRUE(is_refused(split("a", "MergedWithNext"), "MergedWithNext"));
  EXPECT_TRUE(is_refused(split("(a"), "missing closing parenthesis"));
  for (const char* pattern : {"[a[b]]", "[a&&b]", "a{1,3}+", "a{,3}", "(?m:.)", R"(\\w)", R"(\\p{Han})"}) {
    EXPECT_TRUE(is_refused(split(pattern), "Oniguruma")) << pattern;
  }
}

TEST(TokenizerFile, RefusesADamagedFile) {
  const std::string json = small_file().json();
  for (std::size_t size = 0; size < json.size(); size += 97) {
    EXPECT_TRUE(is_refused(json.substr(0, size), "is damaged"));
  }
  // A disk may lose any stretch to zeros.
  for (std::size_t at = 0; at + 8 < json.size(); at += 41)
    EXPECT_TRUE(is_refused(std::string(json).replace(at, 8, 8, '\0'), "is damaged")) << at;
  EXPECT_TRUE(is_refused("<html>", "is not JSON"));
  EXPECT_TRUE(is_refused("{}", "'model' not found"));
  EXPECT_TRUE(is_refused("[]", "damaged"));
  EXPECT_TRUE(is_refused(std::string(100000, '['), "nested too deeply"));
  EXPECT_TRUE(is_refused(edited(": 97,", ": 98,"), "two tokens have the id 98"));
  EXPECT_TRUE(is_refused(edited(": 97,", ": -1,"), "has the id -1"));
  EXPECT_TRUE(is_refused(edited(": 97,", ": 4000000000,"), "has the id 4000000000"));
  EXPECT_TRUE(is_refused(edited(": 97,", ": null,"), "malformed"));
  EXPECT_TRUE(is_refused(edited(R"("vocab": {)", R"("vocab": {"a": 300, )"), "listed twice"));
  EXPECT_TRUE(is_refused(edited(R"("merges": [)", R"("merges": ["abc", )"), "malformed"));
  EXPECT_TRUE(is_refused(edited(R"("vocab": {)", "\"vocab\": {\"\xFF\": 300, "), "malformed"));
  EXPECT_TRUE(is_refused(edited(R"("merges": [)", R"("merges": [["a", 1], )"), "malformed"));
  EXPECT_TRUE(is_refused(edited(R"("merges": [)", R"("merges": null, "other": [)"), "malformed"));
  EXPECT_TRUE(is_refused(edited(R"("merges": [)", R"("merges": ["x y", )"), R"(needs "xy")"));
  EXPECT_TRUE(is_refused(edited(R"("id": 257)", R"("id": 5)"), "should have the id 257, not 5"));
  EXPECT_TRUE(is_refused(edited("<s>", ""), "is empty"));
}

TEST(TokenizerFile, RefusesWhatCannotBeRead) {
  const TempDir folder;
  EXPECT_TRUE(path_is_refused(folder.path() / "tokenizer.json", "No such file"));
  EXPECT_TRUE(path_is_refused(folder.path(), "Is a directory"));
  ASSERT_EQ(mkfifo((folder.path() / "pipe").c_str(), 0600), 0);
  EXPECT_THROW(Tokenizer{folder.path() / "pipe"}, ModelError);
}

TEST(TextStream, HoldsBackASplitCharacter) {
  const Tokenizer tokenizer = TestTokenizer{.merges = {{"a", "\xF0"}}}.load();
  TextStream stream(tokenizer);
  EXPECT_EQ(stream.push(256), "a");
  EXPECT_EQ(stream.push(0x9F), "");
  EXPECT_EQ(stream.push(0x90), "");
  EXPECT_EQ(stream.push(0x8B), "🐋");
  EXPECT_EQ(stream.finish(), "");
}

TEST(TextStream, ReplacesInvalidBytes) {
  const Tokenizer tokenizer = small_file().load();
  TextStream stream(tokenizer);
  EXPECT_EQ(stream.push(0xFF), "\uFFFD");
  EXPECT_EQ(stream.push(0xE2), "");
  EXPECT_EQ(stream.push(256), "\uFFFD a");
  EXPECT_EQ(stream.push(0xE2), "");
  EXPECT_EQ(stream.push(0x82), "");
  EXPECT_EQ(stream.finish(), "\uFFFD");
  EXPECT_EQ(stream.push('b'), "b");
}

TEST(TextStream, ShowsTagsButNotControlTokensOrPadding) {
  const Tokenizer tokenizer = small_file().load();
  TextStream stream(tokenizer);
  EXPECT_EQ(stream.push(257), "");
  EXPECT_EQ(stream.push(258), "<think>");
  EXPECT_EQ(stream.push(1000), "");
}

}  // namespace
}  // namespace longreach::models
