#include "models/text/tokenizer_file.h"

#include <cerrno>
#include <system_error>
#include <utility>

#include <nlohmann/json.hpp>

#include "models/text/bpe_tables.h"
#include "models/text/json_cursor.h"
#include "models/text/tokenizer_errors.h"
#include "models/text/tokenizer_json.h"
#include "models/utf8.h"

namespace longreach::models {
namespace {

using nlohmann::json;
using tokenizer_errors::damaged;
using tokenizer_errors::excerpt;
using tokenizer_errors::unsupported;
using tokenizer_json::member;
using tokenizer_json::setting;
using tokenizer_json::text;

// Bounds the recursion over the rules of a pre-tokenizer. Real files have fewer than 8.
constexpr int kMaxSplitRules = 64;

ModelError malformed_tables() { return damaged("its vocabulary or its merges are malformed"); }

// It lasts until the cursor's next string.
std::string_view take_spelling(JsonCursor& cursor) {
  if (cursor.peek() != '"') throw malformed_tables();
  const std::string_view spelling = cursor.string();
  for (std::string_view rest = spelling; !rest.empty();) {
    const utf8::Character character = utf8::first(rest);
    if (character.status != utf8::Status::kValid) throw malformed_tables();
    rest.remove_prefix(character.size);
  }
  return spelling;
}

void take_piece(JsonCursor& cursor, BpeTables& tables) {
  const std::string spelling(take_spelling(cursor));
  cursor.expect(':');
  if (const int next = cursor.peek(); next != '-' && (next < '0' || next > '9')) throw malformed_tables();
  tables.add_piece(cursor.number<std::int64_t>(), spelling);
}

// A merge is spelled ["left", "right"], or in older files "left right".
void take_merge(JsonCursor& cursor, BpeTables& tables) {
  if (!cursor.accept('[')) {
    if (!tables.add_merge_line(take_spelling(cursor))) throw malformed_tables();
    return;
  }
  const std::string left(take_spelling(cursor));
  cursor.expect(',');
  tables.add_merge(left, take_spelling(cursor));
  cursor.expect(']');
}

void check_model(const json& model) {
  // The oldest files give no type.
  const auto type = setting<std::string>(model, "type", model.contains("merges") ? "BPE" : "untyped");
  if (type != "BPE") throw unsupported(fmt::format("the {} model", excerpt(type)));
  if (setting(model, "dropout", 0.0) != 0) throw unsupported("BPE dropout");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!setting<std::string>(model, affix, "").empty()) throw unsupported(affix);
  }
}

bool replaces(const json& step, std::string_view from, std::string_view to) {
  return text(step, "type") == "Replace" && setting<std::string>(step.at("pattern"), "String", "") == from &&
         text(step, "content") == to;
}

void read_normalizer(const json& normalizer, Normalization& steps) {
  if (normalizer.is_null()) return;
  const std::string type = text(normalizer, "type");
  if (type == "Sequence") {
    for (const json& step : normalizer.at("normalizers")) read_normalizer(step, steps);
  } else if (type == "Prepend" && text(normalizer, "prepend") == utf8::kSpaceMark && !steps.leading_space) {
    steps.leading_space = true;
  } else if (replaces(normalizer, " ", utf8::kSpaceMark)) {
    steps.marks_to_spaces = true;
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    if (steps.marks_to_spaces) throw unsupported(fmt::format("the {} normalizer after Replace", type));
    // A later form undoes an earlier one's composition, but not its loss of compatibility characters.
    steps.form = {.compatibility = type[2] == 'K' || (steps.form && steps.form->compatibility),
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
  if (rules.size() > kMaxSplitRules) throw unsupported(fmt::format("over {} pre-tokenizers", kMaxSplitRules));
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
  } else if (type == "Metaspace") {
    throw unsupported("Metaspace without byte_fallback");
  } else {
    throw unsupported(fmt::format("the {} pre-tokenizer", excerpt(type)));
  }
}

Metaspace read_metaspace(const json& step) {
  const std::string mark = text(step, "replacement");
  if (mark != utf8::kSpaceMark)
    throw unsupported(fmt::format("Metaspace with {} for a space", excerpt(mark)));
  if (!setting(step, "add_prefix_space", true)) return Metaspace::kNever;  // The older spelling.
  const auto scheme = setting<std::string>(step, "prepend_scheme", "always");
  if (scheme == "always") return Metaspace::kAlways;
  if (scheme == "first") return Metaspace::kFirst;
  if (scheme == "never") return Metaspace::kNever;
  throw unsupported(fmt::format("the prepend_scheme {}", excerpt(scheme)));
}

// Gemma's files split at spaces, after their normalizer has replaced every one.
bool splits_nothing(const json& step, const Normalization& normalization) {
  return normalization.marks_to_spaces && text(step, "type") == "Split" && !setting(step, "invert", false) &&
         setting<std::string>(step.at("pattern"), "String", "") == " ";
}

void read_sentencepiece_pre_tokenizer(const json& step, TokenizerFile& file) {
  if (step.is_null() || splits_nothing(step, file.normalization)) return;
  const std::string type = text(step, "type");
  if (type == "Sequence") {
    for (const json& inner : step.at("pretokenizers")) read_sentencepiece_pre_tokenizer(inner, file);
  } else if (type == "Metaspace" && !file.metaspace) {
    file.metaspace = read_metaspace(step);
    if (setting(step, "split", true)) file.split_rules.push_back({" [^ ]*"});
  } else {
    throw unsupported(fmt::format("the {} pre-tokenizer with byte_fallback", excerpt(type)));
  }
}

// Returns whether it drops a space at the start of a text. The vocabulary does the rest of its work.
bool read_sentencepiece_decoder(const json& step) {
  if (step.is_null()) return false;
  const std::string type = text(step, "type");
  if (type == "Sequence") {
    bool strips = false;
    for (const json& inner : step.at("decoders")) strips |= read_sentencepiece_decoder(inner);
    return strips;
  }
  if (type == "Metaspace") return read_metaspace(step) != Metaspace::kNever;
  if (type == "Strip" && text(step, "content") == " " && setting(step, "stop", 0) == 0) {
    if (const int count = setting(step, "start", 0); count <= 1) return count == 1;
  }
  if (type == "ByteFallback" || type == "Fuse" || replaces(step, utf8::kSpaceMark, " ")) return false;
  throw unsupported(fmt::format("the {} decoder", excerpt(type)));
}

void read_sentencepiece_steps(const json& root, TokenizerFile& file) {
  read_sentencepiece_pre_tokenizer(member(root, "pre_tokenizer"), file);
  if (!file.metaspace && !file.normalization.marks_to_spaces) {
    throw unsupported("byte_fallback without U+2581 for a space");
  }
  if (file.whole_words) throw unsupported("ignore_merges with byte_fallback");
  file.strips_leading_space = read_sentencepiece_decoder(member(root, "decoder"));
}

void read_byte_level_steps(const json& root, TokenizerFile& file) {
  if (file.normalization.marks_to_spaces || file.normalization.leading_space) {
    throw unsupported("the Prepend or Replace normalizer without byte_fallback");
  }
  bool byte_level = false;
  read_pre_tokenizer(member(root, "pre_tokenizer"), file.split_rules, byte_level);
  if (!byte_level) throw unsupported("BPE without the ByteLevel pre-tokenizer or byte_fallback");
}

// The text of the tokens that a post-processor puts before a single sequence.
std::string read_opening(const json& step, const Vocabulary& vocabulary) {
  const auto type = setting<std::string>(step, "type", "");
  std::string opening;
  if (type == "Sequence") {
    for (const json& inner : step.at("processors")) opening.insert(0, read_opening(inner, vocabulary));
  } else if (type == "RobertaProcessing" || type == "BertProcessing") {
    opening = vocabulary.bytes(step.at("cls").at(1).get<Token>());
  } else if (type == "TemplateProcessing") {
    for (const json& piece : step.at("single")) {
      if (!piece.contains("SpecialToken")) break;
      for (const json& id : step.at("special_tokens").at(text(piece.at("SpecialToken"), "id")).at("ids"))
        opening += vocabulary.bytes(id.get<Token>());
    }
  }
  return opening;
}

void add_listed_tokens(const json& entries, TokenizerFile& file) {
  for (const json& entry : entries) file.added_tokens.push_back(tokenizer_json::added_token(entry));
  count_html_as_text(file.added_tokens);
  auto token = file.added_tokens.begin();
  for (const json& entry : entries) {
    const auto id = entry.at("id").get<std::int64_t>();
    file.vocabulary.add_token(id, token->text, token->kind);
    token++->id = static_cast<Token>(id);
  }
}

TokenizerFile parse(const json& root, const BpeTables& tables, bool has_merges) {
  const json& model = root.at("model");
  check_model(model);

  const bool sentencepiece = setting(model, "byte_fallback", false);
  TokenizerFile file{
      .vocabulary = Vocabulary(sentencepiece ? Alphabet::kSentencePiece : Alphabet::kByteLevel),
      .whole_words = setting(model, "ignore_merges", false)};
  read_normalizer(member(root, "normalizer"), file.normalization);
  (sentencepiece ? read_sentencepiece_steps : read_byte_level_steps)(root, file);

  tables.fill(file.vocabulary);
  if (!has_merges || file.vocabulary.size() == 0) throw malformed_tables();
  file.merges = tables.merges(file.vocabulary);
  add_listed_tokens(member(root, "added_tokens"), file);
  // With every byte covered nothing is unknown, so fuse_unk has nothing to do.
  file.vocabulary.check_coverage(sentencepiece || !member(model, "unk_token").is_null());
  file.opening = read_opening(member(root, "post_processor"), file.vocabulary);
  return file;
}

}  // namespace

TokenizerFile read_tokenizer_file(const std::filesystem::path& path) {
  if (!exists(path) || is_directory(path)) {
    throw ModelError(
        fmt::format("{} cannot be read: {}.\nCheck the model's folder, or download the model again.",
                    path.string(), std::generic_category().message(exists(path) ? EISDIR : ENOENT)));
  }
  BpeTables tables;
  bool has_merges = false;
  // Another type of model has other tables, and is refused by name.
  const std::string settings = scan_tokenizer_json(path, [&](std::string_view key, JsonCursor& cursor) {
    if (key == "vocab" && cursor.accept('{')) {
      cursor.for_each_item('}', [&] { take_piece(cursor, tables); });
      return true;
    }
    if (key != "merges" || !cursor.accept('[')) return false;
    cursor.for_each_item(']', [&] { take_merge(cursor, tables); });
    return has_merges = true;
  });
  return tokenizer_json::in_file(path, [&] {
    const json root = json::parse(settings, nullptr, false);
    if (root.is_discarded()) throw damaged("it is not JSON");
    return parse(root, tables, has_merges);
  });
}

}  // namespace longreach::models
