#include "models/text/encoder_tokenizer.h"

#include <algorithm>
#include <array>
#include <bit>

#include "models/json_file.h"
#include "models/text/encoder_normalizers.h"
#include "models/text/normalizer.h"
#include "models/text/tokenizer_json.h"
#include "models/utf8.h"

namespace longreach::models {
namespace {

using nlohmann::json;
using tokenizer_errors::damaged;
using tokenizer_errors::excerpt;
using tokenizer_json::member;
using tokenizer_json::setting;

ModelError unlike_bert(std::string_view feature) {
  return ModelError{fmt::format(
      "uses {}, which is not supported.\nChoose an encoder with a tokenizer like that of BERT or XLM-R.",
      feature)};
}

std::string kind_of_step(const json& step) { return setting<std::string>(step, "type", "none"); }

// Both call take(word) for each word, until it returns false.

void for_each_bert_word(std::string_view text, const auto& take) {
  std::size_t start = 0;
  for (std::size_t at = 0; at < text.size();) {
    const utf8::Character character = utf8::first(text.substr(at));
    const bool punctuation = is_bert_punctuation(character.code);
    if (punctuation || is_white_space(character.code)) {
      if (at > start && !take(text.substr(start, at - start))) return;
      if (punctuation && !take(text.substr(at, character.size))) return;
      start = at + character.size;
    }
    at += character.size;
  }
  if (start < text.size()) take(text.substr(start));
}

// Each word starts with U+2581. White space that is dropped makes no word of its own.
void for_each_marked_word(std::string_view text, bool drops_white_space, const auto& take) {
  std::string word;
  while (!text.empty()) {
    const utf8::Character character = utf8::first(text);
    const bool dropped = drops_white_space && is_white_space(character.code);
    if (dropped || character.code == ' ' || character.code == U'\u2581') {
      if (!word.empty() && !take(word)) return;
      word = dropped ? "" : utf8::kSpaceMark;
    } else {
      if (word.empty()) word = utf8::kSpaceMark;
      word += text.substr(0, character.size);
    }
    text.remove_prefix(character.size);
  }
  if (!word.empty()) take(word);
}

}  // namespace

EncoderTokenizer::EncoderTokenizer(const std::filesystem::path& tokenizer_json) {
  ScannedTokenizer scanned = scan_tokenizer(tokenizer_json);
  const json file = parse_json(scanned.settings, tokenizer_json);
  pieces_ = std::move(scanned.pieces);
  size_ = pieces_.size();
  digest_ = PieceTable::hash(scanned.settings);
  for (const double score : scanned.scores)
    digest_ = std::rotl(digest_, 7) * 31 + std::bit_cast<std::uint64_t>(score);
  tokenizer_json::in_file(tokenizer_json, [&] {
    read_model(file, std::move(scanned.scores));
    read_normalizer(member(file, "normalizer"));
    read_pre_tokenizer(member(file, "pre_tokenizer"));
    read_post_processor(member(file, "post_processor"));
  });
  digest_ ^= pieces_.digest();
}

void EncoderTokenizer::read_model(const json& file, std::vector<double> scores) {
  const json& model = file.at("model");
  // Old files do not name the type.
  const std::string usual = model.contains("merges") ? "BPE" : scores.empty() ? "WordPiece" : "Unigram";
  const std::string type = setting(model, "type", usual);
  if (type != "WordPiece" && type != "Unigram") throw unlike_bert(fmt::format("the model {}", excerpt(type)));
  if (size_ == 0 || std::ssize(scores) != (type == "Unigram" ? size_ : 0))
    throw damaged(fmt::format("it has no {} vocabulary", type));

  std::vector<std::string> special;
  for (const json& added : member(file, "added_tokens")) {
    special.push_back(tokenizer_json::text(added, "content"));
    if (!setting(added, "special", false))
      throw unlike_bert(fmt::format("the ordinary added token {}", excerpt(special.back())));
  }
  pieces_.index(special);

  if (type == "Unigram") {
    if (setting(model, "byte_fallback", false)) throw unlike_bert("byte_fallback");
    if (member(model, "unk_id").is_null()) throw unlike_bert("Unigram without an unknown token");
    model_ = Unigram(std::move(scores), special_token(model.at("unk_id")));
    return;
  }
  const std::string unknown = tokenizer_json::text(model, "unk_token");
  Token id = 0;
  while (id < size_ && pieces_.piece(id) != unknown) ++id;
  if (id == size_) throw damaged(fmt::format("its vocabulary lacks {}", excerpt(unknown)));
  model_ = WordPiece{id, setting<std::string>(model, "continuing_subword_prefix", "##"),
                     setting<std::size_t>(model, "max_input_chars_per_word", 100)};
}

void EncoderTokenizer::read_normalizer(const json& normalizer) {
  if (normalizer.is_null()) return;
  const std::string type = kind_of_step(normalizer);
  if (type == "Sequence") {
    for (const json& step : normalizer.at("normalizers")) read_normalizer(step);
  } else if (type == "BertNormalizer") {
    const bool lowers = setting(normalizer, "lowercase", true);
    normalizers_.emplace_back(BertNormalizer{setting(normalizer, "clean_text", true),
                                             setting(normalizer, "handle_chinese_chars", true),
                                             setting(normalizer, "strip_accents", lowers), lowers});
  } else if (type == "Precompiled") {
    normalizers_.emplace_back(
        PrecompiledNormalizer(tokenizer_json::text(normalizer, "precompiled_charsmap")));
  } else if (type == "Replace" && member(normalizer.at("pattern"), "Regex") == " {2,}") {
    normalizers_.emplace_back([content = tokenizer_json::text(normalizer, "content")](std::string_view text) {
      return replace_space_runs(text, content);
    });
  } else if (type == "Strip") {
    const bool left = setting(normalizer, "strip_left", true);
    const bool right = setting(normalizer, "strip_right", true);
    normalizers_.emplace_back(
        [=](std::string_view text) { return std::string(strip_white_space(text, left, right)); });
  } else {
    throw unlike_bert(fmt::format("the normalizer {}", excerpt(type)));
  }
}

void EncoderTokenizer::read_pre_tokenizer(const json& pre_tokenizer) {
  if (kind_of_step(pre_tokenizer) == "BertPreTokenizer") return;
  const json& steps = member(pre_tokenizer, "pretokenizers");
  const bool splits = steps.is_array() && steps.size() == 2 && kind_of_step(steps[0]) == "WhitespaceSplit";
  const json& last = splits ? steps[1] : pre_tokenizer;
  if (kind_of_step(last) != "Metaspace")
    throw unlike_bert(fmt::format("the pre-tokenizer {}", excerpt(kind_of_step(last))));
  if (tokenizer_json::text(last, "replacement") != utf8::kSpaceMark ||
      !setting(last, "add_prefix_space", true) ||
      setting<std::string>(last, "prepend_scheme", "always") != "always" || !setting(last, "split", true)) {
    throw unlike_bert("a Metaspace that does not start every word with U+2581");
  }
  words_ = splits ? Words::kWhitespaceAndMetaspace : Words::kMetaspace;
}

void EncoderTokenizer::read_post_processor(const json& processor) {
  const std::string type = kind_of_step(processor);
  if (type == "TemplateProcessing") {
    single_ = read_template(processor, "single", 1);
    pair_ = read_template(processor, "pair", 2);
    return;
  }
  if (type != "BertProcessing" && type != "RobertaProcessing")
    throw unlike_bert(fmt::format("the post-processor {}", excerpt(type)));
  const Token separator = special_token(processor.at("sep").at(1));
  pair_ = single_ = {{special_token(processor.at("cls").at(1))}, {}, {separator}};
  const bool bert = type == "BertProcessing";
  if (!bert) pair_.push_back({separator});
  pair_.push_back({.text = 1, .second_segment = bert});
  pair_.push_back({.token = separator, .second_segment = bert});
}

EncoderTokenizer::Template EncoderTokenizer::read_template(const json& processor, const char* key,
                                                           int texts) {
  Template slots;
  int seen = 0;
  int last_type = 0;
  for (const json& item : processor.at(key)) {
    const bool is_text = item.contains("Sequence");
    const json& fields = item.at(is_text ? "Sequence" : "SpecialToken");
    const std::string name = tokenizer_json::text(fields, "id");
    const int type = setting(fields, "type_id", 0);
    if (type < last_type || type > 1) throw unlike_bert("token types other than 0 and then 1");
    last_type = type;
    if (is_text) {
      if (name != (seen == 0 ? "A" : "B")) throw unlike_bert("a template with its texts out of order");
      slots.push_back({.text = seen++, .second_segment = type == 1});
      continue;
    }
    for (const json& id : processor.at("special_tokens").at(name).at("ids"))
      slots.push_back({.token = special_token(id), .second_segment = type == 1});
  }
  if (seen != texts) throw damaged(fmt::format("the template \"{}\" has {} texts", key, seen));
  if (!slots.front().token) throw unlike_bert("a template that does not start with a special token");
  return slots;
}

// An added token may lie beyond the pieces.
Token EncoderTokenizer::special_token(const json& id) {
  if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= INT32_MAX)
    throw damaged("the id of a special token is out of range");
  size_ = std::max(size_, id.get<std::int64_t>() + 1);
  return id.get<Token>();
}

std::int64_t EncoderTokenizer::special_tokens() const {
  return std::max(std::ssize(single_) - 1, std::ssize(pair_) - 2);
}

bool EncoderTokenizer::has_second_segment() const {
  return single_.back().second_segment || pair_.back().second_segment;
}

std::vector<Token> EncoderTokenizer::first_tokens(std::string_view text, std::int64_t count) const {
  std::string normal(NormalizedText(text, {}).text());
  for (const auto& normalize : normalizers_) normal = normalize(normal);
  std::vector<Token> tokens;
  const auto take = [&](std::string_view word) {
    std::visit([&](const auto& model) { model.cut(pieces_, word, tokens); }, model_);
    return std::ssize(tokens) < count;
  };
  if (words_ == Words::kBert) {
    for_each_bert_word(normal, take);
  } else {
    for_each_marked_word(normal, words_ == Words::kWhitespaceAndMetaspace, take);
  }
  tokens.resize(std::min(std::ssize(tokens), count));
  return tokens;
}

EncoderInput EncoderTokenizer::fill(const Template& slots, std::span<const std::vector<Token>> texts) {
  EncoderInput input;
  for (const Slot& slot : slots) {
    if (slot.second_segment && !input.second_segment) input.second_segment = std::ssize(input.tokens);
    if (slot.token) {
      input.tokens.push_back(*slot.token);
    } else {
      input.tokens.insert(input.tokens.end(), texts[slot.text].begin(), texts[slot.text].end());
    }
  }
  return input;
}

EncoderInput EncoderTokenizer::encode(std::string_view text, std::int64_t length) const {
  const std::int64_t room = length - (std::ssize(single_) - 1);
  std::array texts{first_tokens(text, room + 1)};
  const bool cut = std::ssize(texts[0]) > room;
  if (cut) texts[0].pop_back();
  EncoderInput input = fill(single_, texts);
  input.cut = cut;
  return input;
}

EncoderInput EncoderTokenizer::encode(std::string_view first, std::string_view second,
                                      std::int64_t length) const {
  const std::size_t room = length - (pair_.size() - 2);
  // The longer text gets an odd token of room. Past this, it is not worth finding which that is.
  const std::int64_t compared = 4 * length;
  std::array texts{first_tokens(first, compared), first_tokens(second, compared)};
  const bool first_is_longer = texts[0].size() > texts[1].size();
  std::vector<Token>& shorter = texts[first_is_longer ? 1 : 0];
  std::vector<Token>& longer = texts[first_is_longer ? 0 : 1];
  const bool cut = shorter.size() + longer.size() > room;
  shorter.resize(std::min(shorter.size(), room / 2));
  longer.resize(std::min(longer.size(), room - shorter.size()));
  EncoderInput input = fill(pair_, texts);
  input.cut = cut;
  return input;
}

}  // namespace longreach::models
