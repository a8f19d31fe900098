#include "engine/reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/api/generate.h"
#include "engine/executor/engine_impl.h"

namespace longreach {

Corpus::Corpus(const Model& model, std::vector<Document> documents, ReaderOptions options)
    : impl_(std::make_unique<Impl>(model.impl(), std::move(options))) {
  require_sensible(impl_->options);
  impl_->add({Span::Kind::kLoad, std::move(documents)});
}

Corpus::~Corpus() = default;

std::int64_t Corpus::tokens() const { return impl_->tokens(); }

std::int64_t Corpus::tokens_needed(std::string_view question) const {
  return tokens() + scratch_tokens(*impl_, impl_->query(question));
}

std::int64_t Corpus::plan_questions(std::span<const std::string> questions, std::int64_t batch,
                                    EngineOptions& options) const {
  std::int64_t most = tokens();
  for (const std::string& question : questions) most = std::max(most, tokens_needed(question));
  options.batch = std::max(options.batch, std::min(batch, std::ssize(questions)));
  options.batch_tokens = std::max(options.batch_tokens, most - tokens());
  return most;
}

void Corpus::plan_images(EngineOptions& options) const {
  const ImageLoad load = impl_->image_load;
  options.image_pixels = load.most_pixels;
  options.later_ram_bytes += load.bytes;
}

std::int64_t Corpus::question_tokens(std::string_view question) const {
  return std::ssize(impl_->encode_question(question).tokens);
}

struct Reader::Impl {
  Engine& engine;
  const Corpus::Impl& corpus;
  Context documents{engine, corpus.options.attention};
  const std::unique_ptr<Retriever> retriever = make_retriever(engine);
  std::int64_t cached_tokens = 0;
};

std::int64_t reread_tokens(const Engine& engine, const ReaderOptions& options) {
  return reread_budget(engine.impl().config, options.reread, engine.attention().trained_length);
}

Reader::Reader(Engine& engine, const Corpus& corpus, const Observer& observer)
    : impl_(new Impl{engine, corpus.impl()}) {
  const ReaderOptions& options = corpus.impl().options;
  const std::int64_t trained = *engine.attention().trained_length;
  require_fitting_reread(engine, options, corpus.tokens());
  if (!options.reread && corpus.tokens() > trained &&
      !plan_retrieval(engine, options, RereadWhen::kPruned, corpus.tokens())) {
    observer.warn(
        fmt::format("The text is past the trained length of {} tokens, and nothing is pruned, so nothing "
                    "will be reread. Add --reread {} for surer answers, with sources.",
                    trained, reread_tokens(engine, options)));
  }
  impl_->cached_tokens =
      impl_->documents.keep(corpus.impl().encoding.tokens, corpus.impl().input(), observer);
}

Reader::~Reader() = default;

Answer Reader::ask(std::string_view question, const OnText& on_text, const Observer& observer) {
  return ask_all({std::string(question)}).next(on_text, observer);
}

Answers Reader::ask_all(std::vector<std::string> questions) {
  const std::size_t count = questions.size();
  auto make = [&reader = *impl_, questions = std::move(questions)](std::size_t index) {
    Query query = reader.corpus.query(questions[index]);
    query.attached = reader.corpus.pictures_named_in(questions[index]);  // None has come with the question.
    OfflineRequest offline = offline_request(reader.corpus, std::move(query), reader.engine, reader.documents,
                                             RereadWhen::kPruned);
    offline.answer.cached_tokens = reader.cached_tokens;
    return offline;
  };
  return Answers(
      std::make_unique<Answers::Impl>(impl_->engine, impl_->retriever.get(), count, std::move(make)));
}

}  // namespace longreach
