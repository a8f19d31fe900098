#include "engine/grammar/turn.h"
#include "engine/scheduler/generation.h"
#include "tests/fuzz/fuzzing.h"
#include "tools/serve/api_error.h"
#include "tools/serve/request.h"
#include "tools/serve/splitter.h"

// The input is the body of a request, and what a model answers. That is also taken for a schema and a
// pattern.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace longreach;
  using namespace tools;
  std::string_view answer = test::as_text(data, size);
  const std::string_view body = test::take_part(answer);
  const JsonSchema schema{std::string(answer), false};
  for (const OutputFormat& format :
       {OutputFormat{schema, {{"f", "", schema}}}, OutputFormat{Regex{schema.text}}}) {
    try {
      test::require(
          !grammar::write_turn({.calls = size % 2 == 0 ? CallSyntax::kXml : CallSyntax::kGemma}, format)
               .ebnf.empty());
    } catch (const std::invalid_argument& error) {
      test::require(std::string_view(error.what()).size() < 2048);
    }
  }
  for (const Endpoint endpoint : {Endpoint::kChat, Endpoint::kCompletions}) {
    try {
      const ApiRequest request = parse_request(endpoint, body, {});
      test::require(!request.requests.empty());
      const auto split = [&](ReasoningSyntax syntax, std::size_t piece_bytes) {
        ReasoningParser parser(Reasoning::kPossible);
        ChannelParser channels(syntax, Reasoning::kPossible, true);
        Splitter splitter(request.reply.tools, true);
        MessageParts parts;
        std::string marked_reasoning;
        for (std::size_t at = 0; at < answer.size(); at += piece_bytes) {
          const bool last = at + piece_bytes >= answer.size();
          Update update;
          channels.push(answer.substr(at, piece_bytes), last, update);
          marked_reasoning += std::exchange(update.reasoning, {});
          parser.push(std::exchange(update.text, {}), last, update);
          parts.reasoning += update.reasoning;
          splitter.push(update.text, last, parts);
        }
        return std::pair(parts, marked_reasoning);
      };
      for (const ReasoningSyntax syntax : {ReasoningSyntax::kThoughtChannel, ReasoningSyntax::kHarmony})
        test::require(split(syntax, answer.size()) == split(syntax, 1));
    } catch (const ApiError& error) {
      test::require(error.status == 400 && std::string_view(error.what()).size() < 1024);
    }
  }
  return 0;
}
