#include "models/text/tokenizer_file.h"

#include <cerrno>
#include <fstream>
#include <utility>

#include <nlohmann/json.hpp>

#include "models/text/tokenizer_errors.h"

namespace longreach::models {
namespace {

using nlohmann::json;
using tokenizer_errors::damaged;
using tokenizer_errors::excerpt;
using tokenizer_errors::unsupported;

// Bounds the recursion over nested sequences and over their rules. Real files stay below 8 of either.
constexpr int kMaxDepth = 64;

// What ByteLevel means by use_regex.
constexpr std::string_view kGpt2Words =
    R"('(?:[dmst]|ll|re|ve)| ?(?:\p{L}+|\p{N}+|[^\s\p{L}\p{N}]+)|\s+(?!\S)|\s+)";

// Takes the vocabulary and the merges from the parser one entry at a time. As JSON values they would need
// over ten times the memory.
class TableReader {
 public:
  explicit TableReader(Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  // Returns whether the parser should keep the value.
  bool operator()(int depth, json::parse_event_t event, const json& value) {
    using Event = json::parse_event_t;
    if (depth > kMaxDepth) throw damaged("it is nested too deeply");
    if (event == Event::key && depth == 1) in_model_ = value == "model";
    if (event == Event::key && depth == 2) table_ = value.get<std::string>();
    const bool in_table = in_model_ && depth == 3 && (table_ == "vocab" || table_ == "merges");
    if (!in_table || event == Event::array_start || event == Event::object_start) return true;

    if (event == Event::key) {
      spelling_ = value.get<std::string>();
    } else {
      well_formed_ &= table_ == "vocab" ? take_piece(value) : take_merge(value);
    }
    return false;
  }

  // Another type of model has other tables, and is refused by name before this is asked.
  bool well_formed() const { return well_formed_; }

  // Merges wait as text until now, since they may come before the vocabulary.
  std::vector<Merge> merges() const {
    std::vector<Merge> result;
    result.reserve(merge_sizes_.size());
    std::string_view rest = merge_bytes_;
    for (const auto& [left, both] : merge_sizes_) {
      const std::string_view bytes = rest.substr(0, both);
      result.push_back({piece(bytes.substr(0, left)), piece(bytes.substr(left)), piece(bytes)});
      rest.remove_prefix(both);
    }
    return result;
  }

 private:
  bool take_piece(const json& id) {
    if (id.is_number_integer()) vocabulary_.add_piece(id.get<std::int64_t>(), spelling_);
    return id.is_number_integer();
  }

  // A merge is spelled ["left", "right"], or in older files "left right".
  bool take_merge(const json& merge) {
    if (merge.is_array() && merge.size() == 2) {
      add_merge(merge[0].get_ref<const std::string&>(), merge[1].get_ref<const std::string&>());
      return true;
    }
    if (!merge.is_string()) return false;
    const std::string_view line = merge.get_ref<const std::string&>();
    if (line.starts_with("#version")) return true;
    const std::size_t space = line.find(' ');
    if (space == std::string_view::npos || space != line.rfind(' ')) return false;
    add_merge(line.substr(0, space), line.substr(space + 1));
    return true;
  }

  void add_merge(std::string_view left_spelling, std::string_view right_spelling) {
    const std::optional<std::string> left = spelled_bytes(left_spelling);
    const std::optional<std::string> right = spelled_bytes(right_spelling);
    if (!left || !right) return;  // No word can hold this pair.
    merge_bytes_.append(*left).append(*right);
    merge_sizes_.emplace_back(left->size(), left->size() + right->size());
  }

  Token piece(std::string_view bytes) const {
    if (const std::optional<Token> token = vocabulary_.find_piece(bytes)) return *token;
    throw damaged(fmt::format("a merge needs {}, which is not in the vocabulary", excerpt(bytes)));
  }

  Vocabulary& vocabulary_;
  bool in_model_ = false;
  bool well_formed_ = true;
  std::string table_;
  std::string spelling_;
  std::string merge_bytes_;
  std::vector<std::pair<std::uint32_t, std::uint32_t>> merge_sizes_;  // Of the left part, and of both.
};

// A key that is missing reads as null.
const json& member(const json& object, const char* key) {
  static const json kNull;
  return object.contains(key) ? object.at(key) : kNull;
}

template <typename T>
T setting(const json& object, const char* key, T fallback) {
  const json& value = member(object, key);
  return value.is_null() ? std::move(fallback) : value.get<T>();
}

std::string text(const json& object, const char* key) { return object.at(key).get<std::string>(); }

void check_model(const json& model) {
  // The oldest files give no type.
  const auto type = setting<std::string>(model, "type", model.contains("merges") ? "BPE" : "untyped");
  if (type != "BPE") throw unsupported(fmt::format("the {} model", excerpt(type)));
  if (setting(model, "byte_fallback", false)) throw unsupported("SentencePiece's byte_fallback");
  if (setting(model, "dropout", 0.0) != 0) throw unsupported("BPE dropout");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!setting<std::string>(model, affix, "").empty()) throw unsupported(affix);
  }
}

void read_normalizer(const json& normalizer, std::optional<NormalForm>& form) {
  if (normalizer.is_null()) return;
  const std::string type = text(normalizer, "type");
  if (type == "Sequence") {
    for (const json& step : normalizer.at("normalizers")) read_normalizer(step, form);
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    // A later form undoes an earlier one's composition, but not its loss of compatibility characters.
    form = {.compatibility = type[2] == 'K' || (form && form->compatibility),
            .composed = type.ends_with('C')};
  } else {
    throw unsupported(fmt::format("the {} normalizer", excerpt(type)));
  }
}

SplitRule read_split(const json& split) {
  const json& pattern = split.at("pattern");
  const bool literal = pattern.contains("String");
  SplitRule rule{text(pattern, literal ? "String" : "Regex"), literal};
  const std::string behavior = text(split, "behavior");
  if (behavior == "Removed") {
    rule.keep = setting(split, "invert", false) ? SplitRule::Keep::kMatches : SplitRule::Keep::kGaps;
  } else if (behavior != "Isolated") {
    throw unsupported(fmt::format("the Split behavior {}", excerpt(behavior)));
  }
  return rule;
}

void read_pre_tokenizer(const json& step, std::vector<SplitRule>& rules, bool& byte_level) {
  if (step.is_null()) return;
  const std::string type = text(step, "type");
  if (byte_level) throw unsupported(fmt::format("the {} pre-tokenizer after ByteLevel", excerpt(type)));
  if (rules.size() > kMaxDepth) throw unsupported(fmt::format("over {} pre-tokenizers", kMaxDepth));
  if (type == "Sequence") {
    for (const json& inner : step.at("pretokenizers")) read_pre_tokenizer(inner, rules, byte_level);
  } else if (type == "Split") {
    rules.push_back(read_split(step));
  } else if (type == "Digits") {
    rules.push_back({setting(step, "individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)"});
  } else if (type == "ByteLevel") {
    if (setting(step, "add_prefix_space", false)) throw unsupported("add_prefix_space");
    if (setting(step, "use_regex", true)) rules.push_back({std::string(kGpt2Words)});
    byte_level = true;
  } else {
    throw unsupported(fmt::format("the {} pre-tokenizer", excerpt(type)));
  }
}

// Qwen leaves <tool_call> and <think> unmarked so that decoding shows them, yet they shape a turn as much as
// special tokens do. Their brackets tell them from added words and runs of spaces.
bool is_tag(std::string_view token) {
  return token.size() > 2 &&
         ((token.front() == '<' && token.back() == '>') || (token.front() == '[' && token.back() == ']'));
}

AddedToken read_added_token(const json& entry, Vocabulary& vocabulary) {
  AddedToken token{.text = text(entry, "content")};
  if (setting(entry, "single_word", false)) {
    throw unsupported(fmt::format("single_word, on the added token {}", excerpt(token.text)));
  }
  const bool special = setting(entry, "special", false);
  token.kind = special ? TokenKind::kControl : is_tag(token.text) ? TokenKind::kTag : TokenKind::kText;
  token.normalized = setting(entry, "normalized", !special);
  token.strips_left = setting(entry, "lstrip", false);
  token.strips_right = setting(entry, "rstrip", false);
  const auto id = entry.at("id").get<std::int64_t>();
  vocabulary.add_token(id, token.text, token.kind);
  token.id = static_cast<Token>(id);
  return token;
}

// A user's byte must never become a control token, which unk_token nearly always is.
void check_bytes(const Vocabulary& vocabulary, bool has_unknown_token) {
  for (int byte = 0; byte <= 0xF4; ++byte) {
    if (byte == 0xC0 || byte == 0xC1) continue;  // Like those above 0xF4, these never occur in UTF-8.
    const std::optional<Token> token = vocabulary.find_piece(std::string(1, static_cast<char>(byte)));
    if (token ? vocabulary.kind(*token) != TokenKind::kText : has_unknown_token) {
      throw unsupported(
          fmt::format("{} for the byte {:#04x}", token ? "a control token" : "unk_token", byte));
    }
  }
}

TokenizerFile parse(std::istream& stream) {
  TokenizerFile file;
  TableReader tables(file.vocabulary);
  const json root = json::parse(stream, std::ref(tables));
  const json& model = root.at("model");
  check_model(model);
  read_normalizer(member(root, "normalizer"), file.normal_form);
  bool byte_level = false;
  read_pre_tokenizer(member(root, "pre_tokenizer"), file.split_rules, byte_level);
  if (!byte_level) throw unsupported("BPE without the ByteLevel pre-tokenizer");

  if (!tables.well_formed() || !model.at("vocab").is_object() || !model.at("merges").is_array() ||
      file.vocabulary.size() == 0) {
    throw damaged("its vocabulary or its merges are malformed");
  }
  file.merges = tables.merges();
  file.whole_words = setting(model, "ignore_merges", false);
  for (const json& entry : member(root, "added_tokens")) {
    file.added_tokens.push_back(read_added_token(entry, file.vocabulary));
  }
  check_bytes(file.vocabulary, !member(model, "unk_token").is_null());
  return file;
}

}  // namespace

TokenizerFile read_tokenizer_file(const std::filesystem::path& path) {
  const auto unreadable = [](const std::error_code& error) {
    return ModelError(fmt::format(
        "cannot be read: {}.\nCheck the model's folder, or download the model again.", error.message()));
  };
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw unreadable({errno, std::generic_category()});
  try {
    return parse(stream);
  } catch (const std::ios_base::failure& error) {
    throw unreadable(error.code());
  } catch (const json::parse_error& error) {
    throw damaged(fmt::format("it stops being JSON at byte {}", error.byte));
  } catch (const json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.NAME] cause"
    throw damaged(message.substr(message.find(' ') + 1, 100));
  }
}

}  // namespace longreach::models
