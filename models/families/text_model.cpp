#include "models/families/text_model.h"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "models/error.h"
#include "models/families/bert.h"
#include "models/json_file.h"
#include "models/printable.h"
#include "models/text/encoder_normalizers.h"

namespace longreach::models {
namespace {

// What BERT was trained on. It bounds the workspace.
constexpr std::int64_t kMaxEncoderTokens = 512;

// What the files beside config.json say of the texts.
struct TextSettings {
  std::string query_prefix, passage_prefix;
  bool lowers = false;
};

// E5's files do not say that it needs prefixes, so its name must. In the hub's cache, that is two folders up.
bool is_named_e5(const std::string& name_or_folder) {
  std::error_code ignored;
  std::filesystem::path path = std::filesystem::absolute(name_or_folder, ignored).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  if (path.parent_path().filename() == "snapshots") path = path.parent_path().parent_path();
  std::string words = ' ' + lower_case(path.filename().string()) + ' ';
  std::ranges::replace_if(
      words, [](unsigned char byte) { return std::isalnum(byte) == 0; }, ' ');
  return words.find(" e5 ") != std::string::npos;
}

// The folder of the pooling module. Unit vectors are made with or without a Normalize.
std::string read_modules(const std::filesystem::path& file) {
  const nlohmann::json modules =
      parse_json(fmt::format(R"({{"list":{}}})", read_small_file(file)), file).at("list");
  std::vector<std::string> kinds, folders;
  for (const nlohmann::json& module : modules) {
    const auto text = [&](const char* key) {
      if (!module.contains(key) || !module[key].is_string()) throw_damaged(file, "has a malformed module");
      return module[key].get<std::string>();
    };
    const std::string type = text("type");
    kinds.push_back(type.starts_with("sentence_transformers.") ? type.substr(type.rfind('.') + 1)
                                                               : type + '?');
    folders.push_back(text("path"));
  }
  const std::string chain = fmt::format("{}", fmt::join(kinds, ", "));
  if ((chain != "Transformer, Pooling" && chain != "Transformer, Pooling, Normalize") ||
      !folders[0].empty()) {
    throw ModelError(
        fmt::format("{} lists the modules [{}].\nChoose an embedder with a Transformer in its top folder, a "
                    "Pooling, and at most a "
                    "Normalize.",
                    file.string(), printable(chain)));
  }
  return folders[1];
}

// Older files have a flag for each mode, and newer ones name it.
TextEncoderConfig::Pooling read_pooling(const ConfigKeys& keys, const TextSettings& settings) {
  constexpr std::string_view kReason = "only the first token alone, or the mean alone, is supported";
  if (!keys.flag("include_prompt", true) && !(settings.query_prefix + settings.passage_prefix).empty())
    keys.refuse("include_prompt", "pooling without the prefix is not supported");
  const std::vector<std::string> modes = keys.texts("pooling_mode");
  bool first = keys.flag("pooling_mode_cls_token", false);
  if (!modes.empty()) {
    first = modes[0] == "cls";
    if (modes.size() > 1 || (!first && modes[0] != "mean")) keys.refuse("pooling_mode", kReason);
  } else {
    for (const char* key : {"pooling_mode_max_tokens", "pooling_mode_mean_sqrt_len_tokens",
                            "pooling_mode_weightedmean_tokens", "pooling_mode_lasttoken"}) {
      if (keys.flag(key, false)) keys.refuse(key, kReason);
    }
    if (keys.flag("pooling_mode_mean_tokens", !first) == first)
      keys.refuse("pooling_mode_mean_tokens", kReason);
  }
  return first ? TextEncoderConfig::Pooling::kFirstToken : TextEncoderConfig::Pooling::kMean;
}

// From config_sentence_transformers.json.
void read_prompts(const ConfigKeys& keys, bool reranks, TextSettings& settings) {
  if (keys.has("truncate_dim")) keys.refuse("truncate_dim", "shortened embeddings are not supported");
  const std::optional<ConfigKeys> prompts = keys.section("prompts");
  if (!prompts) return;
  const std::string usual = prompts->text(keys.text("default_prompt_name", ""), "");
  if (reranks && !usual.empty()) keys.refuse("default_prompt_name", "a reranker's prompt is not supported");
  const auto first_of = [&](std::initializer_list<const char*> names) {
    const auto* name =
        std::ranges::find_if(names, [&](const char* key) { return !prompts->text(key, "").empty(); });
    return name == names.end() ? usual : prompts->text(*name, "");
  };
  settings.query_prefix = first_of({"query"});
  settings.passage_prefix = first_of({"document", "passage", "corpus"});
}

// Also gives `config` its length and its pooling.
TextSettings read_text_settings(ModelFiles& files, const DownloadProgress& progress,
                                TextEncoderConfig& config) {
  TextSettings settings;
  if (const auto file = files.find("config_sentence_transformers.json", progress))
    read_prompts(ConfigKeys(*file), config.reranks(), settings);

  std::int64_t length = kMaxEncoderTokens;
  if (const auto file = files.find("tokenizer_config.json", progress)) {
    const ConfigKeys keys(*file);
    if (keys.text("truncation_side", "right") != "right")
      keys.refuse("truncation_side", "expected \"right\"");
    // For no limit, transformers writes 1e30.
    length = static_cast<std::int64_t>(
        std::clamp<double>(keys.number("model_max_length", kMaxEncoderTokens), 0, kMaxEncoderTokens));
  }
  if (const auto file = files.find("sentence_bert_config.json", progress)) {
    const ConfigKeys keys(*file);
    length = keys.size("max_seq_length", length, INT32_MAX);
    settings.lowers = keys.flag("do_lower_case", false);
  }
  config.length = std::min({config.length, length, kMaxEncoderTokens});
  if (config.reranks()) return settings;

  if ((settings.query_prefix + settings.passage_prefix).empty() && is_named_e5(files.name())) {
    settings.query_prefix = "query: ";
    settings.passage_prefix = "passage: ";
  }
  const std::string folder = read_modules(files.require("modules.json", progress));
  config.pooling = read_pooling(ConfigKeys(files.require(folder + "/config.json", progress)), settings);
  return settings;
}

EncoderTokenizer read_encoder_tokenizer(const std::filesystem::path& file, const TextEncoderConfig& config) {
  EncoderTokenizer tokenizer(file);
  const auto refuse = [&](const std::string& fault) {
    throw ModelError(fmt::format("{} {}.\nCheck that it belongs to this model.", file.string(), fault));
  };
  if (tokenizer.size() > config.vocabulary)
    refuse(fmt::format("has {} ids, but vocab_size is {}", tokenizer.size(), config.vocabulary));
  if (tokenizer.special_tokens() >= config.length) {
    refuse(fmt::format("adds {} special tokens, but the model's length is {}", tokenizer.special_tokens(),
                       config.length));
  }
  if (tokenizer.has_second_segment() && config.token_types < 2)
    refuse("has two token types, but type_vocab_size is 1");
  return tokenizer;
}

}  // namespace

struct TextModel::Impl {
  // The weights are fetched last, so that a model is refused before the long download.
  Impl(ModelFiles files, const DownloadProgress& progress)
      : name(files.name()),
        bert(read_bert(ConfigKeys(files.require("config.json", progress)))),
        settings(read_text_settings(files, progress, bert.encoder)),
        tokenizer(read_encoder_tokenizer(files.require("tokenizer.json", progress), bert.encoder)),
        tensors(files, progress) {
    tensors.rename(bert.tensor_prefix, "");
    TextEncoder::check(bert.encoder, tensors);
    identity = hash();
  }

  std::string hash() const {
    const TextEncoderConfig& config = bert.encoder;
    Fingerprint fingerprint;
    fingerprint.add(config.hidden_size, config.layers, config.first_position, config.length,
                    config.norm_epsilon, config.pooling, config.reranks(), settings.lowers,
                    tokenizer.digest());
    config.layer.add_to(fingerprint);
    fingerprint.add(settings.query_prefix).add(settings.passage_prefix).add(tensors.sample());
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    SHA256(reinterpret_cast<const unsigned char*>(fingerprint.bytes().data()), fingerprint.bytes().size(),
           digest.data());
    return fmt::format("{:02x}", fmt::join(std::span(digest).first(digest.size() / 2), ""));
  }

  // White space at either end is dropped, or XLM-R's tokenizer might make a token of it.
  std::string prepare(std::string prefix, std::string_view text) const {
    const std::string_view whole = strip_white_space(prefix.append(text));
    return settings.lowers ? lower_case(whole) : std::string(whole);
  }

  std::string name;
  BertConfig bert;
  TextSettings settings;
  EncoderTokenizer tokenizer;
  TensorFiles tensors;
  std::string identity;
};

TextModel::TextModel(const std::string& name_or_folder, const DownloadProgress& progress)
    : impl_(std::make_unique<Impl>(ModelFiles(name_or_folder), progress)) {}

TextModel::TextModel(TextModel&&) noexcept = default;
TextModel& TextModel::operator=(TextModel&&) noexcept = default;
TextModel::~TextModel() = default;

bool TextModel::reranks() const { return impl_->bert.encoder.reranks(); }
std::int64_t TextModel::outputs() const { return impl_->bert.encoder.outputs(); }
const std::string& TextModel::identity() const { return impl_->identity; }

const std::string& TextModel::name() const { return impl_->name; }

std::int64_t TextModel::length() const { return impl_->bert.encoder.length; }

EncoderInput TextModel::query(std::string_view text) const {
  return impl_->tokenizer.encode(impl_->prepare(impl_->settings.query_prefix, text), length());
}

EncoderInput TextModel::passage(std::string_view text) const {
  return impl_->tokenizer.encode(impl_->prepare(impl_->settings.passage_prefix, text), length());
}

EncoderInput TextModel::plain(std::string_view text) const {
  return impl_->tokenizer.encode(impl_->prepare("", text), length());
}

EncoderInput TextModel::pair(std::string_view query, std::string_view passage) const {
  return impl_->tokenizer.encode(impl_->prepare("", query), impl_->prepare("", passage), length());
}

TextModel::Bytes TextModel::bytes(const kernels::Footprint& device,
                                  std::optional<kernels::DType> type) const {
  return TextEncoder::bytes(impl_->bert.encoder, device, type.value_or(device.fastest_weights()));
}

std::unique_ptr<TextEncoder> TextModel::load(kernels::Device& device,
                                             std::optional<kernels::DType> type) const {
  return std::make_unique<TextEncoder>(impl_->bert.encoder, impl_->tensors, device,
                                       type.value_or(device.fastest_weights()));
}

}  // namespace longreach::models
