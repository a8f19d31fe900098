#include "models/text/tokenizer_file.h"

#include <cerrno>
#include <fstream>
#include <utility>

#include <nlohmann/json.hpp>

#include "models/input_file.h"
#include "models/text/bpe_tables.h"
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

// Bounds the recursion over nested sequences and over their rules. Real files stay below 8 of either.
constexpr int kMaxDepth = 64;

// Takes the vocabulary and the merges from the parser one entry at a time. As JSON values they would need
// over ten times the memory.
class TableReader {
 public:
  explicit TableReader(BpeTables& tables) : tables_(tables) {}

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

 private:
  bool take_piece(const json& id) {
    if (id.is_number_integer()) tables_.add_piece(id.get<std::int64_t>(), spelling_);
    return id.is_number_integer();
  }

  // A merge is spelled ["left", "right"], or in older files "left right".
  bool take_merge(const json& merge) {
    if (merge.is_array() && merge.size() == 2) {
      tables_.add_merge(merge[0].get_ref<const std::string&>(), merge[1].get_ref<const std::string&>());
      return true;
    }
    return merge.is_string() && tables_.add_merge_line(merge.get_ref<const std::string&>());
  }

  BpeTables& tables_;
  bool in_model_ = false;
  bool well_formed_ = true;
  std::string table_;
  std::string spelling_;
};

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

TokenizerFile parse(std::istream& stream) {
  BpeTables tables;
  TableReader reader(tables);
  const json root = json::parse(stream, std::ref(reader));
  const json& model = root.at("model");
  check_model(model);

  const bool sentencepiece = setting(model, "byte_fallback", false);
  TokenizerFile file{
      .vocabulary = Vocabulary(sentencepiece ? Alphabet::kSentencePiece : Alphabet::kByteLevel),
      .whole_words = setting(model, "ignore_merges", false)};
  read_normalizer(member(root, "normalizer"), file.normalization);
  (sentencepiece ? read_sentencepiece_steps : read_byte_level_steps)(root, file);

  tables.fill(file.vocabulary);
  if (!reader.well_formed() || !model.at("vocab").is_object() || !model.at("merges").is_array() ||
      file.vocabulary.size() == 0) {
    throw damaged("its vocabulary or its merges are malformed");
  }
  file.merges = tables.merges(file.vocabulary);
  add_listed_tokens(member(root, "added_tokens"), file);
  // With every byte covered nothing is unknown, so fuse_unk has nothing to do.
  file.vocabulary.check_coverage(sentencepiece || !member(model, "unk_token").is_null());
  file.opening = read_opening(member(root, "post_processor"), file.vocabulary);
  return file;
}

}  // namespace

TokenizerFile read_tokenizer_file(const std::filesystem::path& path) {
  // This also refuses a named pipe, on which a stream would wait for ever.
  if (exists(path) && !is_directory(path)) InputFile(path).refuse_lfs_pointer();
  const auto unreadable = [](const std::error_code& error) {
    return ModelError(fmt::format(
        "cannot be read: {}.\nCheck the model's folder, or download the model again.", error.message()));
  };
  return tokenizer_json::in_file(path, [&] {
    std::ifstream stream(path, std::ios::binary);
    if (!stream) throw unreadable({errno, std::generic_category()});
    try {
      return parse(stream);
    } catch (const std::ios_base::failure& error) {
      throw unreadable(error.code());
    }
  });
}

}  // namespace longreach::models
