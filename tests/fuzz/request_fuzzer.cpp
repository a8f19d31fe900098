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
      MessageParts whole;
      MessageParts bytewise;
      Splitter(Splitter::Reasoning::kPossible, request.reply.tools).push(answer, true, whole);
      Splitter splitter(Splitter::Reasoning::kPossible, request.reply.tools);
      for (const char& byte : answer) splitter.push({&byte, 1}, false, bytewise);
      splitter.push("", true, bytewise);
      test::require(whole == bytewise);
    } catch (const ApiError& error) {
      test::require(error.status == 400 && std::string_view(error.what()).size() < 1024);
    }
  }
  return 0;
}
