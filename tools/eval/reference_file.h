#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "engine/agreement.h"

namespace longreach::tools {

// Dense attention's predictions, and how they were made.
struct Reference {
  std::string identity;  // A hash of the checkpoint, the text, the questions and the prompt's options.
  std::string weights;
  std::string kv;
  DenseTrace trace;
};

// Keeps one from run to run, if it has a path. It writes only a file that is missing or empty. Failures are
// std::runtime_error.
class ReferenceFile {
 public:
  explicit ReferenceFile(std::optional<std::filesystem::path> path);

  // False if it holds none yet. Another is a failure.
  bool holds(std::string_view identity) const;
  void set(Reference reference);
  const Reference& get() const { return reference_; }

 private:
  [[noreturn]] void fail(std::string_view fault) const;

  std::optional<std::filesystem::path> path_;
  Reference reference_;
};

}  // namespace longreach::tools
