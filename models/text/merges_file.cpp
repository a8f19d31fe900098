// Reads vocab.json and merges.txt. They hold only tables: the steps go with the name of the tokenizer's
// class.

#include <algorithm>

#include "models/input_file.h"
#include "models/json_file.h"
#include "models/text/bpe_tables.h"
#include "models/text/tokenizer_file.h"
#include "models/text/tokenizer_json.h"

namespace longreach::models {
namespace {

using tokenizer_errors::damaged;
using tokenizer_errors::excerpt;
using tokenizer_errors::unsupported;

constexpr std::string_view kQwen2Words =
    R"((?i:'(?:[dmst]|ll|re|ve))|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

void choose_steps(const TokenizerConfig& config, TokenizerFile& file) {
  if (config.add_prefix_space.value_or(false)) throw unsupported("add_prefix_space");
  if (config.tokenizer_class == "Qwen2Tokenizer") {
    file.normalization.form = {.composed = true};
    file.split_rules.push_back({std::string(kQwen2Words)});
  } else if (config.tokenizer_class == "GPT2Tokenizer") {
    file.split_rules.push_back({std::string(kGpt2Words)});
  } else {
    throw unsupported(fmt::format("the tokenizer_class {}", excerpt(config.tokenizer_class)));
  }
}

void read_merge_lines(std::string_view text, BpeTables& tables) {
  if (text.empty()) throw damaged("it is empty");
  for (std::int64_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (!line.empty() && !tables.add_merge_line(line))
      throw damaged(fmt::format("line {} is not a pair of tokens", number));
  }
}

}  // namespace

TokenizerFile read_merges_files(const std::filesystem::path& vocabulary, const std::filesystem::path& merges,
                                const TokenizerConfig& config) {
  const nlohmann::json pieces = read_json(vocabulary);
  const std::string lines = read_small_file(merges);
  TokenizerFile file;
  tokenizer_json::in_file(vocabulary, [&] {
    choose_steps(config, file);
    if (pieces.empty()) throw damaged("it has no tokens");
    for (const auto& [spelling, id] : pieces.items())
      file.vocabulary.add_piece(id.get<std::int64_t>(), spelling);
    add_configured_tokens(config, file);
    file.vocabulary.check_coverage(/*has_unknown_token=*/false);
  });
  tokenizer_errors::in_file(merges, [&] {
    BpeTables tables;
    read_merge_lines(lines, tables);
    file.merges = tables.merges(file.vocabulary);
  });
  return file;
}

}  // namespace longreach::models
