#include "models/text/tokenizer_config.h"

#include <charconv>

#include "models/json_file.h"
#include "models/text/bpe_tables.h"
#include "models/text/tokenizer_file.h"
#include "models/text/tokenizer_json.h"

namespace longreach::models {
namespace {

using nlohmann::json;
using tokenizer_errors::damaged;
using tokenizer_errors::excerpt;
using tokenizer_json::member;
using tokenizer_json::setting;

Token parse_id(std::string_view digits) {
  Token id = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), id);
  if (error != std::errc() || end != digits.data() + digits.size() || id < 0) {
    throw damaged(fmt::format("an added token has the id {}", excerpt(digits)));
  }
  return id;
}

// Keys such as add_bos_token hold no token, and are passed over.
void name_token(const json& entry, TokenizerConfig& config) {
  if (!entry.is_string() && !entry.is_object()) return;
  AddedToken token =
      entry.is_string() ? AddedToken{entry.get<std::string>()} : tokenizer_json::added_token(entry);
  token.kind = TokenKind::kControl;
  config.named_tokens.emplace(token.text, token);
}

void read_names(const json& root, TokenizerConfig& config) {
  for (const auto& [key, value] : root.items()) {
    if (key.ends_with("_token")) name_token(value, config);
    if (key != "additional_special_tokens" && key != "extra_special_tokens") continue;
    for (const json& entry : value) name_token(entry, config);
  }
}

void read_settings(const json& root, TokenizerConfig& config) {
  std::string& name = config.tokenizer_class;
  name = setting<std::string>(root, "tokenizer_class", "");
  if (name.ends_with("Fast")) name.resize(name.rfind("Fast"));
  if (const json& add = member(root, "add_prefix_space"); !add.is_null())
    config.add_prefix_space = add.get<bool>();
  config.legacy = setting(root, "legacy", true);
  for (const auto& [id, entry] : member(root, "added_tokens_decoder").items()) {
    AddedToken token = tokenizer_json::added_token(entry);
    token.id = parse_id(id);
    config.added_tokens.emplace(token.id, token);
  }
  read_names(root, config);
}

// added_tokens.json is the older list, so tokenizer_config.json wins where both have an id.
void read_added_tokens(const json& root, TokenizerConfig& config) {
  for (const auto& [text, number] : root.items()) {
    const auto named = config.named_tokens.find(text);
    AddedToken token = named != config.named_tokens.end()
                           ? named->second
                           : AddedToken{.text = text, .kind = kind_of_added(text, false), .normalized = true};
    token.id = parse_id(number.dump());
    config.added_tokens.emplace(token.id, token);
  }
}

}  // namespace

TokenizerConfig read_tokenizer_config(const FindFile& find_file) {
  TokenizerConfig config;
  const auto read = [&](const std::string& name, const auto& reader) {
    const std::optional<std::filesystem::path> path = find_file(name);
    if (!path) return;
    const json root = read_json(*path);
    tokenizer_json::in_file(*path, [&] { reader(root, config); });
  };
  read("tokenizer_config.json", read_settings);
  read("special_tokens_map.json", read_names);
  read("added_tokens.json", read_added_tokens);
  for (auto& [id, token] : config.added_tokens) {
    if (config.named_tokens.erase(token.text) > 0) token.kind = TokenKind::kControl;
  }
  return config;
}

void add_configured_tokens(const TokenizerConfig& config, TokenizerFile& file) {
  const auto add = [&](AddedToken token, Token id) {
    token.id = id;
    file.vocabulary.add_token(id, token.text, token.kind);
    file.added_tokens.push_back(std::move(token));
  };
  for (const auto& [id, token] : config.added_tokens) add(token, id);
  for (const auto& [name, token] : config.named_tokens) {
    const std::optional<std::string> piece = spelled_bytes(name, file.vocabulary.alphabet());
    if (const auto id = piece ? file.vocabulary.find_piece(*piece) : std::nullopt) add(token, *id);
  }
}

}  // namespace longreach::models
