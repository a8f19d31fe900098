#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tools/json.h"

namespace longreach::tools {

inline constexpr const char* kOurMethod = "longreach";
inline constexpr const char* kDenseMethod = "dense";
inline constexpr const char* kBm25Method = "bm25";
inline constexpr const char* kRetrievalMethod = "retrieval";

// Which question was put, and how.
struct Trial {
  std::string task;
  std::string method;
  std::int64_t length = 0;
  std::int64_t question = 0;  // Counted over the task's texts.

  auto operator<=>(const Trial&) const = default;
};

struct Grade {
  double score = 0;
  std::optional<double> found;  // The share of the answers that were in the passages, if any were read.
  std::optional<double> depth;
  std::string hash;              // Of what was asked.
  std::optional<bool> doubtful;  // Whether an answerable question drew the warning, if passages were reread.
};

// The grades of a run, and the JSONL file from which it can go on: a line of settings, and one for each
// answer.
class Predictions {
 public:
  // Reads `file` if it exists, and drops a last line that was cut short. Throws std::runtime_error if it is
  // another kind of file, has other settings or is in use. With no file, nothing is written.
  Predictions(const std::optional<std::filesystem::path>& file, const Json& settings);

  // Throws std::runtime_error if the trial has a grade for something other than `hash`.
  const Grade* find(const Trial& trial, const std::string& hash) const;
  // `details` are the line's other fields.
  void add(const Trial& trial, const Grade& grade, const Json::Members& details);

 private:
  // Returns whether the file has its line of settings.
  bool read(const Json& settings);
  void append(const Json& record) const;
  [[noreturn]] void fail(std::string_view fault) const;

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  std::optional<Json> unwritten_settings_;  // They wait for the first answer.
  std::map<Trial, Grade> grades_;
};

}  // namespace longreach::tools
