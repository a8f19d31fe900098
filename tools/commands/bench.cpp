#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <stdexcept>

#include "engine/benchmark.h"
#include "engine/context.h"
#include "tools/commands.h"
#include "tools/json.h"
#include "tools/process.h"
#include "tools/progress.h"
#include "tools/quantity.h"
#include "tools/sample_text.h"
#include "tools/stopwatch.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

struct Test {
  bool prefill;
  std::int64_t tokens;

  std::string name() const { return fmt::format("{}{}", prefill ? "pp" : "tg", tokens); }
};

// In tokens a second.
struct Speed {
  double mean;
  double spread;  // The sample's standard deviation.
};

std::vector<Test> list_tests(const BenchCommand& command) {
  std::vector<Test> tests;
  for (const std::int64_t tokens : command.prefill) {
    if (tokens > 0) tests.push_back({true, tokens});
  }
  for (const std::int64_t tokens : command.decode) {
    if (tokens > 0) tests.push_back({false, tokens});
  }
  if (tests.empty()) throw std::invalid_argument("there is nothing to time. Give -p or -n a count above 0.");
  return tests;
}

void repeat_to(std::int64_t length, std::vector<Token>& tokens, Console& console) {
  const std::int64_t period = std::ssize(tokens);
  note_if_repeated(period, length, console);
  if (period >= length) return;
  tokens.resize(length);
  for (std::int64_t i = period; i < length; ++i) tokens[i] = tokens[i - period];
}

double time_once(const Test& test, const Context& base, std::span<const Token> next) {
  const Observer interruptible{.progress = [](const Progress&) { check_interrupt(); }};
  Context context(base);
  // An answer that is not reread has a focus.
  if (const std::int64_t fifth = base.size() / 5; !test.prefill && fifth > 0)
    context.focus(std::vector{fifth, 2 * fifth, 3 * fifth, 4 * fifth});
  const Stopwatch stopwatch;
  if (test.prefill) {
    context.ingest(next, interruptible);
  } else {
    // As in greedy decoding, only the likeliest tokens come to the host.
    for (const Token& token : next) {
      const Context::Chunk chunk{&context, {&token, 1}, 1, {}, [](const Likeliest&) { return true; }};
      Context::forward({&chunk, 1}, interruptible);
      context.commit(1);
    }
  }
  return static_cast<double>(test.tokens) / stopwatch.seconds();
}

Speed measure(const Test& test, const Context& base, std::span<const Token> text, std::int64_t repetitions) {
  // Each run has tokens of its own, or it would find in the cache the very blocks that it selects.
  std::vector<Token> next(test.tokens);
  std::size_t position = base.size();
  const auto time_next = [&] {
    for (Token& token : next) token = text[position++ % text.size()];
    return time_once(test, base, next);
  };
  time_next();  // The warm-up.
  std::vector<double> rates(repetitions);
  std::ranges::generate(rates, time_next);
  const auto count = static_cast<double>(repetitions);
  const double mean = std::accumulate(rates.begin(), rates.end(), 0.0) / count;
  double squares = 0;
  for (const double rate : rates) squares += (rate - mean) * (rate - mean);
  return {mean, repetitions > 1 ? std::sqrt(squares / (count - 1)) : 0};
}

// Prints each result as it comes: a row of a Markdown table, or a line of JSON.
class Report {
 public:
  Report(const BenchCommand& command, Engine& engine)
      : engine_(engine),
        roofline_(measure_roofline(engine)),
        model_(printable_line(command.model)),
        backend_(engine.describe()),
        json_(command.json) {
    if (json_) return;
    print_row("model", "backend", "test", "t/s");
    print_row(std::string(model_width(), '-'), std::string(backend_.size(), '-'), rule(kTestWidth),
              rule(kSpeedWidth));
  }

  void add(const Test& test, std::int64_t depth, const Speed& speed) {
    const std::string name = depth > 0 ? fmt::format("{} @ d{}", test.name(), depth) : test.name();
    std::optional<double> peak;
    std::optional<double> share;
    if (roofline_) {
      peak = test.prefill ? roofline_->products_per_second : roofline_->bytes_per_second;
      const double each =
          test.prefill ? ingest_products(engine_, depth, test.tokens) / static_cast<double>(test.tokens)
                       : static_cast<double>(decode_bytes(engine_, depth + test.tokens / 2));
      share = each * speed.mean / *peak;
      shares_.push_back(fmt::format("{} runs at {:.0f}% of this machine's {:.1f} {}.", name, 100 * *share,
                                    *peak / 1e9,
                                    test.prefill ? "billion int8 products a second" : "GB/s from memory"));
    }
    if (json_) {
      print(Json::object({{"test", test.name()},
                          {"depth", depth},
                          {"tokens_per_second", speed.mean},
                          {"spread", speed.spread},
                          {test.prefill ? "peak_products_per_second" : "peak_bytes_per_second", peak},
                          {"share_of_peak", share},
                          {"model", model_},
                          {"backend", backend_},
                          {"kv", engine_.kv_type()}})
                .line());
    } else {
      print_row(model_, backend_, name, fmt::format("{:.2f} ± {:.2f}", speed.mean, speed.spread));
    }
  }

  // The table keeps llama-bench's columns, so these come after it.
  void note_shares(Console& console) const {
    if (json_) return;
    for (const std::string& share : shares_) console.note(share);
  }

 private:
  static constexpr int kTestWidth = 16;
  static constexpr int kSpeedWidth = 17;

  static std::string rule(int width) { return std::string(width - 1, '-') + ':'; }
  int model_width() const { return std::max(columns(model_), columns("model")); }

  void print_row(std::string_view model, std::string_view backend, std::string_view test,
                 std::string_view speed) const {
    print(fmt::format("| {:<{}} | {:<{}} | {:>{}} | {:>{}} |\n", model, model_width(), backend,
                      backend_.size(), test, kTestWidth, speed, kSpeedWidth));
  }

  const Engine& engine_;
  std::optional<Roofline> roofline_;
  std::vector<std::string> shares_;
  std::string model_;
  std::string backend_;
  bool json_;
};

}  // namespace

void run(const BenchCommand& command, Console& console) {
  const std::vector<Test> tests = list_tests(command);
  const std::set<std::int64_t> depths(command.depths.begin(), command.depths.end());
  const std::int64_t deepest = *depths.rbegin();
  std::int64_t length = 0;
  for (const Test& test : tests) length = std::max(length, deepest + test.tokens);
  if (length > command.context_limit.value_or(length)) {
    throw std::invalid_argument(
        fmt::format("the tests reach {} tokens, past the maximum context length of {}. Lower -d.", length,
                    *command.context_limit));
  }

  const std::string text = read_sample_text(command.text_file, command.engine.ram_bytes, console);
  ProgressMeter meter(console);
  const Model model(command.model, meter.observer());
  std::vector<Token> tokens = model.tokenize(text);
  Engine engine(model, command.engine, length, meter.observer());
  announce_device(console, engine);
  repeat_to(length, tokens, console);
  if (deepest > 0) announce_ingest(console, deepest, 0, engine.tier_use().disk_capacity, command.engine);

  console.clear_status();
  Report report(command, engine);
  Context base(engine);
  for (const std::int64_t depth : depths) {
    if (depth > 0) base.ingest(std::span(tokens).first(depth).subspan(base.size()), meter.observer(&engine));
    for (const Test& test : tests) {
      console.set_status(fmt::format("Timing {} at depth {}...", test.name(), format_count(depth)));
      const Speed speed = measure(test, base, tokens, command.repetitions);
      console.clear_status();
      report.add(test, depth, speed);
    }
  }
  report.note_shares(console);
}

}  // namespace longreach::tools
