#include "models/text/gguf_splits.h"

#include <algorithm>
#include <string>

#include "models/text/tokenizer_errors.h"

namespace longreach::models {
namespace {

constexpr std::string_view kContraction = "'(?:[dDmMsStT]|[lL][lL]|[rRvV][eE])";
constexpr std::string_view kBeforeWord = R"([^\r\n\p{L}\p{N}]?)";
constexpr std::string_view kWhiteSpace = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kOneDigit = R"(\p{N})";
constexpr std::string_view kThreeDigits = R"(\p{N}{1,3})";

// tiktoken's cl100k_base, and its variants.
SplitRule cl100k_words(std::string_view letters, std::string_view digits) {
  return {fmt::format(R"({0}|{1}[{2}]+|{3}| ?[^\s{2}\p{{N}}]+[\r\n]*|{4})", kContraction, kBeforeWord,
                      letters, digits, kWhiteSpace)};
}

// tiktoken's o200k_base, and its variants, which also cut before a capital. As in llama.cpp, only ASCII
// letters have a case: any other letter or mark counts as both.
SplitRule o200k_words(std::string_view ending, std::string_view digits) {
  constexpr std::string_view kUpper = R"([^\p{C}\p{N}\p{P}\p{S}\p{Z}a-z])";
  constexpr std::string_view kLower = R"([^\p{C}\p{N}\p{P}\p{S}\p{Z}A-Z])";
  return {fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{5})", kBeforeWord,
                      kUpper, kLower, ending, digits, kWhiteSpace)};
}

}  // namespace

GgufSplits gguf_splits(std::string_view name) {
  const auto is = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find(names, name) != names.end();
  };
  const SplitRule gpt2{std::string(kGpt2Words)};
  if (is({"default"})) return {{{R"([\p{P}$+<=>^~|]+)"}, gpt2, {R"(\p{N}+)"}, {"[0-9]{3}"}}};
  if (is({"gpt-2", "phi-2", "mpt", "olmo", "exaone4", "granite-docling"})) return {{gpt2}};
  if (is({"smollm", "refact", "starcoder", "command-r", "exaone"})) return {{{std::string(kOneDigit)}, gpt2}};
  if (is({"qwen2", "deepseek-r1-qwen", "stablelm2"})) return {{cl100k_words(R"(\p{L})", kOneDigit)}};
  if (is({"qwen35"})) return {{cl100k_words(R"(\p{L}\p{M})", kOneDigit)}};
  if (is({"dbrx", "smaug-bpe"})) return {{cl100k_words(R"(\p{L})", kThreeDigits)}};
  if (is({"llama-bpe", "llama3", "llama-v3", "falcon3"}))
    return {.rules = {cl100k_words(R"(\p{L})", kThreeDigits)}, .whole_words = true, .adds_start_token = true};
  if (is({"gpt-4o", "llama4"})) return {{o200k_words(fmt::format("(?:{})?", kContraction), kThreeDigits)}};
  if (is({"tekken", "pixtral"}))
    return {.rules = {o200k_words("", kOneDigit)}, .whole_words = true, .adds_start_token = true};
  throw tokenizer_errors::unsupported("the pre-tokenizer " + tokenizer_errors::excerpt(name));
}

}  // namespace longreach::models
