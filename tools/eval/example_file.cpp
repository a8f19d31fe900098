#include "tools/eval/example_file.h"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "tools/eval/json_lines.h"
#include "tools/process.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr std::string_view kContext = "{context}";
// Some 15 million tokens.
constexpr std::size_t kLongestExample = 64 << 20;
// Scoring takes time in the product of this and the prediction's length.
constexpr std::size_t kLongestReferenceBytes = 64 << 10;

// A string, a number, or lists of them.
void flatten(const nlohmann::json& value, std::vector<std::string>& texts) {
  if (value.is_array()) {
    for (const nlohmann::json& item : value) flatten(item, texts);
  } else if (!value.is_null()) {
    texts.push_back(value.is_string() ? value.get<std::string>() : value.dump());
    if (texts.back().size() > kLongestReferenceBytes)
      throw std::invalid_argument("an answer is longer than 64 KiB");
  }
}

Example example_of(std::string_view line) {
  nlohmann::json record = parse_shallow(line);
  if (!record.is_object()) throw std::invalid_argument("this is not a whole JSON object in UTF-8");
  nlohmann::json& context = record[record.contains("content") ? "content" : "context"];
  if (!context.is_string()) throw std::invalid_argument(R"(no "context" string)");
  Example example{std::move(context.get_ref<std::string&>())};
  if (record["input"].is_string()) example.input = record["input"];
  for (const char* key : {"answers", "answer"}) flatten(record[key], example.answers);
  for (const char* key : {"all_classes", "options"}) flatten(record[key], example.choices);
  if (example.answers.empty()) throw std::invalid_argument(R"(no "answers" or "answer")");
  return example;
}

// In one pass, so that braces in an example stay text.
std::string filled(std::string_view prompt, const Example& example) {
  std::string text;
  for (std::size_t open = prompt.find('{'); open != std::string_view::npos; open = prompt.find('{')) {
    const std::string_view field = prompt.substr(open, prompt.find('}', open) - open + 1);
    const std::size_t choice = field.size() == 10 && field.starts_with("{OPTION_") ? field[8] - 'A' : -1;
    text += prompt.substr(0, open);
    if (field == "{input}" || field == "{question}") {
      text += example.input;
    } else if (choice < example.choices.size()) {
      text += example.choices[choice];
    } else {
      throw std::invalid_argument(fmt::format("it has nothing for the prompt's {}", field));
    }
    prompt.remove_prefix(open + field.size());
  }
  return text.append(prompt);
}

Posed pose(std::string_view prompt, const Example& example) {
  const std::size_t at = prompt.find(kContext);
  Posed posed{std::string(prompt.substr(0, at)) + example.context,
              std::string(trim(filled(prompt.substr(at + kContext.size()), example)))};
  if (is_blank(posed.text) || posed.question.empty())
    throw std::invalid_argument("its context or its question is blank");
  return posed;
}

}  // namespace

ExampleFile::ExampleFile(std::string path, const Benchmark& benchmark, const std::optional<Document>& prompts)
    : path_(std::move(path)),
      benchmark_(benchmark),
      prompt_(fmt::format("{}\n\n{}", kContext, benchmark.request)) {
  std::error_code missing;
  if (!std::filesystem::is_regular_file(path_, missing) || !std::ifstream(path_))
    throw std::runtime_error(fmt::format(
        "{} is not a file that can be read. Give --data the task's JSONL file.", printable_line(path_)));
  if (!prompts) return;
  const nlohmann::json all = parse_shallow(prompts->text);
  const auto own = all.find(benchmark.name);
  prompt_ = own != all.end() && own->is_string() ? own->get<std::string>() : "";
  // What follows the context is the question, by which the text is searched.
  const std::size_t at = prompt_.find(kContext);
  if (at != std::string::npos && prompt_.find('{') == at && !is_blank(prompt_.substr(at + kContext.size())))
    return;
  throw std::runtime_error(fmt::format(
      R"({} has no prompt for this task that asks after its context. Write {{"{}": "... {} ... {{input}}"}}.)",
      printable_line(prompts->name), benchmark.name, kContext));
}

void ExampleFile::for_each(std::int64_t limit,
                           const std::function<void(const Example&, const Posed&)>& visit) const {
  std::ifstream file(path_, std::ios::binary);
  std::int64_t count = 0;
  for (std::int64_t number = 1; count < limit && file.peek() != EOF; ++number) {
    check_interrupt();
    Example example;
    Posed posed;
    try {
      const std::optional<std::string> line = read_line(file, kLongestExample);
      if (!line) throw std::invalid_argument("this line is longer than the limit of 64 MiB");
      if (is_blank(*line)) continue;
      example = example_of(*line);
      posed = pose(prompt_, example);
      benchmark_.score("", example);  // It refuses an example that it could not score.
    } catch (const std::invalid_argument& error) {
      throw std::runtime_error(fmt::format("{}:{}: {}.\nCheck that this is the file of {}.",
                                           printable_line(path_), number, printable_line(error.what()),
                                           benchmark_.name));
    }
    visit(example, posed);
    ++count;
  }
  if (count == 0)
    throw std::runtime_error(fmt::format("{} has no examples. Give another --data.", printable_line(path_)));
}

}  // namespace longreach::tools
