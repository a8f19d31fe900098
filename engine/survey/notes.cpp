#include "engine/survey/notes.h"

#include <list>

#include "engine/answer/generation.h"
#include "engine/survey/items.h"

namespace longreach {
namespace {

struct Writer {
  Writer(Engine& engine, const Model::Parts& model, const SamplingOptions& sampling, Note& written)
      : context(engine, AttentionMode::kDense), generation(model, sampling), note(written) {}

  void take(std::span<const float> logits) {
    note.text += generation.pick(logits);
    note.cut = generation.over() && !generation.complete();
  }
  bool done() const { return generation.over() || repeats_itself(note.text); }

  Context context;
  Generation generation;
  Note& note;
};

}  // namespace

std::vector<Note> take_notes(Engine& engine, const Model::Parts& model, const SamplingOptions& sampling,
                             std::size_t count, const std::function<std::vector<Token>(std::size_t)>& prompt,
                             const Observer& observer) {
  std::vector<Note> notes(count);
  std::list<Writer> writers;
  for (std::size_t next = 0; next < count || !writers.empty();
       writers.remove_if(std::mem_fn(&Writer::done))) {
    if (next < count && std::ssize(writers) < engine.batch()) {
      Writer& writer = writers.emplace_back(engine, model, sampling, notes[next]);
      const std::vector<Token> tokens = prompt(next++);
      writer.generation.note_prompt(tokens);
      writer.take(writer.context.extend(tokens, observer));
      continue;
    }
    std::vector<Context::Move> moves;
    for (Writer& writer : writers)
      moves.push_back({&writer.context, writer.generation.token(), std::bind_front(&Writer::take, &writer)});
    Context::extend_together(moves, observer);
  }
  return notes;
}

}  // namespace longreach
