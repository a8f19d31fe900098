#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The tasks of LongBench (Bai et al., 2023) and InfiniteBench (Zhang et al., 2024), by their names there.
namespace longreach::tools {

// One line of a benchmark's file.
struct Example {
  std::string context;
  std::string input;
  std::vector<std::string> answers;  // Numbers are spelled out.
  std::vector<std::string> choices;  // InfiniteBench's options, or LongBench's classes.
};

struct Benchmark {
  std::string_view name;
  double (*score)(std::string_view prediction, const Example& example);  // By the benchmark's own rule.
  std::int64_t max_tokens;                                               // The benchmark's own.
  std::string_view request;  // What follows the context, in our words.
};

// Null for a name that is neither's. Throws std::invalid_argument for a task whose rule is not implemented.
const Benchmark* find_benchmark(std::string_view name);

}  // namespace longreach::tools
