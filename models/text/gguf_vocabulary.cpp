#include "models/text/gguf_vocabulary.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <set>

#include "models/text/bpe_tables.h"
#include "models/text/gguf_splits.h"
#include "models/text/tokenizer_file.h"
#include "models/text/tokenizer_json.h"

namespace longreach::models {
namespace {

using nlohmann::json;
using tokenizer_errors::damaged;
using tokenizer_errors::excerpt;
using tokenizer_errors::unsupported;
using tokenizer_json::setting;

enum class GgufTokenType : std::uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

// A file names one end token, or a few, where generation_config.json had a list. The rest are known by name.
constexpr auto kEndsOfTurns = std::to_array<std::string_view>(
    {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end|>",
     "<|return|>", "<|call|>", "<eos>", "<end_of_turn>", "<turn|>", "<|tool_response>", "</s>"});

// All that stands in angle brackets in a template.
std::set<std::string_view> tags_of_template(std::string_view source) {
  std::set<std::string_view> tags;
  for (std::size_t open = source.find('<'); open != std::string_view::npos;) {
    const std::size_t next = source.find_first_of("<>", open + 1);
    if (next != std::string_view::npos && source[next] == '>')
      tags.insert(source.substr(open, next + 1 - open));
    open = source.find('<', next);
  }
  return tags;
}

class GgufVocabularyReader {
 public:
  explicit GgufVocabularyReader(const GgufFile& gguf)
      : keys_(gguf.metadata()),
        types_(gguf.read_numbers("tokenizer.ggml.token_type")),
        scores_(gguf.read_numbers("tokenizer.ggml.scores")),
        size_(gguf.array_size("tokenizer.ggml.tokens")) {
    gguf.read_strings("tokenizer.ggml.tokens", [&](std::string_view text) { keep(text); });
    gguf.read_strings("tokenizer.ggml.merges", [&](std::string_view text) { keep(text); });
  }

  TokenizerFile read() {
    model_ = setting<std::string>(keys_, "tokenizer.ggml.model", "none");
    template_ = setting<std::string>(keys_, "tokenizer.chat_template", "");
    const bool adds_start_token = read_steps();
    if (size_ == 0 || (!types_.empty() && std::ssize(types_) < size_))
      throw damaged("it lacks tokens or their types");
    add_tokens();
    file_.merges = model_ == "llama" ? scored_merges() : listed_merges();
    file_.vocabulary.check_coverage(file_.vocabulary.alphabet() == Alphabet::kSentencePiece);
    const std::optional<Token> start = named("bos");
    file_.opening = adds_start_token && start ? spelling(*start) : "";
    return std::move(file_);
  }

  // The rest is for after read(), whose result they take as a tokenizer.

  // llama.cpp puts the start token before every chat, so some files leave it out of their template.
  std::string chat_template(const Tokenizer& tokenizer) const {
    const std::string start = tokenizer.opening().value_or("");
    const auto has = [&](std::string_view word) { return template_.find(word) != std::string::npos; };
    return template_.empty() || has("bos_token") || has(start) ? template_ : "{{ bos_token }}" + template_;
  }

  std::map<std::string, std::string> named_tokens() const {
    std::map<std::string, std::string> tokens;
    for (const auto& [key, name] : {std::pair("bos", "bos_token"), std::pair("eos", "eos_token"),
                                    std::pair("unknown", "unk_token"), std::pair("padding", "pad_token")}) {
      if (const auto token = named(key)) tokens[name] = spelling(*token);
    }
    return tokens;
  }

  std::vector<Token> stop_tokens(const Tokenizer& tokenizer) const {
    std::set<Token> stops = named_ends_;
    for (const char* key : {"eos", "eot", "eom"}) {
      if (const auto token = named(key)) stops.insert(*token);
    }
    // In gpt-oss's harmony format, <|end|> closes only one of the messages of a turn.
    if (const auto end = tokenizer.find("<|end|>"); end && tokenizer.find("<|return|>")) stops.erase(*end);
    return {stops.begin(), stops.end()};
  }

 private:
  void keep(std::string_view text) {
    strings_ += text;
    bounds_.push_back(static_cast<std::uint32_t>(strings_.size()));
  }

  // Of a token, or from size_ on, of a merge.
  std::string_view spelling(std::int64_t index) const {
    return std::string_view(strings_).substr(bounds_[index], bounds_[index + 1] - bounds_[index]);
  }

  // An id outside the vocabulary is how some files say that there is no such token.
  std::optional<Token> named(std::string_view name) const {
    const std::int64_t usual = model_ != "llama" ? -1 : name == "bos" ? 1 : name == "eos" ? 2 : -1;
    const json id = keys_.value(fmt::format("tokenizer.ggml.{}_token_id", name), json(usual));
    if (!id.is_number_integer()) throw damaged(fmt::format("its {}_token_id is no integer", name));
    const auto number = id.get<std::int64_t>();
    return number >= 0 && number < size_ ? std::optional(static_cast<Token>(number)) : std::nullopt;
  }

  GgufTokenType type_of(Token id) const {
    const double type = types_.empty() ? 1 : types_[id];
    return type >= 1 && type <= 6 ? static_cast<GgufTokenType>(static_cast<int>(type))
                                  : GgufTokenType::kNormal;
  }

  // Returns whether a text gets the start token.
  bool read_steps() {
    if (model_ != "gpt2" && model_ != "llama" && model_ != "gemma4")
      throw unsupported("the tokenizer model " + excerpt(model_));
    const auto scheme = setting<std::string>(keys_, "tokenizer.ggml.metaspace.prepend_scheme", "never");
    if (model_ != "llama" && scheme != "never") throw unsupported("the prepend_scheme " + excerpt(scheme));
    if (model_ == "gpt2") {
      GgufSplits splits = gguf_splits(setting<std::string>(keys_, "tokenizer.ggml.pre", "default"));
      file_.split_rules = std::move(splits.rules);
      file_.whole_words = splits.whole_words;
      return setting(keys_, "tokenizer.ggml.add_bos_token", splits.adds_start_token);
    }
    file_.vocabulary = Vocabulary(Alphabet::kSentencePiece);
    file_.normalization.marks_to_spaces = true;
    if (model_ == "gemma4") return true;  // Its first files say no by mistake.
    file_.normalization.leading_space = setting(keys_, "tokenizer.ggml.add_space_prefix", true);
    file_.strips_leading_space = file_.normalization.leading_space;
    return setting(keys_, "tokenizer.ggml.add_bos_token", true);
  }

  // The tokens that are found whole. Converters often mark a token of the chat format as normal, and a user's
  // text could then become it, so its looks and its use count too.
  std::vector<AddedToken> added_tokens() const {
    const std::set<std::string_view> in_template = tags_of_template(template_);
    const std::array special = {named("bos"), named("eos"), named("eot"), named("eom")};
    std::vector<AddedToken> tokens;
    for (Token id = 0; id < size_; ++id) {
      const std::string_view text = spelling(id);
      const GgufTokenType type = type_of(id);
      if (text.empty() || type == GgufTokenType::kUnused || type == GgufTokenType::kByte) continue;
      bool control = type == GgufTokenType::kControl || type == GgufTokenType::kUnknown;
      bool added = type != GgufTokenType::kNormal;
      if (kind_of_added(text, /*special=*/false) == TokenKind::kTag) {
        control |= std::ranges::count(special, id) > 0;
        control |= !added && text.size() > 4 && text.starts_with("<|") && text.ends_with("|>");
        // A shorter one, such as <s> or <=>, may be text.
        added |=
            text.size() > 4 && (in_template.contains(text) || std::ranges::count(kEndsOfTurns, text) > 0);
      }
      if (control || added) tokens.push_back({std::string(text), id, kind_of_added(text, control)});
    }
    count_html_as_text(tokens);
    return tokens;
  }

  // GGUF has no field for it, and llama.cpp too goes by the model's name.
  bool swallows_space_after_tokens() const {
    auto name = setting<std::string>(keys_, "general.name", "");
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    return name.find("phi-3") != std::string::npos || name.find("phi3") != std::string::npos;
  }

  void add_tokens() {
    file_.added_tokens = added_tokens();
    Vocabulary& vocabulary = file_.vocabulary;
    const bool swallows = swallows_space_after_tokens();
    auto added = file_.added_tokens.begin();
    for (Token id = 0; id < size_; ++id) {
      const std::string_view text = spelling(id);
      if (text.size() > kMaxPieceBytes) throw damaged(fmt::format("the token {} is too long", excerpt(text)));
      if (added == file_.added_tokens.end() || added->id != id) {
        const bool unused = text.empty() || type_of(id) == GgufTokenType::kUnused;
        unused ? vocabulary.add_unmergeable(id, "") : vocabulary.add_piece(id, text);
        continue;
      }
      // SentencePiece's merges may lead to or through an added word.
      const bool merges =
          vocabulary.alphabet() == Alphabet::kSentencePiece && added->kind == TokenKind::kText;
      merges ? vocabulary.add_piece(id, text) : vocabulary.add_unmergeable(id, text);
      vocabulary.add_token(id, text, added->kind);
      added->strips_right = swallows && text != "<unk>" && text != "<s>" && text != "<|endoftext|>";
      if (added->kind != TokenKind::kText && std::ranges::count(kEndsOfTurns, text) > 0)
        named_ends_.insert(id);
      ++added;
    }
  }

  std::vector<Merge> scored_merges() const {
    if (std::ssize(scores_) < size_ || std::ranges::any_of(scores_, [](double s) { return std::isnan(s); }))
      throw damaged("it lacks the scores of its tokens");
    return merges_by_score(std::span(scores_).first(size_), file_.vocabulary);
  }

  std::vector<Merge> listed_merges() const {
    const Vocabulary& vocabulary = file_.vocabulary;
    const std::int64_t count = std::ssize(bounds_) - 1 - size_;
    if (count == 0) throw damaged("it has no merges");
    std::vector<Merge> merges;
    merges.reserve(count);
    // Backwards, since of two for the same pair Bpe keeps the later, and llama.cpp the earlier.
    for (std::int64_t rank = count - 1; rank >= 0; --rank) {
      const std::string_view line = spelling(size_ + rank);
      const std::size_t space = line.find(' ', 1);
      if (space == std::string_view::npos)
        throw damaged(fmt::format("the merge {} is no pair", excerpt(line)));
      const auto left = spelled_bytes(line.substr(0, space), vocabulary.alphabet());
      const auto right = spelled_bytes(line.substr(space + 1), vocabulary.alphabet());
      if (!left || !right) continue;
      const auto first = vocabulary.find_piece(*left), second = vocabulary.find_piece(*right);
      const auto result = vocabulary.find_piece(*left + *right);
      if (first && second && result)
        merges.push_back({*first, *second, *result, static_cast<std::uint32_t>(rank)});
    }
    return merges;
  }

  const json& keys_;
  std::vector<double> types_, scores_;
  std::int64_t size_;
  std::string strings_;  // The tokens, and then the merges.
  std::vector<std::uint32_t> bounds_{0};
  std::string model_, template_;
  std::set<Token> named_ends_;
  TokenizerFile file_;
};

}  // namespace

GgufVocabulary read_gguf_vocabulary(const GgufFile& file) {
  GgufVocabularyReader reader(file);
  GgufVocabulary result{
      Tokenizer(file.path(), tokenizer_json::in_file(file.path(), [&] { return reader.read(); }))};
  tokenizer_json::in_file(file.path(), [&] {
    result.chat_template = reader.chat_template(result.tokenizer);
    result.named_tokens = reader.named_tokens();
    result.stop_tokens = reader.stop_tokens(result.tokenizer);
  });
  return result;
}

}  // namespace longreach::models
