// Runs an embedder or a reranker on the zero-terminated texts of standard input.
//
//   encode_probe MODEL MODE [DEVICE [WEIGHTS [THREADS]]]
//
//   MODE     query, passage    float32: a unit vector for each text
//            pair              float32: a logit for each two texts
//            tokens            int32: for each text as a passage, the count of its ids, and then those
//            pair-tokens       the same for each two texts
//            identity          the model's, as text
//   DEVICE   cpu (the default), an instruction set, or cuda
//   WEIGHTS  fastest (the default), f32, f16 or int8
//   THREADS  2 by default
//
// The last line of standard error gives the times and the peak of RAM, as JSON.

#include <fmt/core.h>

#include <chrono>
#include <fstream>
#include <iostream>
#include <map>
#include <stdexcept>
#include <utility>

#include "kernels/devices.h"
#include "kernels/gpus.h"
#include "models/families/text_model.h"

namespace {

using namespace longreach;
using kernels::DType;

class Stopwatch {
 public:
  // The seconds since the last call.
  double lap() {
    const Clock::time_point before = std::exchange(last_, Clock::now());
    return std::chrono::duration<double>(last_ - before).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point last_ = Clock::now();
};

template <class T>
void write(const std::vector<T>& values) {
  std::cout.write(reinterpret_cast<const char*>(values.data()),
                  std::ssize(values) * std::streamsize{sizeof(T)});
}

std::vector<models::EncoderInput> tokenize(const models::TextModel& model, const std::string& mode,
                                           const std::vector<std::string>& texts) {
  std::vector<models::EncoderInput> inputs;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (mode == "pair" || mode == "pair-tokens") {
      inputs.push_back(model.pair(texts[i], texts.at(i + 1)));
      ++i;
    } else if (mode == "query") {
      inputs.push_back(model.query(texts[i]));
    } else if (mode == "passage" || mode == "tokens") {
      inputs.push_back(model.passage(texts[i]));
    } else {
      throw std::invalid_argument("no such mode: " + mode);
    }
  }
  return inputs;
}

std::unique_ptr<kernels::Device> open_device(const std::string& name, int threads) {
  if (name == "cuda") return kernels::open_gpu(0, [](std::string_view) {});
  return kernels::open_cpu(name == "cpu" ? "auto" : name, threads);
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 2)
    throw std::invalid_argument("usage: encode_probe MODEL MODE [DEVICE [WEIGHTS [THREADS]]]");
  const auto argument = [&](std::size_t i, const char* usual) {
    return i < arguments.size() ? arguments[i] : usual;
  };
  const std::string& mode = arguments[1];
  const std::map<std::string, std::optional<DType>> types{
      {"fastest", std::nullopt}, {"f32", DType::kF32}, {"f16", DType::kF16}, {"int8", DType::kInt8}};
  std::vector<std::string> texts;
  for (std::string text; std::getline(std::cin, text, '\0');) texts.push_back(text);

  Stopwatch watch;
  const models::TextModel model(arguments[0], {});
  const double opening = watch.lap();
  if (mode == "identity") return fmt::print("{}\n", model.identity());
  const std::vector<models::EncoderInput> inputs = tokenize(model, mode, texts);
  const double tokenizing = watch.lap();
  if (mode.ends_with("tokens")) {
    for (const models::EncoderInput& input : inputs) {
      write(std::vector{static_cast<models::Token>(input.tokens.size())});
      write(input.tokens);
    }
    return;
  }
  const auto device = open_device(argument(2, "cpu"), std::stoi(argument(4, "2")));
  const auto encoder = model.load(*device, types.at(argument(3, "fastest")));
  const double loading = watch.lap();
  const std::vector<float> results = encoder->encode(inputs);
  const double encoding = watch.lap();
  write(results);

  std::size_t tokens = 0;
  for (const models::EncoderInput& input : inputs) tokens += input.tokens.size();
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  std::int64_t peak_kib = 0;
  status >> peak_kib;
  fmt::print(
      stderr,
      R"({{"open": {:.3f}, "load": {:.3f}, "tokenize": {:.3f}, "encode": {:.3f}, "tokens": {}, "peak_mib": {}}})"
      "\n",
      opening, loading, tokenizing, encoding, tokens, peak_kib >> 10);
}

}  // namespace

int main(int count, char** arguments) {
  try {
    std::ios::sync_with_stdio(false);
    run({arguments + 1, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
