#include "engine/reader.h"

#include <fmt/core.h>

#include "engine/answer/answerer.h"
#include "engine/corpus_parts.h"

namespace longreach {

struct Reader::State {
  Engine& engine;
  const Corpus::Parts& corpus;
  Context documents{engine, corpus.options.attention};
  const Answerer answerer{engine, corpus.model, corpus.options.attention};
  std::int64_t cached_tokens = 0;

  bool rereads(std::int64_t prompt_tokens) const {
    if (corpus.extents.empty()) return false;
    return corpus.options.reread ? *corpus.options.reread > 0 : answerer.prunes(prompt_tokens);
  }
};

std::int64_t reread_tokens(const Engine& engine, const ReaderOptions& options) {
  return reread_budget(engine.parts().config, options, engine.parts().plan.settings.trained_length);
}

Reader::Reader(Engine& engine, const Corpus& corpus, const Observer& observer)
    : state_(new State{engine, corpus.parts()}) {
  const ReaderOptions& options = corpus.parts().options;
  const std::int64_t trained = engine.parts().plan.settings.trained_length;
  require_fitting_reread(options, corpus.tokens(), trained);
  if (!options.reread && corpus.tokens() > trained && !state_->rereads(corpus.tokens())) {
    observer.warn(
        fmt::format("The text is past the trained length of {} tokens, and nothing is pruned, so nothing "
                    "will be reread. Add --reread {} for surer answers, with sources.",
                    trained, reread_tokens(engine, options)));
  }
  state_->cached_tokens =
      state_->documents.keep(corpus.parts().encoding.tokens, corpus.parts().input(), observer);
}

Reader::~Reader() = default;

Answer Reader::ask(std::string_view question, const std::function<void(std::string_view)>& on_text,
                   const Observer& observer) {
  const Corpus::Parts& corpus = state_->corpus;
  const Inquiry inquiry{
      .question = question,
      .topic = std::string(question),
      .searched = corpus.extents,
      .attached = corpus.pictures_named_in(question),
      .seed = corpus.options.sampling.seed,
      .reread = state_->rereads(corpus.tokens() + std::ssize(corpus.encode_question(question).tokens)),
  };
  Answer answer{.cached_tokens = state_->cached_tokens};
  state_->answerer.answer(corpus, state_->documents, inquiry, answer, on_text, observer);
  return answer;
}

}  // namespace longreach
