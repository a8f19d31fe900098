// Shows the Python tests what the engine computes. It writes raw int32 or float32 values to standard output.
//
//   probe prompt MODEL DOCUMENT QUESTION [SYSTEM]   the prompt's tokens; an empty DOCUMENT is none
//   probe logits MODEL WEIGHTS ISA INGESTED [WINDOW BUDGET [PLACE...]]
//       the logits after each token on standard input, but for the first INGESTED of them; the ISA
//       "cuda" is the GPU, and "cuda*3" is three ranks. With places to focus on, selection is exact
//   probe odds BIAS PENALTY TEMPERATURE TOP_K TOP_P MIN_P
//       how often each token is picked first. Standard input has a count, so many logits, and a prompt, whose
//       first token gets the bias
//   probe pixels FILE...                            each image's width, height and bytes, as int32
//   probe tiles MODEL FILE                          the same for each of an image's tiles
//   probe buckets SIDE COUNT...                     the bucket of each patch, along axes of so many
//   probe shown MODEL QUESTION FILE...              the prompt's tokens, in which images' rows are negative
//   probe seen MODEL WEIGHTS ISA QUESTION FILE...
//       the logits after the last token of that prompt, and after each token on standard input
//   probe peaks MODEL RANKS FILE                    each emulated GPU's peak and plan in KiB, once it has
//   seen that
//
// With PROBE_STORE in the environment, weights of any size are kept in that folder.

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>

#include "engine/api/generate.h"
#include "engine/context.h"
#include "engine/executor/engine_impl.h"
#include "engine/scheduler/sampler.h"
#include "models/encoder/patches.h"
#include "tests/emulator/emulator.h"

namespace longreach {
namespace {

using Arguments = std::span<const std::string>;

template <class T>
void write(std::span<const T> values) {
  if (std::fwrite(values.data(), sizeof(T), values.size(), stdout) != values.size())
    throw std::runtime_error("cannot write");
}

void write_prompt(Arguments arguments) {
  const Model model(arguments[0]);
  std::vector<Document> documents;
  if (!arguments[1].empty()) documents.push_back({"document", arguments[1]});
  ReaderOptions options;
  if (arguments.size() > 3) options.system = arguments[3];
  const Corpus corpus(model, documents, options);
  write<Token>(corpus.impl().encoding.tokens);
  write<Token>(corpus.impl().encode_question(arguments[2]).tokens);
}

EngineOptions options_of(const std::string& weights, const std::string& device) {
  const std::size_t star = device.find('*');
  const std::string isa = device.substr(0, star);
  const char* const store = std::getenv("PROBE_STORE");
  return {.instruction_set = isa == "cuda" ? "auto" : isa,
          .weights = weights == "int8"   ? WeightFormat::kInt8
                     : weights == "f32"  ? WeightFormat::kF32
                     : weights == "auto" ? WeightFormat::kAuto
                                         : WeightFormat::kOriginal,
          .store = store != nullptr ? store : std::filesystem::temp_directory_path(),
          .device = isa == "cuda" ? DeviceKind::kCuda : DeviceKind::kCpu,
          .ranks = star == std::string::npos ? 1 : std::stoi(device.substr(star + 1)),
          .keep_weights_from = store != nullptr ? std::optional(0) : std::nullopt};
}

void write_logits(Arguments all) {
  const Model model(all[0]);
  const Arguments arguments = all.subspan(1);
  EngineOptions options = options_of(arguments[0], arguments[1]);
  if (arguments.size() > 3)
    options.attention = {
        .window = std::stoll(arguments[3]), .budget = std::stoll(arguments[4]), .dense_until = 0};
  std::vector<std::int64_t> places;
  for (std::size_t i = 5; i < arguments.size(); ++i) places.push_back(std::stoll(arguments[i]));
  if (!places.empty()) options.attention.selection = Selection::kExact;
  const std::vector<Token> tokens(std::istream_iterator<Token>(std::cin), {});
  const std::size_t ingested = std::stoul(arguments[2]);
  Engine engine(model, options, std::ssize(tokens));
  Context context(engine);
  context.ingest(std::span(tokens).first(ingested));
  context.focus(places);
  context.predict(std::span(tokens).subspan(ingested), write<float>);
}

void write_odds(Arguments arguments) {
  std::size_t count = 0;
  std::cin >> count;
  std::vector<float> logits(count);
  for (float& logit : logits) std::cin >> logit;
  const std::vector<Token> prompt(std::istream_iterator<Token>(std::cin), {});
  SamplingOptions options{.temperature = std::stof(arguments[2]),
                          .top_p = std::stof(arguments[4]),
                          .top_k = std::stoll(arguments[3]),
                          .bias = {{prompt.at(0), std::stof(arguments[0])}},
                          .repetition_penalty = std::stof(arguments[1]),
                          .min_p = std::stof(arguments[5])};
  constexpr int kDraws = 10000;
  std::vector<float> odds(count);
  for (; options.seed < kDraws; ++options.seed) {
    Sampler sampler(options);
    sampler.note_prompt(prompt);
    odds[sampler.pick(logits)] += 1.0F / kDraws;
  }
  write<float>(odds);
}

ImageFile read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return std::make_shared<std::string>(std::istreambuf_iterator<char>(file),
                                       std::istreambuf_iterator<char>());
}

void write_image(const Pixels& pixels) {
  write<Token>(std::vector{static_cast<Token>(pixels.size.width), static_cast<Token>(pixels.size.height)});
  write<Token>(std::vector<Token>(pixels.bytes.begin(), pixels.bytes.end()));
}

void write_pixels(Arguments files) {
  for (const std::string& file : files) write_image(decode_image(*read_file(file)));
}

void write_tiles(Arguments arguments) {
  const Model model(arguments[0]);
  const SharedPicture picture = model.impl().images.add(read_file(arguments[1]), {});
  std::ranges::for_each(
      cut_tiles(decode_image(*picture->file), picture->tiling, model.impl().config.vision->tiling.filter),
      write_image);
}

void write_buckets(Arguments arguments) {
  for (const std::string& text : arguments.subspan(1)) {
    std::vector<Token> buckets(std::stoul(text));
    for (Token i = 0; Token & bucket : buckets)
      bucket =
          static_cast<Token>(models::position_bucket(i++, std::ssize(buckets), std::stoll(arguments[0])));
    write<Token>(buckets);
  }
}

// A question on some images.
struct Showing {
  Showing(const std::string& name, Arguments question_and_files)
      : model(name),
        corpus(model, documents_of(question_and_files.subspan(1)), {}),
        tokens(corpus.impl().encoding.tokens) {
    std::ranges::copy(corpus.impl().encode_question(question_and_files[0]).tokens,
                      std::back_inserter(tokens));
  }

  static std::vector<Document> documents_of(Arguments files) {
    std::vector<Document> documents;
    for (const std::string& file : files) documents.push_back({.name = file, .image = read_file(file)});
    return documents;
  }

  Model model;
  Corpus corpus;
  std::vector<Token> tokens;
};

void write_shown(Arguments arguments) { write<Token>(Showing(arguments[0], arguments.subspan(1)).tokens); }

void write_seen(Arguments arguments) {
  Showing showing(arguments[0], arguments.subspan(3));
  const std::size_t ingested = showing.tokens.size() - 1;
  showing.tokens.insert(showing.tokens.end(), std::istream_iterator<Token>(std::cin), {});
  Engine engine(showing.model, options_of(arguments[1], arguments[2]), std::ssize(showing.tokens));
  Context context(engine);
  context.ingest(std::span(showing.tokens).first(ingested));
  context.predict(std::span(showing.tokens).subspan(ingested), write<float>);
}

void write_peaks(Arguments arguments) {
  const Showing showing(arguments[0], std::vector<std::string>{"What?", arguments[2]});
  EngineOptions options = options_of("auto", "cuda*" + arguments[1]);
  Engine engine(showing.model, options, std::ssize(showing.tokens));
  emulator::forget_peaks();  // Those of the kernels' check, which comes before any weights.
  Context context(engine);
  context.extend(showing.tokens);
  const std::array<Context, 2> others{context, context};  // A plan has room for three.
  for (std::size_t gpu = 0; const RankPlan& rank : engine.impl().plan.ranks) {
    for (const std::int64_t bytes :
         {emulator::counts().peak_bytes_of[gpu++], rank.gpu.total() - rank.gpu.overhead})
      write<Token>(std::vector{static_cast<Token>(bytes >> 10)});
  }
}

const std::map<std::string, void (*)(Arguments)> kCommands = {
    {"prompt", write_prompt}, {"logits", write_logits},   {"pixels", write_pixels},
    {"tiles", write_tiles},   {"buckets", write_buckets}, {"shown", write_shown},
    {"seen", write_seen},     {"peaks", write_peaks},     {"odds", write_odds}};

}  // namespace
}  // namespace longreach

int main(int argc, char** argv) try {
  const std::vector<std::string> all(argv, argv + argc);
  longreach::kCommands.at(all.at(1))(std::span(all).subspan(2));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
