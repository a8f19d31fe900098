#include "tools/questions.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "tools/unicode.h"

namespace longreach::tools {
namespace {

std::runtime_error malformed(const Document& file, std::int64_t line, std::string_view fault) {
  return std::runtime_error(
      fmt::format(R"({}:{}: {}. Write one question a line, bare or as {{"question": "..."}}.)",
                  printable_line(file.name), line, fault));
}

std::string question_of_record(const Document& file, std::int64_t line, std::string_view text) {
  const auto record = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!record.is_object()) throw malformed(file, line, "this line is not a whole JSON object");
  const auto field = record.find("question");
  if (field == record.end() || !field->is_string()) throw malformed(file, line, R"(no "question" string)");
  const std::string_view question = trim(field->get_ref<const std::string&>());
  if (question.empty()) throw malformed(file, line, "the question is blank");
  return std::string(question);
}

std::vector<std::string_view> trimmed_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n'), text.size() - 1) + 1;
    lines.push_back(trim(text.substr(0, end)));
    text.remove_prefix(end);
  }
  return lines;
}

}  // namespace

std::vector<std::string> parse_questions(const Document& file) {
  if (trim(file.text).starts_with('[') && nlohmann::json::accept(file.text)) {
    throw malformed(file, 1, "this is a JSON array");
  }
  const std::vector<std::string_view> lines = trimmed_lines(file.text);
  const bool jsonl =
      std::any_of(lines.begin(), lines.end(), [](std::string_view line) { return line.starts_with('{'); });

  std::vector<std::string> questions;
  for (std::int64_t i = 0; i < std::ssize(lines); ++i) {
    if (lines[i].empty()) continue;
    questions.push_back(jsonl ? question_of_record(file, i + 1, lines[i]) : std::string(lines[i]));
  }
  return questions;
}

}  // namespace longreach::tools
