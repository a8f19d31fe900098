// Shows the Python tests what a checkpoint's tokenizer does, whatever its model.
//
//   tokenizer_probe FOLDER|FILE.gguf
//
// Each line of input is JSON: a user's text, or a list of messages for the chat template. Each line of output
// holds its tokens, their offsets, and the text that they stream as. Of a GGUF file, null asks for the start
// and the stop tokens.

#include <iostream>

#include <nlohmann/json.hpp>

#include "models/text/chat_template.h"
#include "models/text/gguf_vocabulary.h"
#include "models/text/text_stream.h"

namespace longreach::models {
namespace {

using nlohmann::json;

std::vector<Segment> segments_of(const json& request, const ChatTemplate& chat) {
  if (request.is_string()) return {{"", true}, {request.get<std::string>()}};
  std::vector<Message> messages;
  for (const json& message : request) messages.push_back({message.at("role"), message.at("content")});
  return chat.render(messages, true);
}

json encode(const json& request, const Tokenizer& tokenizer, const ChatTemplate& chat) {
  const Encoding encoding = tokenizer.encode(segments_of(request, chat));
  TextStream stream(tokenizer);
  std::string text;
  for (const Token token : encoding.tokens) text += stream.push(token);
  text += stream.finish();
  return {{"ids", encoding.tokens}, {"offsets", encoding.offsets}, {"text", text}};
}

void serve_gguf(const std::filesystem::path& file) {
  const GgufVocabulary vocabulary = read_gguf_vocabulary(GgufFile(file));
  const ChatTemplate chat({}, {.source = vocabulary.chat_template, .tokens = vocabulary.named_tokens});
  const json special{{"start", vocabulary.tokenizer.opening().value_or("")},
                     {"stop", vocabulary.stop_tokens}};
  for (std::string line; std::getline(std::cin, line);)
    std::cout << (line == "null" ? special : encode(json::parse(line), vocabulary.tokenizer, chat)) << '\n';
}

void serve(const std::filesystem::path& folder) {
  if (!is_directory(folder)) return serve_gguf(folder);
  const FindFile find = [&](const std::string& name) {
    return std::filesystem::exists(folder / name) ? std::optional(folder / name) : std::nullopt;
  };
  const Tokenizer tokenizer = Tokenizer::from_checkpoint(find).value();
  const ChatTemplate chat({find("tokenizer_config.json")});
  for (std::string line; std::getline(std::cin, line);)
    std::cout << encode(json::parse(line), tokenizer, chat) << '\n';
}

}  // namespace
}  // namespace longreach::models

int main(int argc, char** argv) try {
  longreach::models::serve(std::vector<std::string>(argv, argv + argc).at(1));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
