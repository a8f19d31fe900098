// gpu_counts FOLDER SHAPE [int4]: what a decoded token costs the host, on an emulated card that computes
// nothing. The checkpoint is a sparse file of zeros, so it takes no disk.

#include <fmt/core.h>

#include <chrono>
#include <cstdio>

#include "kernels/gpu_checks.h"
#include "tests/engine/conversation.h"
#include "tests/gpu/checkpoint.h"
#include "tests/kernels/emulated_gpu.h"

namespace longreach::test {
namespace {

void print_counts(const Context& base, std::size_t batch, std::int64_t layers) {
  constexpr int kSteps = 512;           // Two pages, so that sealing them and capturing new graphs count too.
  constexpr double kOtherLaunches = 3;  // The embedding, the output layer and its likeliest tokens.
  std::vector<Context> contexts(batch, base);
  const emulator::Counts before = emulator::counts();
  const auto start = std::chrono::steady_clock::now();
  std::int64_t most_launches = 0;
  for (int step = 0; step < kSteps; ++step) {
    const emulator::Counts earlier = emulator::counts();
    step_greedily(contexts, step);
    const emulator::Counts later = emulator::counts();
    if (contexts.front().size() % kTokensPerPage == 0) continue;  // This step has sealed a page too.
    most_launches = std::max(most_launches, later.launches - earlier.launches);
  }
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  const emulator::Counts after = emulator::counts();
  fmt::print(
      "depth {}, batch {}: at most {:.2f} launches a layer; {:.3f} waits and {:.3f} ms a step; {} cuBLAS "
      "products\n",
      base.size(), batch, (static_cast<double>(most_launches) - kOtherLaunches) / static_cast<double>(layers),
      static_cast<double>(after.host_waits - before.host_waits) / kSteps, time.count() / kSteps,
      after.products - before.products);
}

}  // namespace
}  // namespace longreach::test

int main(int argc, char** argv) try {
  using namespace longreach;
  const std::vector<std::string> arguments(argv, argv + argc);
  test::write_checkpoint(arguments.at(2), arguments.at(1), test::Values::kZeros);
  kernels::vet_kernels(*test::open_emulated_gpu(), {});
  test::use_emulated_gpu({.memory_bytes = std::int64_t{80} << 30, .computes = false});
  EngineOptions options{.store = std::filesystem::path(arguments[1]) / "store", .device = DeviceKind::kCuda};
  options.weights = argc > 3 ? WeightFormat::kInt4 : WeightFormat::kF16;
  options.batch = 8;
  options.batch_tokens = 4 * kTokensPerPage;
  const Model model(arguments[1]);
  Engine engine(model, options, 132 << 10);
  Context base(engine);
  for (const std::int64_t depth : {0, 7 << 10, 30 << 10, 128 << 10}) {
    base.ingest(test::random_tokens(depth - base.size()));
    for (const std::size_t batch : {1, 8})
      test::print_counts(base, batch, std::ssize(engine.impl().config.layers));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
