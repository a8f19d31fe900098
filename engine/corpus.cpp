#include "engine/answer/answerer.h"
#include "engine/corpus_parts.h"

namespace longreach {

Corpus::Corpus(const Model& model, std::vector<Document> documents, ReaderOptions options)
    : parts_(std::make_unique<Parts>(model.parts(), std::move(options))) {
  parts_->add({Step::Kind::kLoad, std::move(documents)});
}

Corpus::~Corpus() = default;

std::int64_t Corpus::tokens() const { return parts_->tokens(); }

std::int64_t Corpus::tokens_needed(std::string_view question) const {
  return tokens() + scratch_tokens(*parts_, question);
}

void Corpus::plan_images(EngineOptions& options) const {
  const ImageLoad load = parts_->image_load();
  options.image_pixels = load.most_pixels;
  options.later_ram_bytes += load.bytes;
}

std::int64_t Corpus::question_tokens(std::string_view question) const {
  return std::ssize(parts_->encode_question(question).tokens);
}

}  // namespace longreach
