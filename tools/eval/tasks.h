#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/text.h"

// Generated questions on a long text. The kinds are RULER's, but for `reworded` and `unanswerable`; the
// wording is our own.
namespace longreach::tools {

// A sentence to plant, at a share of the text's length.
struct Needle {
  std::string text;
  double depth = 0;
};

struct Probe {
  std::string question;
  std::vector<std::string> answers;  // A right answer has all of them.
  std::optional<double> depth;       // Of its first needle.
  std::uint64_t text_hash = 0;       // Of a text that no setting stands for.
  bool answerable = true;            // If not, it is right to warn, whatever the answer.
  std::vector<Extent> evidence;      // Where the text has the answer, if a file says so.
};

// One text's needles and questions, whatever its length.
struct Puzzle {
  std::vector<Needle> needles;
  std::vector<Probe> probes;
  // If set, it makes about that many bytes of text, in place of prose.
  std::function<std::string(std::int64_t bytes)> filler;
  std::uint64_t prose_seed = 0;
};

inline constexpr std::int64_t kMostProbes = 25;

std::vector<std::string> task_names();

// The `index`-th puzzle of a task, with `probes` questions, or one for a task that aggregates. Odd and even
// seeds get different reworded facts. Throws std::invalid_argument for an unknown task.
Puzzle make_puzzle(std::string_view task, std::uint64_t seed, std::int64_t index, std::int64_t probes);

// The share of `answers` that the prediction contains, in any letter case.
double score(std::string_view prediction, std::span<const std::string> answers);

}  // namespace longreach::tools
