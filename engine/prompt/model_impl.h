#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "engine/model.h"
#include "engine/multimodal/image_registry.h"
#include "models/decoder/config.h"
#include "models/hub/files.h"
#include "models/text/chat_template.h"
#include "models/text/tokenizer.h"

namespace longreach {

struct GrammarCompiler;

struct Model::Impl {
  // What a checkpoint's tokenizer files, or a GGUF file's vocabulary, give.
  struct Text {
    models::Tokenizer tokenizer;
    models::ChatTemplate chat;
    std::vector<Token> stop_tokens;  // Beside those of the config.
  };

  Impl(models::ModelFiles opened, models::DecoderConfig decoder, Text text);

  models::ModelFiles files;
  models::DecoderConfig config;
  models::Tokenizer tokenizer;
  models::ChatTemplate chat;
  std::vector<Token> stop_tokens;
  ImageRegistry images;
  // The first Grammar makes it.
  mutable std::shared_ptr<GrammarCompiler> grammars;
  mutable std::once_flag grammars_started;
};

// With what the other files add to config.json.
models::DecoderConfig read_config(models::ModelFiles& files, const models::DownloadProgress& progress);

// `observer` must outlive the result.
models::DownloadProgress download_progress(const Observer& observer);

}  // namespace longreach
