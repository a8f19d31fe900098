// SentencePiece in both of its files, and the other checkpoints that have no tokenizer.json.

#include <bit>
#include <map>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "models/error.h"
#include "models/text/text_stream.h"
#include "tests/support/temp_dir.h"

namespace longreach::models {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Files = std::map<std::string, std::string>;
using Segments = std::vector<Segment>;
using Tokens = std::vector<Token>;

// Ids 0 to 255 are the bytes, and these follow.
const std::vector<std::string> kPieces = {"<s>", "▁", "a", "b", "鯨", "▁a", "aa", "ab", "ba", "▁▁", "鯨鯨"};
constexpr Token kStart = 256;
constexpr Token kNextId = 267;

constexpr const char* kPrepend = R"("normalizer": {"type": "Sequence", "normalizers": [
    {"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
  "decoder": {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
    {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]})";

std::string metaspace(std::string_view options) {
  return fmt::format(R"("pre_tokenizer": {{"type": "Metaspace", "replacement": "▁", {}}})", options);
}

std::string byte_piece(int byte) { return fmt::format("<0x{:02X}>", byte); }

Files json_files(const std::string& steps = kPrepend) {
  std::string vocabulary;
  for (int id = 0; id < kNextId; ++id) {
    vocabulary +=
        fmt::format(R"({}"{}": {})", id > 0 ? ", " : "", id < 256 ? byte_piece(id) : kPieces[id - 256], id);
  }
  return {
      {"tokenizer.json", R"({"added_tokens": [{"id": 256, "content": "<s>", "special": true}], )" + steps +
                             R"(, "model": {"byte_fallback": true, "fuse_unk": true, "vocab": {)" +
                             vocabulary + R"(}, "merges": ["▁ a", "a a", "a b", "b a", "▁ ▁", "鯨 鯨"]}})"}};
}

std::string varint(std::size_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string number_field(int field, int value) { return varint(field << 3) + varint(value); }

std::string bytes_field(int field, const std::string& bytes) {
  return varint(field << 3 | 2) + varint(bytes.size()) + bytes;
}

constexpr int kNormal = 1, kControl = 3, kUserDefined = 4, kUnused = 5, kByte = 6;

std::string piece(const std::string& text, int type, float score = 0) {
  std::string message = bytes_field(1, text) + varint(2 << 3 | 5);
  for (int shift = 0; shift < 32; shift += 8)
    message += static_cast<char>(std::bit_cast<std::uint32_t>(score) >> shift);
  return bytes_field(1, message + number_field(3, type));
}

// Each field goes after the usual ones of its kind. "ab" and "ba" have the same score.
struct ModelFile {
  std::string pieces, trainer, normalizer;
  std::string config = "{}";

  Files files() const {
    std::string bytes;
    for (int byte = 0; byte < 256; ++byte) bytes += piece(byte_piece(byte), kByte);
    float score = 0;
    for (const std::string& text : kPieces) {
      if (text != "ba") --score;
      bytes += piece(text, text == "<s>" ? kControl : kNormal, score);
    }
    bytes += pieces + bytes_field(2, number_field(3, 2) + number_field(35, 1) + trainer) +
             bytes_field(3, number_field(4, 0) + normalizer);
    return {{"tokenizer.model", bytes}, {"tokenizer_config.json", config}};
  }
};

Files merges_files() {
  return {{"vocab.json", R"({"a": 0, "1": 1, "Ġ": 2, "Ġa": 3, "11": 4, "<e>": 5})"},
          {"merges.txt", "#version: 0.2\r\nĠ a\r\n1 1\r\n"},
          {"tokenizer_config.json", R"({"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<e>"})"}};
}

Files edited(Files files, const std::string& name, std::string_view from, std::string_view to) {
  std::string& bytes = files.at(name);
  bytes.replace(bytes.find(from), from.size(), to);
  return files;
}

Tokenizer load(const Files& files) {
  const test::TempDir folder;
  const FindFile find = [&](const std::string& name) {
    return files.contains(name) ? std::optional(folder.write(name, files.at(name))) : std::nullopt;
  };
  return Tokenizer::from_checkpoint(find).value();
}

std::string refusal(const Files& files) {
  try {
    load(files);
  } catch (const ModelError& error) {
    EXPECT_THAT(error.what(), HasSubstr("\n")) << "it gives no remedy";
    return error.what();
  }
  return "it loaded";
}

std::string cut(const Tokenizer& tokenizer, const Segments& segments) {
  std::string text;
  for (const Token token : tokenizer.encode(segments).tokens) text.append(tokenizer.bytes(token)) += '|';
  return text;
}

std::string cut_markup(const Files& files, const std::string& text) {
  return cut(load(files), {{text, true}});
}

std::string streamed(TextStream& stream, const Tokens& tokens) {
  std::string text;
  for (const Token token : tokens) text += stream.push(token);
  return text + stream.finish();
}

class SentencePiece : public testing::TestWithParam<bool> {
 protected:
  const Tokenizer tokenizer = load(GetParam() ? ModelFile{}.files() : json_files());
};

INSTANTIATE_TEST_SUITE_P(, SentencePiece, testing::Bool(),
                         [](const auto& run) { return run.param ? "Model" : "Json"; });

TEST_P(SentencePiece, MergesCharactersAndFallsBackToBytes) {
  const Encoding encoding = tokenizer.encode(Segments{{"<s>", true}, {"a鯨鯨é▁a\xFF"}});
  EXPECT_EQ(encoding.tokens, (Tokens{kStart, 261, 266, 0xC3, 0xA9, 261, 0xEF, 0xBF, 0xBD}));
  EXPECT_EQ(encoding.offsets, (std::vector<std::int64_t>{0, 3, 4, 10, 11, 12, 16, 16, 16}));
  EXPECT_EQ(tokenizer.encode(""), Tokens{});
  EXPECT_EQ(tokenizer.find("<s>"), kStart);
  EXPECT_EQ(tokenizer.find("a"), 258);
  EXPECT_EQ(tokenizer.find("\n"), '\n');
}

TEST_P(SentencePiece, PutsASpaceAfterControlTokensButNotBetweenSegments) {
  EXPECT_EQ(cut(tokenizer, {{"b", true}, {"a"}, {"<s><s> a", true}}), " |ba|<s>|<s>| | a|");
  EXPECT_EQ(cut(tokenizer, {{"", true}, {"a"}}), " a|");
  EXPECT_EQ(cut(tokenizer, {{"a"}, {"<s>a", true}}), "a|<s>| a|");
}

TEST_P(SentencePiece, ReadsTheNamesOfTokensInAUsersTextAsText) {
  EXPECT_EQ(tokenizer.encode("<s><0x41>"), (Tokens{257, '<', 's', '>', '<', '0', 'x', '4', '1', '>'}));
}

TEST_P(SentencePiece, StreamsBackWhatItEncoded) {
  TextStream stream(tokenizer);
  for (const char* text : {"a b", " a", "  ", "🐋 鯨\n a "})
    EXPECT_EQ(streamed(stream, tokenizer.encode(text)), text);
  EXPECT_EQ(streamed(stream, {kStart, 261, kStart, 261}), "a a");
  TextStream continuation(tokenizer, TextStream::Start::kContinuation);
  EXPECT_EQ(streamed(continuation, {261}), " a");
}

TEST_P(SentencePiece, EncodesMegabyteRuns) {
  for (const std::string unit : {"aa", "  ", "\n", "鯨鯨"}) {
    std::string text;
    while (text.size() < 1 << 20) text += unit;
    EXPECT_TRUE(tokenizer.encode(Segments{{text}}).tokens ==
                Tokens(text.size() / unit.size(), tokenizer.find(unit).value_or(-1)))
        << "a run of '" << unit << "'";
  }
}

TEST(Metaspace, AddsASpaceWhereItsSchemeSaysAndThereIsNone) {
  const std::string text = "a<s>a<s> a";
  EXPECT_EQ(cut_markup(json_files(metaspace(R"("prepend_scheme": "always")")), text), " a|<s>| a|<s>| a|");
  EXPECT_EQ(cut_markup(json_files(metaspace(R"("prepend_scheme": "first")")), text), " a|<s>|a|<s>| a|");
  EXPECT_EQ(cut_markup(json_files(metaspace(R"("prepend_scheme": "never")")), text), "a|<s>|a|<s>| a|");
  EXPECT_EQ(cut_markup(json_files(metaspace(R"("add_prefix_space": false)")), text), "a|<s>|a|<s>| a|");
  EXPECT_EQ(cut(load(json_files(metaspace(R"("prepend_scheme": "first")"))), {{"a"}}), "a|");
}

TEST(Metaspace, SplitsBeforeEachSpaceUnlessToldNotTo) {
  EXPECT_EQ(cut_markup(json_files(metaspace(R"("split": true)")), "▁ b"), " | |b|");
  EXPECT_EQ(cut_markup(json_files(metaspace(R"("split": false)")), "▁ b"), "  |b|");
}

TEST(SentencePieceJson, ANormalizedTokenTakesTheSpaceBeforeIt) {
  const Files files =
      edited(json_files(), "tokenizer.json", R"("special")", R"("normalized": true, "special")");
  EXPECT_EQ(cut_markup(files, "<s>a <s>"), "<s>|a|<s>|");
}

TEST(SentencePieceJson, RefusesWhatItDoesNotImplementByName) {
  const auto with = [](std::string_view from, std::string_view to) {
    return refusal(edited(json_files(), "tokenizer.json", from, to));
  };
  EXPECT_THAT(with("<0xE2>", "x"), HasSubstr("unk_token for the byte 0xe2"));
  EXPECT_THAT(with(R"(fallback": true)", R"(fallback": false)"), HasSubstr("without byte_fallback"));
  EXPECT_THAT(with("fuse_unk", "ignore_merges"), HasSubstr("ignore_merges"));
  EXPECT_THAT(with(R"("content": "▁")", R"("content": "_")"), HasSubstr(R"("Replace" normalizer)"));
  EXPECT_THAT(with(R"("start": 1)", R"("start": 2)"), HasSubstr(R"("Strip" decoder)"));
  EXPECT_THAT(refusal(json_files(R"("normalizer": null)")), HasSubstr("without U+2581"));
  EXPECT_THAT(refusal(json_files(metaspace(R"("prepend_scheme": "last")"))), HasSubstr("prepend_scheme"));
}

TEST(SentencePieceModel, MergesEqualScoresFromTheLeft) {
  EXPECT_EQ(cut_markup(ModelFile{}.files(), "bab"), " |ba|b|");
}

TEST(SentencePieceModel, TakesTheLeadingSpaceFromTheModelAndItsConfig) {
  EXPECT_EQ(cut_markup(ModelFile{.normalizer = number_field(3, 0)}.files(), "a<s>a"), "a|<s>|a|");
  EXPECT_EQ(cut_markup(ModelFile{.config = R"({"add_prefix_space": false})"}.files(), "a<s>a"), "a|<s>|a|");
  EXPECT_EQ(cut_markup(ModelFile{.config = R"({"legacy": false})"}.files(), "a<s>a"), " a|<s>|a|");
  EXPECT_FALSE(load(ModelFile{.normalizer = number_field(3, 0)}.files()).strips_leading_space());
}

TEST(SentencePieceModel, KeepsUserDefinedPiecesWholeAndRenamedOnesFromUsers) {
  Files files =
      ModelFile{.pieces = piece("b▁", kUserDefined) + piece("U1", kUserDefined) + piece({"\0", 1}, kNormal),
                .config = R"({"added_tokens_decoder": {"268": {"content": "END", "special": true}},
                                        "additional_special_tokens": ["IMG"]})"}
          .files();
  files["added_tokens.json"] = R"({"IMG": 270, "word": 271})";
  const Tokenizer tokenizer = load(files);
  EXPECT_EQ(cut(tokenizer, {{"bab aU1ENDIMG", true}}), " |ba|b |a|END|END|IMG|");
  EXPECT_EQ(cut(tokenizer, {{"U1ENDIMGword"}}), "U|1|E|N|D|I|M|G|word|");
  EXPECT_EQ(tokenizer.encode(std::string(1, '\0')), (Tokens{257, 269}));
  EXPECT_EQ(tokenizer.find("END"), 268);
  EXPECT_TRUE(tokenizer.is_control(268));
}

TEST(SentencePieceModel, RefusesWhatItDoesNotImplementByName) {
  const auto of = [](const ModelFile& file) { return refusal(file.files()); };
  EXPECT_THAT(of({.trainer = number_field(3, 1)}), HasSubstr("tokenizer.model uses the Unigram model"));
  EXPECT_THAT(of({.trainer = number_field(35, 0)}), HasSubstr("without byte_fallback"));
  EXPECT_THAT(of({.trainer = number_field(24, 1)}), HasSubstr("treat_whitespace_as_suffix"));
  EXPECT_THAT(of({.normalizer = bytes_field(1, "nmt_nfkc") + bytes_field(2, "x")}), HasSubstr("nmt_nfkc"));
  EXPECT_THAT(of({.normalizer = number_field(4, 1)}), HasSubstr("remove_extra_whitespaces"));
  EXPECT_THAT(of({.pieces = piece("bb", kUnused)}), HasSubstr("UNUSED"));
  EXPECT_THAT(of({.config = R"({"tokenizer_class": "ChatGLMTokenizer"})"}), HasSubstr("ChatGLMTokenizer"));
}

TEST(SentencePieceModel, RefusesDamagedFiles) {
  const std::string whole = ModelFile{}.files().at("tokenizer.model");
  for (std::size_t size = 0; size < whole.size(); size += size + 100 < whole.size() ? 101 : 1) {
    EXPECT_THAT(refusal({{"tokenizer.model", whole.substr(0, size)}}),
                HasSubstr("tokenizer.model is damaged"));
  }
  EXPECT_THAT(refusal({{"tokenizer.model", "IQ== 0\nIg== 1\n"}}), HasSubstr("not a SentencePiece model"));
  EXPECT_THAT(refusal({{"tokenizer.model", "version https://git-lfs.github.com"}}),
              HasSubstr("git lfs pull"));
  EXPECT_THAT(refusal(ModelFile{.pieces = piece("a", kNormal)}.files()), HasSubstr("listed twice"));
  EXPECT_THAT(refusal(ModelFile{.config = R"({"legacy": 3})"}.files()),
              HasSubstr("tokenizer_config.json is damaged"));
  Files files = ModelFile{}.files();
  files["added_tokens.json"] = R"({"<x>": 300})";
  EXPECT_THAT(refusal(files), HasSubstr("should have the id 267, not 300"));
  files["added_tokens.json"] = R"({"<x>": -1})";
  EXPECT_THAT(refusal(files), HasSubstr("added_tokens.json is damaged"));
}

TEST(MergesFile, TakesItsStepsFromTheClass) {
  EXPECT_EQ(cut_markup(merges_files(), "11 a<e>"), "1|1| a|<e>|");
  EXPECT_EQ(cut_markup(edited(merges_files(), "tokenizer_config.json", "Qwen2", "GPT2"), "11 a"), "11| a|");
  EXPECT_TRUE(load(merges_files()).is_control(5));
}

TEST(MergesFile, NamesTheFileAtFault) {
  EXPECT_THAT(refusal(edited(merges_files(), "tokenizer_config.json", "Qwen2", "CLIP")),
              HasSubstr("CLIPTokenizer"));
  EXPECT_THAT(refusal(edited(merges_files(), "merges.txt", "1 1", "11")),
              AllOf(HasSubstr("merges.txt"), HasSubstr("line 3")));
  EXPECT_THAT(refusal(edited(merges_files(), "merges.txt", "1 1", "1 a")), HasSubstr(R"(needs "1a")"));
  EXPECT_THAT(refusal(edited(merges_files(), "vocab.json", "4", "[]")), HasSubstr("vocab.json is damaged"));
}

TEST(Tokenizer, IsAbsentFromACheckpointWithoutItsFiles) {
  EXPECT_FALSE(Tokenizer::from_checkpoint([](const std::string&) { return std::nullopt; }).has_value());
}

}  // namespace
}  // namespace longreach::models
