#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tools/eval/tasks.h"

namespace longreach::tools {

inline constexpr const char* kQuestionsTask = "questions";

// One text, and questions on it with their answers and evidence.
struct QuestionSet {
  std::string text;
  std::vector<Probe> probes;
};

// Takes the first `limit` questions of NAME.jsonl, and the text of NAME.txt. Throws std::runtime_error.
QuestionSet read_question_set(const std::filesystem::path& file, std::int64_t limit);

// 1 if the prediction has three fifths of the words of any of the answers, and otherwise 0.
double judge_by_words(std::string_view prediction, const Probe& probe);

}  // namespace longreach::tools
