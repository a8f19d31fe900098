#include "engine/scheduler/generation.h"
#include "tests/fuzz/fuzzing.h"
#include "tools/serve/api_error.h"
#include "tools/serve/request.h"
#include "tools/serve/splitter.h"

// The input is the body of a request, and what a model answers.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace longreach;
  using namespace tools;
  std::string_view answer = test::as_text(data, size);
  const std::string_view body = test::take_part(answer);
  for (const Endpoint endpoint : {Endpoint::kChat, Endpoint::kCompletions}) {
    try {
      const ApiRequest request = parse_request(endpoint, body, {});
      test::require(!request.requests.empty());
      const auto split = [&](std::size_t piece_bytes) {
        ReasoningParser parser(Reasoning::kPossible);
        Splitter splitter(request.reply.tools);
        MessageParts parts;
        for (std::size_t at = 0; at < answer.size(); at += piece_bytes) {
          const bool last = at + piece_bytes >= answer.size();
          Update update;
          parser.push(answer.substr(at, piece_bytes), last, update);
          parts.reasoning += update.reasoning;
          splitter.push(update.text, last, parts);
        }
        return parts;
      };
      test::require(split(answer.size()) == split(1));
    } catch (const ApiError& error) {
      test::require(error.status == 400 && std::string_view(error.what()).size() < 1024);
    }
  }
  return 0;
}
