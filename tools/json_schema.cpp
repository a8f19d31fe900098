#include "tools/json_schema.h"

#include <fmt/core.h>

#include "engine/grammar.h"
#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {

JsonSchemaFile::JsonSchemaFile(const std::optional<std::string>& path, InputReader& input) {
  if (path) file_ = input.read(*path);
}

void JsonSchemaFile::apply(const Model& model, ReaderOptions& reader, EngineOptions& engine) const try {
  if (!file_) return;
  reader.sampling.grammar = json_grammar(model, file_->text);
  engine.later_ram_bytes += grammar_ram_bytes(model);
} catch (const std::invalid_argument& error) {
  throw std::invalid_argument(fmt::format("{}: {}", printable_line(file_->name), error.what()));
}

std::runtime_error cut_json(std::int64_t answers) {
  return std::runtime_error(fmt::format(
      "the JSON of {} is incomplete.\nRaise --max-tokens, or bound the schema's arrays and strings.",
      format_counted(answers, "answer")));
}

}  // namespace longreach::tools
