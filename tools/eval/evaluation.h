#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "tools/commands.h"
#include "tools/eval/grid.h"
#include "tools/eval/haystack.h"
#include "tools/progress.h"

namespace longreach::tools {

// Puts questions on texts by each method, and keeps the grades. All that it is given must outlive it.
class Evaluation {
 public:
  using Judge = std::function<double(std::string_view prediction, const Probe& probe)>;

  // `longest` is the most tokens of a text and its question. `source` is the settings that say what they are.
  Evaluation(const EvalCommand& command, const Model& model, std::int64_t longest, Json::Members source,
             Judge judge, Console& console);

  std::int64_t trained_length() const { return *engine_.attention().trained_length; }

  // Adds to `row` a grade for each probe, the first of which is `first`. It asks only those that have no
  // grade yet, and only then calls `make_text`.
  void grade(const Trial& first, std::span<const Probe> probes, const std::function<std::string()>& make_text,
             GridRow& row);

 private:
  // Gives the answer to a question, and sets `read` to the passages that it came from, if it did.
  using Method = std::function<Answer(const std::string& question, std::vector<Extent>& read)>;

  Json settings(Json::Members source) const;
  void with_reader(const Trial& first, const std::string& text,
                   const std::function<void(const Method&)>& use);
  void with_baseline(const Trial& first, const std::string& text,
                     const std::function<void(const Method&)>& use);

  const EvalCommand& command_;
  const Model& model_;
  Judge judge_;
  Console& console_;
  ProgressMeter meter_;
  Mode mode_;  // That of the longest text, for all.
  Engine engine_;
  Predictions predictions_;
};

}  // namespace longreach::tools
