// Shows the Python tests what the engine computes. It writes raw int32 or float32 values to standard output.
//
//   probe prompt MODEL DOCUMENT QUESTION [SYSTEM]   the prompt's tokens; an empty DOCUMENT is none
//   probe logits MODEL WEIGHTS ISA INGESTED [WINDOW BUDGET [PLACE...]]
//       the logits after each token on standard input, but for the first INGESTED of them; the ISA
//       "cuda" is the GPU. With places to focus on, selection is exact

#include <cstdio>
#include <iostream>
#include <iterator>

#include "engine/context.h"
#include "engine/corpus_parts.h"

namespace longreach {
namespace {

using Arguments = std::vector<std::string>;

template <class T>
void write(std::span<const T> values) {
  if (std::fwrite(values.data(), sizeof(T), values.size(), stdout) != values.size())
    throw std::runtime_error("cannot write");
}

void write_prompt(const Model& model, const Arguments& arguments) {
  std::vector<Document> documents;
  if (!arguments.at(0).empty()) documents.push_back({"document", arguments[0]});
  ReaderOptions options;
  if (arguments.size() > 2) options.system = arguments[2];
  const Corpus corpus(model, documents, options);
  write<Token>(corpus.parts().encoding.tokens);
  write<Token>(corpus.parts().encode_question(arguments.at(1)).tokens);
}

void write_logits(const Model& model, const Arguments& arguments) {
  EngineOptions options{.instruction_set = arguments.at(1),
                        .weights = arguments[0] == "int8"   ? WeightFormat::kInt8
                                   : arguments[0] == "auto" ? WeightFormat::kAuto
                                                            : WeightFormat::kOriginal,
                        .store = std::filesystem::temp_directory_path()};
  options.device = DeviceKind::kCpu;
  if (options.instruction_set == "cuda") {
    options.instruction_set = "auto";
    options.device = DeviceKind::kCuda;
  }
  if (arguments.size() > 3)
    options.attention = {.window = std::stoll(arguments[3]), .budget = std::stoll(arguments.at(4))};
  std::vector<std::int64_t> places;
  for (std::size_t i = 5; i < arguments.size(); ++i) places.push_back(std::stoll(arguments[i]));
  if (!places.empty()) options.attention.selection = Selection::kExact;
  const std::vector<Token> tokens(std::istream_iterator<Token>(std::cin), {});
  const std::size_t ingested = std::stoul(arguments.at(2));
  Engine engine(model, options, std::ssize(tokens));
  Context context(engine);
  context.ingest(std::span(tokens).first(ingested));
  context.focus(places);
  context.predict(std::span(tokens).subspan(ingested), write<float>);
}

}  // namespace
}  // namespace longreach

int main(int argc, char** argv) try {
  const longreach::Arguments all(argv, argv + argc);
  const longreach::Model model(all.at(2));
  (all[1] == "prompt" ? longreach::write_prompt : longreach::write_logits)(model,
                                                                           {all.begin() + 3, all.end()});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
