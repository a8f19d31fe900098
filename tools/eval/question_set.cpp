#include "tools/eval/question_set.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <stdexcept>

#include "engine/benchmark.h"
#include "tools/eval/json_lines.h"
#include "tools/eval/overlap.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr std::size_t kLongestQuestionLine = 1 << 20;
constexpr std::uintmax_t kLargestSetText = 256 << 20;

std::ifstream open_part(const std::filesystem::path& file) {
  std::error_code missing;
  std::ifstream stream;
  if (std::filesystem::file_size(file, missing) <= kLargestSetText) stream.open(file, std::ios::binary);
  if (stream.is_open()) return stream;
  throw std::runtime_error(
      fmt::format("{} is not a file of up to 256 MiB that can be read.\nGive --data NAME.jsonl, and put its "
                  "text in NAME.txt.",
                  printable_line(file.native())));
}

// `starts` has the byte of each character, and of the end.
Probe probe_of(std::string_view line, std::span<const std::uint32_t> starts) try {
  const nlohmann::json record = parse_shallow(line);
  Probe probe{record.at("question"), record.at("answers")};
  if (is_blank(probe.question) || probe.answers.empty())
    throw std::invalid_argument("its question or its answers are empty");
  for (const auto [first, end] : record.value("evidence", std::vector<std::array<std::int64_t, 2>>())) {
    if (first < 0 || first >= end || end >= std::ssize(starts))
      throw std::invalid_argument("its evidence is not within the text");
    probe.evidence.push_back({starts[first], starts[end]});
  }
  return probe;
} catch (const nlohmann::json::exception&) {
  throw std::invalid_argument("this line has another form");
}

}  // namespace

QuestionSet read_question_set(const std::filesystem::path& file, std::int64_t limit) {
  std::ifstream lines = open_part(file);
  const std::filesystem::path text_file = std::filesystem::path(file).replace_extension(".txt");
  std::ifstream stream = open_part(text_file);
  QuestionSet set{{std::istreambuf_iterator<char>(stream), {}}};
  if (!is_utf8(set.text) || is_blank(set.text))
    throw std::runtime_error(
        fmt::format("{} holds no text in UTF-8. Save it so, since evidence counts its characters.",
                    printable_line(text_file.native())));
  // As in Python, a line end is one character.
  std::erase(set.text, '\r');
  std::vector<std::uint32_t> starts{0};
  for (std::string_view rest = set.text; !rest.empty();) {
    take_character(rest);
    starts.push_back(static_cast<std::uint32_t>(set.text.size() - rest.size()));
  }

  const std::uint64_t hash = stable_hash({&set.text, 1});
  for (std::int64_t number = 1; std::ssize(set.probes) < limit && lines.peek() != EOF; ++number) {
    try {
      const std::optional<std::string> line = read_line(lines, kLongestQuestionLine);
      if (!line) throw std::invalid_argument("this line is longer than the limit of 1 MiB");
      if (!is_blank(*line)) set.probes.emplace_back(probe_of(*line, starts)).text_hash = hash;
    } catch (const std::invalid_argument& error) {
      throw std::runtime_error(fmt::format(
          R"({}:{}: {}.{}Write {{"question": "...", "answers": ["..."], "evidence": [[FIRST, END]]}}.)",
          printable_line(file.native()), number, error.what(), '\n'));
    }
  }
  if (set.probes.empty())
    throw std::runtime_error(
        fmt::format("{} has no questions. Give another --data.", printable_line(file.native())));
  return set;
}

double judge_by_words(std::string_view prediction, const Probe& probe) {
  constexpr double kLeastRecall = 0.6;
  const auto matches = [&](const std::string& answer) {
    return word_recall(prediction, answer) >= kLeastRecall;
  };
  return std::ranges::any_of(probe.answers, matches) ? 1 : 0;
}

}  // namespace longreach::tools
