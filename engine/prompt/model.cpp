#include "engine/prompt/model_impl.h"
#include "models/families/registry.h"
#include "models/text/gguf_vocabulary.h"

namespace longreach {
namespace {

models::TemplateCustoms customs_of(const std::optional<models::VisionConfig>& vision,
                                   const models::Tokenizer& tokenizer) {
  if (!vision) return {.plain_opening = tokenizer.opening()};
  return {vision->chat_template, vision->default_system, vision->content_as_parts, tokenizer.opening()};
}

models::TemplateFiles find_template_files(models::ModelFiles& files,
                                          const models::DownloadProgress& progress) {
  models::TemplateFiles found{
      files.find("tokenizer_config.json", progress), files.find("chat_template.jinja", progress),
      files.find("chat_template.json", progress), files.find("special_tokens_map.json", progress)};
  if (found.template_jinja)
    found.tool_use_jinja = files.find("additional_chat_templates/tool_use.jinja", progress);
  return found;
}

models::Tokenizer read_tokenizer(models::ModelFiles& files, const models::DownloadProgress& progress) {
  auto tokenizer =
      models::Tokenizer::from_checkpoint([&](const std::string& name) { return files.find(name, progress); });
  // Without any, `require` says why the usual file cannot be had.
  return tokenizer ? std::move(*tokenizer) : models::Tokenizer(files.require("tokenizer.json", progress));
}

models::GgufVocabulary read_vocabulary(models::ModelFiles& files, const models::DownloadProgress& progress) {
  return models::read_gguf_vocabulary(models::open_gguf_parts(files, progress).front());
}

Model::Impl::Text read_gguf_text(models::ModelFiles& files, const models::DownloadProgress& progress) {
  models::GgufVocabulary vocabulary = read_vocabulary(files, progress);
  const models::TemplateFiles own{.template_jinja = files.find("chat_template.jinja", progress)};
  models::ChatTemplate chat(own, {.source = own.template_jinja ? "" : std::move(vocabulary.chat_template),
                                  .plain_opening = vocabulary.tokenizer.opening(),
                                  .tokens = std::move(vocabulary.named_tokens)});
  return {std::move(vocabulary.tokenizer), std::move(chat), std::move(vocabulary.stop_tokens)};
}

Model::Impl::Text read_text(models::ModelFiles& files, const std::optional<models::VisionConfig>& vision,
                            const models::DownloadProgress& progress) {
  if (files.gguf(progress)) return read_gguf_text(files, progress);
  models::Tokenizer tokenizer = read_tokenizer(files, progress);
  models::ChatTemplate chat(find_template_files(files, progress), customs_of(vision, tokenizer));
  std::vector<Token> stop_tokens;
  // A tuned model's config often still names the end of a document, and only its tokenizer the end of a turn.
  if (const auto end = tokenizer.find(chat.eos_token().value_or(""))) stop_tokens.push_back(*end);
  if (const auto end = tokenizer.find(vision ? vision->stop_token : "")) stop_tokens.push_back(*end);
  return {std::move(tokenizer), std::move(chat), std::move(stop_tokens)};
}

}  // namespace

models::DownloadProgress download_progress(const Observer& observer) {
  return {.report =
              [&observer](std::string_view file, std::int64_t done, std::int64_t total) {
                observer.progress({Stage::kDownload, file, done, total});
              },
          .note = [&observer](std::string_view message) { observer.note(message); }};
}

models::DecoderConfig read_config(models::ModelFiles& files, const models::DownloadProgress& progress) {
  if (files.gguf(progress)) return models::read_gguf_config(models::open_gguf_parts(files, progress));
  const std::filesystem::path path = files.require("config.json", progress);
  models::DecoderConfig config = models::read_config(path, files.find("generation_config.json", progress));
  if (!config.vision) return config;
  for (const char* name : {"preprocessor_config.json", "processor_config.json"}) {
    if (const auto file = files.find(name, progress)) models::read_preprocessor(*file, *config.vision);
  }
  return config;
}

Model::Impl::Impl(models::ModelFiles opened, models::DecoderConfig decoder, Text text)
    : files(std::move(opened)),
      config(std::move(decoder)),
      tokenizer(std::move(text.tokenizer)),
      chat(std::move(text.chat)),
      stop_tokens(config.stop_tokens),
      images(config.vision ? &*config.vision : nullptr, config.unread_towers) {
  stop_tokens.insert(stop_tokens.end(), text.stop_tokens.begin(), text.stop_tokens.end());
}

Model::Model(const std::string& name, const Observer& observer) {
  const models::DownloadProgress progress = download_progress(observer);
  models::ModelFiles files(name);
  models::DecoderConfig config = read_config(files, progress);
  Impl::Text text = read_text(files, config.vision, progress);
  impl_ = std::make_unique<Impl>(std::move(files), std::move(config), std::move(text));
}

Model::~Model() = default;

std::string Model::why_text_alone() const { return impl_->images.why_text_alone(); }

bool Model::sees() const { return impl_->config.vision.has_value(); }

bool Model::takes_tools() const { return impl_->chat.mentions("tools"); }

std::vector<Token> Model::tokenize(std::string_view text) const { return impl_->tokenizer.encode(text); }

struct ModelTokenizer::Impl {
  models::Tokenizer tokenizer;
};

ModelTokenizer::ModelTokenizer(const std::string& name, const Observer& observer) {
  const models::DownloadProgress progress = download_progress(observer);
  models::ModelFiles files(name);
  impl_ = std::make_unique<Impl>(Impl{files.gguf(progress) ? read_vocabulary(files, progress).tokenizer
                                                           : read_tokenizer(files, progress)});
}

ModelTokenizer::~ModelTokenizer() = default;

std::vector<Token> ModelTokenizer::tokenize(std::string_view text) const {
  return impl_->tokenizer.encode(text);
}

}  // namespace longreach
