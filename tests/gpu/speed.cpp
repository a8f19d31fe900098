#include "tests/gpu/speed.h"

#include <fmt/core.h>

#include <chrono>
#include <cstdio>
#include <sstream>

#include "tests/engine/conversation.h"

namespace longreach::test {
namespace {

constexpr std::int64_t kShortText = 2048;
constexpr std::int64_t kBatch = 8;

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void print_speed(const char* test, std::int64_t depth, std::int64_t batch, double tokens, double seconds) {
  fmt::print("{} {} {} {:.1f}\n", test, depth, batch, tokens / seconds);
  std::fflush(stdout);
}

// Each context gets tokens of its own, as it would otherwise find in the cache the blocks that it selects.
void time_decoding(const Context& base, std::int64_t batch, std::int64_t steps) {
  std::vector<Context> contexts(batch, base);
  std::uint32_t seed = 0;
  const auto run = [&](std::int64_t count) {
    for (std::int64_t step = 0; step < count; ++step) step_greedily(contexts, ++seed);
  };
  run(steps / 8);
  print_speed("decode", base.size(), batch, static_cast<double>(batch * steps),
              seconds_of([&] { run(steps); }));
}

}  // namespace

void print_speeds(const Model& model, EngineOptions options, const std::string& depths, bool keeps) {
  const bool emulated = std::getenv("LONGREACH_CUDA_MODULE") != nullptr;
  const std::int64_t short_text = emulated ? kTokensPerPage : kShortText;
  const std::int64_t deepest =
      std::max(short_text, std::int64_t{std::stoll(depths.substr(depths.rfind(',') + 1))});
  const std::vector<Token> tokens = random_tokens(deepest);
  options.device = DeviceKind::kCuda;
  options.batch = kBatch;
  options.batch_tokens = 2 * kTokensPerPage;
  options.kept_tokens = keeps ? deepest : 0;
  // A million tokens fit an 80 GB card only with the tenth that caches leave by default.
  if (deepest >= 1 << 20) options.gpu.total_share = 0.98;
  Engine engine(model, options, deepest + 2 * kTokensPerPage);
  fmt::print("The card holds {} blocks, and a pass ingests {} pages.\n",
             engine.impl().plan.ranks[0].tiers.device.hold_all ? "all" : "only some",
             engine.impl().plan.chunk_pages);
  const auto read_short = [&] { Context(engine).ingest(std::span(tokens).first(short_text)); };
  read_short();
  print_speed("read", 0, 1, static_cast<double>(short_text), seconds_of(read_short));

  Context base(engine);
  if (keeps) base.revise(tokens, Input(), {});
  double reading = 0;
  std::istringstream list(depths);
  for (std::string item; std::getline(list, item, ',');) {
    const std::span text = std::span(tokens).first(std::stoll(item));
    if (!text.empty()) {
      reading +=
          seconds_of([&] { keeps ? void(base.catch_up(text)) : base.ingest(text.subspan(base.size())); });
      print_speed("read", base.size(), 1, static_cast<double>(base.size()), reading);
    }
    for (const std::int64_t batch : {std::int64_t{1}, engine.batch()})
      time_decoding(base, batch, emulated ? 2 : 128);
  }
}

}  // namespace longreach::test
