#include <algorithm>
#include <nlohmann/json.hpp>

#include "models/error.h"
#include "models/text/gguf_vocabulary.h"
#include "models/text/text_stream.h"
#include "tests/fuzz/fuzzing.h"

// The input is a text and a GGUF file.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace longreach;
  std::string_view rest = test::as_text(data, size);
  const std::string text(test::take_part(rest));
  models::ModelFiles files(test::scratch_folder().write("model.gguf", rest));
  try {
    const models::GgufFile file = models::open_gguf_parts(files, {}).front();
    test::require(!file.metadata().dump().empty());  // It throws on invalid UTF-8.
    for (const models::GgufTensor& tensor : file.tensors())
      test::require(tensor.offset > 0 && tensor.bytes >= 0 &&
                    tensor.offset + tensor.bytes <= std::ssize(rest));

    const models::GgufVocabulary vocabulary = models::read_gguf_vocabulary(file);
    const models::Tokenizer& tokenizer = vocabulary.tokenizer;
    for (const models::Token token : vocabulary.stop_tokens)
      test::require(token >= 0 && token < tokenizer.size());
    const auto [tokens, offsets] = tokenizer.encode(std::vector<models::Segment>{{text, true}, {text}});
    test::require(tokens.size() == offsets.size() && std::ranges::is_sorted(offsets));
    models::TextStream stream(tokenizer);
    for (const models::Token token : tokenizer.encode(text)) {
      test::require(token >= 0 && token < tokenizer.size() && !tokenizer.is_control(token));
      stream.push(token);
    }
  } catch (const models::ModelError&) {
    return 0;
  }
  return 0;
}
