// The parts of check.sh that need logits. Each prints its figures, and fails if they are wrong.
//
//   gpu_probe checkpoint FOLDER SHAPE   writes a synthetic checkpoint
//   gpu_probe compare FOLDER TOKENS     the GPU against the CPU
//   gpu_probe tiers FOLDER TOKENS       the same bits from the GPU alone, through all tiers, and reopened
//   gpu_probe ranks FOLDER TOKENS       all the GPUs together against one

#include <fmt/core.h>

#include <cmath>
#include <cstdio>

#include "kernels/gpus.h"
#include "tests/engine/conversation.h"
#include "tests/gpu/checkpoint.h"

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

}  // namespace
}  // namespace longreach::test

int main(int argc, char** argv) try {
  using namespace longreach;
  const std::vector<std::string> arguments(argv, argv + argc);
  const std::filesystem::path folder = arguments.at(2);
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
