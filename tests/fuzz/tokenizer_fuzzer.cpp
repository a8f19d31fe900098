#include <algorithm>

#include "models/error.h"
#include "models/text/encoder_tokenizer.h"
#include "models/text/text_stream.h"
#include "tests/fuzz/fuzzing.h"

namespace {

void encode_for_encoder(const std::filesystem::path& file, const std::string& text) {
  using namespace longreach;
  try {
    const models::EncoderTokenizer tokenizer(file);
    const std::int64_t length = tokenizer.special_tokens() + 20;
    for (const auto& input : {tokenizer.encode(text, length), tokenizer.encode(text, text, length)}) {
      test::require(!input.tokens.empty() && std::ssize(input.tokens) <= length);
      for (const models::Token token : input.tokens) test::require(token >= 0 && token < tokenizer.size());
    }
  } catch (const models::ModelError&) {
    return;
  }
}

}  // namespace

// The input is a text, and a tokenizer.json or a tokenizer.model.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace longreach;
  std::string_view rest = test::as_text(data, size);
  const std::string text(test::take_part(rest));
  const std::string name = rest.starts_with('{') ? "tokenizer.json" : "tokenizer.model";
  const auto file = test::scratch_folder().write(name, std::string(rest));
  encode_for_encoder(file, text);
  try {
    const auto tokenizer = models::Tokenizer::from_checkpoint(
        [&](const std::string& wanted) { return wanted == name ? std::optional(file) : std::nullopt; });
    const auto [tokens, offsets] = tokenizer->encode(std::vector<models::Segment>{{text, true}, {text}});
    test::require(tokens.size() == offsets.size() && std::ranges::is_sorted(offsets));
    models::TextStream stream(*tokenizer);
    for (const models::Token token : tokenizer->encode(text)) {
      test::require(token >= 0 && token < tokenizer->size() && !tokenizer->is_control(token));
      stream.push(token);
    }
  } catch (const models::ModelError&) {
    return 0;
  }
  return 0;
}
