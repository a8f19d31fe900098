#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "engine/reader.h"
#include "tools/eval/benchmarks.h"

namespace longreach::tools {

// An example, as a text and a question on it.
struct Posed {
  std::string text;
  std::string question;
};

// A benchmark's JSONL file, which may be far larger than RAM should hold, and the prompt for its examples.
class ExampleFile {
 public:
  // `prompts` is a JSON object with a template for each task. All failures are std::runtime_error.
  ExampleFile(std::string path, const Benchmark& benchmark, const std::optional<Document>& prompts);

  const std::string& prompt() const { return prompt_; }

  // Reads the first `limit` examples, one at a time.
  void for_each(std::int64_t limit, const std::function<void(const Example&, const Posed&)>& visit) const;

 private:
  std::string path_;
  const Benchmark& benchmark_;
  std::string prompt_;
};

}  // namespace longreach::tools
