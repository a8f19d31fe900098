#include "engine/reader.h"

#include <algorithm>

#include "engine/api/generate.h"
#include "engine/api/map_reduce.h"
#include "engine/executor/engine_impl.h"
#include "engine/survey.h"

namespace longreach {
namespace {

// Beyond this, a step's arithmetic takes longer than its reading of the weights.
constexpr std::int64_t kSurveyBatch = 12;

// Returns the tokens that it takes.
std::int64_t make_room(const Survey& survey, std::int64_t batch, EngineOptions& options) {
  const auto [sections, section_tokens, scratch_tokens, ram_bytes] = needs_of(survey);
  options.batch = std::max(options.batch, std::min(batch, sections));
  options.batch_tokens = std::max(options.batch_tokens, section_tokens);
  options.later_ram_bytes = std::max(options.later_ram_bytes, ram_bytes);
  return scratch_tokens;
}

// An unplanned corpus has no encoders of its own.
Query query_on(const Transcript& corpus, std::string_view question,
               const std::shared_ptr<const Encoders>& encoders) {
  Query query = corpus.query(question);
  if (encoders != corpus.encoders) query.topic = topic_of({}, question, classifier_of(encoders));
  query.attached = corpus.pictures_named_in(question);  // None has come with the question.
  settle_intent(corpus, query);
  return query;
}

}  // namespace

Corpus::Corpus(const Model& model, std::vector<Document> documents, ReaderOptions options)
    : impl_(std::make_unique<Impl>(model, std::move(options))) {
  require_sensible(impl_->options);
  impl_->add({Span::Kind::kLoad, std::move(documents)});
}

Corpus::~Corpus() = default;

std::int64_t Corpus::tokens() const { return impl_->tokens(); }

std::int64_t Corpus::tokens_needed(std::string_view question) const {
  return tokens() + scratch_tokens(*impl_, impl_->query(question));
}

std::int64_t Corpus::plan_questions(std::span<const std::string> questions, std::int64_t batch,
                                    EngineOptions& options, const Observer& observer) {
  Impl& text = *impl_;
  text.mode = choose_mode(text.source, options, text.options, document_tokens(text));
  if (needs_encoders(text) || (text.options.whole == true && document_tokens(text) > 0))
    load_encoders(options, observer);
  text.encoders = options.encoders;

  const AttentionSettings settings = settle(options.attention, text.model.config.trained_length);
  ReaderOptions reader = text.options;
  reader.mode = text.mode.mode;
  std::int64_t scratch = 0;
  std::int64_t lookups = 0;
  for (const std::string& question : questions) {
    const Query query = query_on(text, question, text.encoders);
    if (takes_survey(text, query, reader.whole, retrieval_on(text, query, settings, reader))) {
      const Survey survey = survey_on(text, query, settings.trained_length);
      scratch = std::max(scratch, make_room(survey, std::min(batch, kSurveyBatch), options));
      continue;
    }
    ++lookups;
    options.batch_tokens = std::max(options.batch_tokens, scratch_tokens(text, query));
  }
  scratch = std::max(scratch, options.batch_tokens);
  options.batch = std::max(options.batch, std::min(batch, lookups));
  // Short prompts start alike.
  if (lookups > 1) options.recent_pages = std::max(options.recent_pages, kRecentPagesOfOne);
  text.searched = lookups > 0 || questions.empty();
  if (!text.searched) {
    options.kept_tokens = 0;
    return scratch;
  }
  if (mode().mode == Mode::kFull) return tokens() + scratch;
  // It keeps no page, but uses the store.
  options.kept_tokens = std::min(options.kept_tokens, kTokensPerPage);
  options.later_ram_bytes += kIndexRamPerByte * std::ssize(text.text);
  return kTokensPerPage + scratch;
}

bool Corpus::searched() const { return impl_->searched; }

const ModeChoice& Corpus::mode() const { return impl_->mode; }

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
  const std::unique_ptr<Index> index = retriever->make_index(corpus);
  const Mode mode = corpus.mode.mode;
  std::int64_t cached_tokens = 0;
};

std::int64_t reread_tokens(const Engine& engine, const ReaderOptions& options) {
  return reread_budget(engine.impl().config, options.reread, engine.attention().trained_length);
}

Reader::Reader(Engine& engine, const Corpus& corpus, const Observer& observer)
    : impl_(new Impl{engine, corpus.impl()}) {
  const Transcript& text = corpus.impl();
  require_fitting_reread(engine, text.options, corpus.tokens());
  if (!corpus.searched()) return;
  impl_->index->update(0);
  keep_rows(impl_->documents, impl_->index->stored_rows(impl_->mode == Mode::kFull ? corpus.tokens() : 0));
  if (impl_->mode == Mode::kFull) {
    impl_->cached_tokens = impl_->documents.keep(text.encoding.tokens, text.input(), observer);
  } else {
    keep_without_pages(impl_->documents, text.input(), observer);
  }
  embed_all(*impl_->index, observer);
}

Reader::~Reader() = default;

Answer Reader::ask(std::string_view question, const OnText& on_text, const Observer& observer) {
  return ask_all({std::string(question)}).next(on_text, observer);
}

Answers Reader::ask_all(std::vector<std::string> questions) {
  const std::size_t count = questions.size();
  auto make = [&reader = *impl_, questions = std::move(questions)](std::size_t index) {
    ReaderOptions options = reader.corpus.options;
    options.mode = reader.mode;
    if (!reader.corpus.searched) options.whole = true;
    if (!reader.corpus.encoders && !options.whole) options.whole = false;  // No room is planned for a survey.
    OfflineRequest offline = offline_request(
        reader.corpus, query_on(reader.corpus, questions[index], reader.engine.impl().encoders),
        reader.engine, reader.documents, *reader.index, options);
    offline.answer.cached_tokens = reader.cached_tokens;
    return offline;
  };
  return Answers(std::make_unique<Answers::Impl>(make_runner(impl_->engine), count, std::move(make)));
}

std::int64_t plan_survey(const Corpus& corpus, std::string_view question, EngineOptions& options) {
  if (document_tokens(corpus.impl()) > 0) load_encoders(options);
  return make_room(survey_on(corpus.impl(), query_on(corpus.impl(), question, options.encoders), {}),
                   kSurveyBatch, options);
}

Answer survey(Engine& engine, const Corpus& corpus, std::string_view question, const OnText& on_text,
              const Observer& observer) {
  Survey asked = survey_on(corpus.impl(), query_on(corpus.impl(), question, engine.impl().encoders),
                           engine.attention().trained_length);
  asked.encoders = engine.impl().encoders;
  require_fitting_reread(engine, corpus.impl().options, corpus.tokens());
  return run_survey(asked, *make_runner(engine), on_text, observer).answer;
}

}  // namespace longreach
