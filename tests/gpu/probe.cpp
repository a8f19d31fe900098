// The parts of check.sh that need logits. Each prints its figures, and fails if they are wrong.
//
//   gpu_probe checkpoint FOLDER SHAPE   writes a synthetic checkpoint
//   gpu_probe compare FOLDER TOKENS     the GPU against the CPU
//   gpu_probe tiers FOLDER TOKENS       the same bits from the GPU alone, through all tiers, and reopened
//   gpu_probe ranks FOLDER TOKENS       all the GPUs together against one
//   gpu_probe oracles FOLDER            real weights against transformers; a vision tower and an embedder
//   gpu_probe own-kernels               kernels that share memory, without a call of cuBLAS
//   gpu_probe cublas                    one float16 product by cuBLAS
//   gpu_probe speed FOLDER DEPTHS WEIGHTS KV STORE   as speed.h says; STORE is "kept" or "unkept"

#include <fmt/core.h>

#include <cmath>
#include <cstdio>
#include <fstream>
#include <map>

#include "engine/api/generate.h"
#include "kernels/checks.h"
#include "kernels/devices.h"
#include "kernels/gpu_checks.h"
#include "models/families/text_model.h"
#include "tests/engine/conversation.h"
#include "tests/gpu/checkpoint.h"
#include "tests/gpu/speed.h"

namespace longreach::test {
namespace {

bool report(bool passed, const std::string& figures) {
  fmt::print("  {}: {}\n", figures, passed ? "ok" : "WRONG");
  return passed;
}

bool compare(const Model& model, EngineOptions options, std::int64_t tokens) {
  const auto logits_on = [&](DeviceKind kind) {
    options.device = kind;
    return converse(model, options, tokens).logits;
  };
  bool passed = true;
  options.attention.mode = AttentionMode::kDense;
  // With quantised weights, the CPU rounds activations to 8 bits.
  for (const auto& [weights, kv, limit, name] : {std::tuple{WeightFormat::kF16, KvFormat::kF16, 0.01, "f16"},
                                                 {WeightFormat::kF32, KvFormat::kF16, 0.01, "f32"},
                                                 {WeightFormat::kInt8, KvFormat::kInt8, 0.08, "int8"},
                                                 {WeightFormat::kInt4, KvFormat::kInt8, 0.08, "int4"}}) {
    options.weights = weights;
    options.kv = kv;
    const double error = distance(logits_on(DeviceKind::kCpu), logits_on(DeviceKind::kCuda));
    passed &= report(error < limit,
                     fmt::format("dense, {} weights: the logits differ by {:.3f}%", name, 100 * error));
  }

  // Rounding flips a choice between two blocks that score alike, so the yardstick is what selecting is worth.
  options.weights = WeightFormat::kF16;
  options.kv = KvFormat::kF16;
  options.attention = {.dense_until = 0};
  const Logits expected = logits_on(DeviceKind::kCpu);
  const double error = distance(expected, logits_on(DeviceKind::kCuda));
  options.attention.budget = 0;
  const double worth = distance(expected, logits_on(DeviceKind::kCpu));
  return report(error < worth / 2,
                fmt::format("sparse: they differ by {:.3f}%, and by {:.1f}% without far blocks", 100 * error,
                            100 * worth)) &&
         passed;
}

bool tiers(const Model& model, EngineOptions options, std::int64_t tokens) {
  options.device = DeviceKind::kCuda;
  options.attention = {.window = 256, .budget = 256};
  const Outcome resident = converse(model, options, tokens);
  bool passed = report(resident.tiers.uploaded_bytes == 0,
                       fmt::format("on the GPU alone: {} bytes", resident.tiers.device_bytes));

  options.gpu.cache_tokens = std::max<std::int64_t>(1024, tokens / 32);
  options.cache_bytes = resident.tiers.device_bytes / 16;
  for (const char* way : {"spilled", "kept", "reopened"}) {
    const Outcome tiered = converse(model, options, tokens);
    const memory::TierStats& stats = tiered.tiers;
    const bool same = tiered.logits == resident.logits;
    passed &= report(same && stats.uploaded_bytes > 0 && stats.disk_read_bytes > 0,
                     fmt::format("{}: {} bits, with {} bytes from the disk and {} from RAM", way,
                                 same ? "the same" : "other", stats.disk_read_bytes, stats.uploaded_bytes));
    options.kept_tokens = tokens;
  }
  return passed;
}

bool ranks(const Model& model, EngineOptions options, std::int64_t tokens) {
  options.device = DeviceKind::kCuda;
  options.attention.mode = AttentionMode::kDense;
  const Logits expected = converse(model, options, tokens).logits;
  options.ranks = kernels::count_gpus();
  const double error = distance(expected, converse(model, options, tokens).logits);
  return report(error < 0.01,
                fmt::format("on {} GPUs, the logits differ by {:.3f}%", *options.ranks, 100 * error));
}

std::string contents_of(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  return {std::istreambuf_iterator<char>(file), {}};
}

template <class T>
std::vector<T> values_in(const std::filesystem::path& path) {
  const std::string bytes = contents_of(path);
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), values.size() * sizeof(T));
  return values;
}

bool within(double limit, const Logits& expected, const Logits& actual, std::string_view what) {
  const double error = distance(expected, actual);
  return report(error < limit, fmt::format("{} by {:.3f}%", what, 100 * error));
}

// The last `count` tokens' logits: half of them in one chunk, and the others decoded.
Logits last_logits(const Model& model, const EngineOptions& options, std::span<const Token> tokens,
                   std::size_t count) {
  Engine engine(model, options, std::ssize(tokens));
  Context context(engine);
  context.ingest(tokens.first(tokens.size() - count));
  Logits all;
  const auto keep = [&](std::span<const float> logits) {
    std::ranges::copy(logits, std::back_inserter(all));
  };
  context.predict(tokens.last(count).first(count - count / 2), keep);
  for (const Token& token : tokens.last(count / 2)) keep(context.extend({&token, 1}));
  return all;
}

bool real_weights(const std::filesystem::path& folder) {
  const Model model(folder);
  const auto tokens = values_in<Token>(folder / "tokens.i32");
  const Logits expected = values_in<float>(folder / "logits.f32");
  const std::size_t count = expected.size() / model.impl().config.vocabulary;
  const bool emulated = std::getenv("LONGREACH_CUDA_MODULE") != nullptr;
  bool passed = true;
  for (const auto& [weights, limit, name] : {std::tuple{WeightFormat::kF16, 0.001, "f16"},
                                             {WeightFormat::kInt8, 0.02, "int8"},
                                             {WeightFormat::kInt4, 0.08, "int4"}}) {
    if (emulated && weights != WeightFormat::kF16) continue;  // Each takes the emulator several seconds.
    const EngineOptions options{.weights = weights, .store = folder / "store", .device = DeviceKind::kCuda};
    passed &= within(limit, expected, last_logits(model, options, tokens, count),
                     fmt::format("real {} weights: the logits differ from those of transformers", name));
  }
  return passed;
}

bool vision_tower(const std::filesystem::path& folder) {
  const Model model(folder);
  const auto image = std::make_shared<const std::string>(contents_of(folder / "picture.png"));
  const Corpus corpus(model, {Document{.name = "picture.png", .image = image}}, {});
  const auto logits_on = [&](DeviceKind kind) {
    const EngineOptions options{.weights = WeightFormat::kF16, .store = folder / "store", .device = kind};
    return last_logits(model, options, corpus.impl().encoding.tokens, 2);
  };
  return within(0.01, logits_on(DeviceKind::kCpu), logits_on(DeviceKind::kCuda),
                "after a picture, the logits differ from the CPU's");
}

std::unique_ptr<kernels::Device> first_gpu() {
  return kernels::open_gpu(0, [](std::string_view warning) { fmt::print("  {}\n", warning); });
}

bool embedder(const std::filesystem::path& folder) {
  const models::TextModel model(folder, {});
  std::string text;
  for (int i = 0; i < 300; ++i) text += {static_cast<char>('a' + i * i % 26), ' '};
  const std::vector<models::EncoderInput> inputs{model.passage(text), model.passage("c a t"),
                                                 model.passage("d o g s")};
  const auto vectors_on = [&](kernels::Device& device) {
    return model.load(device, kernels::DType::kF16)->encode(inputs);
  };
  return within(0.01, vectors_on(*kernels::open_cpu("auto", 2)), vectors_on(*first_gpu()),
                "an embedder's vectors differ from the CPU's");
}

bool multiplies(kernels::Device& gpu, std::int64_t rows) {
  constexpr std::int64_t kInputs = 1200;
  kernels::Workbench bench(gpu, 1);
  const kernels::Matrix out = bench.random(rows, 16);
  gpu.matmul(bench.upload(std::vector<float>(rows * kInputs, 2), kInputs),
             bench.pack(kernels::DType::kF16, std::vector<float>(16 * kInputs, 1), kInputs), out,
             kernels::Write::kOverwrite);
  return report(std::ranges::count(bench.download(out), 2 * kInputs) == rows * 16,
                fmt::format("a product of {} rows", rows));
}

bool own_kernels() {
  const std::unique_ptr<kernels::Device> gpu = first_gpu();
  bool passed = multiplies(*gpu, 1) && multiplies(*gpu, 8) && multiplies(*gpu, 40);
  passed &= report(
      check_error(*std::ranges::find(kernels::quick_checks(), "attend", &kernels::Check::kernel), *gpu) <= 1,
      "attention");
  return report(gpu->paged() == nullptr || decodes_as_listed(*gpu, kernels::DType::kInt8),
                "decoding by block tables") &&
         passed;
}

void speed(std::span<const std::string> arguments) {
  const std::map<std::string, WeightFormat> weights{
      {"f16", WeightFormat::kF16}, {"int8", WeightFormat::kInt8}, {"int4", WeightFormat::kInt4}};
  const std::map<std::string, KvFormat> kv{{"f16", KvFormat::kF16}, {"int8", KvFormat::kInt8}};
  EngineOptions options{.weights = weights.at(arguments[2]),
                        .store = std::filesystem::path(arguments[0]) / "store"};
  options.kv = kv.at(arguments[3]);
  print_speeds(Model(arguments[0]), options, arguments[1], arguments[4] == "kept");
}

}  // namespace
}  // namespace longreach::test

int main(int argc, char** argv) try {
  using namespace longreach;
  const std::vector<std::string> arguments(argv, argv + argc);
  if (arguments.at(1) == "own-kernels") return test::own_kernels() ? 0 : 1;
  if (arguments[1] == "cublas") return test::multiplies(*test::first_gpu(), 256) ? 0 : 1;
  const std::filesystem::path folder = arguments.at(2);
  if (arguments[1] == "oracles") {
    const std::array passed{test::real_weights(folder / "real"), test::vision_tower(folder / "vision"),
                            test::embedder(folder / "embedder")};
    return std::ranges::count(passed, false) == 0 ? 0 : 1;
  }
  if (arguments[1] == "speed" && argc == 7) {
    test::speed(std::span(arguments).subspan(2));
    return 0;
  }
  if (arguments[1] == "checkpoint") {
    test::write_checkpoint(arguments.at(3), folder);
    return 0;
  }
  const auto check = arguments[1] == "compare" ? test::compare
                     : arguments[1] == "ranks" ? test::ranks
                                               : test::tiers;
  return check(Model(folder), {.store = folder / "store"}, std::stoll(arguments.at(3))) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
