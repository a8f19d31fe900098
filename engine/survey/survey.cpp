#include "engine/survey.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "engine/answer/answerer.h"
#include "engine/corpus_parts.h"
#include "engine/survey/listing.h"
#include "engine/survey/notes.h"
#include "engine/vision/marks.h"

namespace longreach {
namespace {

// A small model lists what it meets first, and little of the rest, so lists are drawn from short sections.
constexpr std::int64_t kListSectionTokens = 512;
// What one section may say: a dozen items, or a paragraph.
constexpr std::int64_t kListTokens = 256;
constexpr std::int64_t kNoteTokens = 128;
// The template and the instructions.
constexpr std::int64_t kFramingTokens = 256;
// Beyond this, a step's arithmetic takes longer than its reading of the weights.
constexpr std::int64_t kBatch = 12;
// For each token that a section may say: its text in a string that grows, and the items or the group made of
// it.
constexpr std::int64_t kRamPerNoteToken = 24;

std::int64_t section_tokens(const ReaderOptions& options, std::string_view question, std::int64_t budget) {
  return asks_for_list(question) ? options.reread.value_or(std::min(budget, kListSectionTokens)) : budget;
}

std::int64_t summary_tokens(const Transcript& corpus, std::string_view question) {
  return std::min(corpus.answer_limit(corpus.encode_question(question)), kLongestSummary);
}

class Survey {
 public:
  Survey(Engine& engine, const Transcript& corpus, std::string_view question, const Observer& observer)
      : engine_(engine), corpus_(corpus), question_(question), observer_(observer) {}

  Answer list(const OnText& on_text) && {
    Listing listing(map_, question_);
    const std::vector<Extent> stretches = listing.without_routine(coverage_.routine_tokens);
    const std::vector<Section> sections = cut_sections({map_.text, map_.token_starts, stretches}, budget_);
    const std::vector<Note> notes = go_through(sections, kListTokens);
    std::vector<Section> overlooked;
    for (std::size_t i = 0; i < sections.size(); ++i) {
      listing.add(sections[i], notes[i]);
      if (Section sentences = listing.overlooked(sections[i]); !sentences.empty())
        overlooked.push_back(std::move(sentences));
    }
    const std::vector<Note> more = ask(overlooked.size(), kNoteTokens, [&](std::size_t i) {
      return corpus_.reread_prompt(overlooked[i], question_);
    });
    for (std::size_t i = 0; i < more.size(); ++i) listing.add(overlooked[i], more[i]);
    coverage_.contributing = std::ranges::count_if(sections, std::bind_front(&Listing::draws_on, &listing));
    finish_reading();

    Answer answer = blank_answer();
    for (const auto& [text, source] : listing.items()) {
      const std::string line = fmt::format("{}- {}", answer.text.empty() ? "" : "\n", text);
      const auto tokens = std::ssize(corpus_.model.tokenizer.encode(line));
      answer.complete = answer.generated_tokens + tokens <= corpus_.options.sampling.max_tokens;
      if (!answer.complete) break;
      answer.text += line;
      answer.generated_tokens += tokens;
      answer.sources.push_back(corpus_.source_of(source));
    }
    if (!answer.text.empty()) on_text(answer.text);
    return answer;
  }

  Answer combine(const OnText& on_text) && {
    const std::vector<Section> sections = cut_sections(map_, budget_);
    const Terms asked = terms_of(question_);
    std::vector<Note> notes;
    for (std::size_t i = 0; Note & note : go_through(sections, kNoteTokens)) {
      const Section& section = sections[i++];
      if (is_picture(section.front().of(map_.text)) ||
          Evidence(map_.text, section).source_of(terms_beyond(note.text, asked)))
        notes.push_back(std::move(note));
    }
    coverage_.contributing = std::ssize(notes);
    std::vector<std::string> groups = group(notes);
    while (groups.size() > 1)
      groups = group(ask(groups.size(), kNoteTokens, [&](std::size_t i) { return combining(groups[i]); }));
    finish_reading();

    Answer answer = blank_answer();
    if (groups.empty()) return answer;
    Context context(engine_, AttentionMode::kDense);
    const std::int64_t limit = summary_tokens(corpus_, question_);
    answer.limit = limit == kLongestSummary ? AnswerLimit::kLongest : corpus_.limit_behind(limit);
    Generation generation(corpus_.model, sampling(limit));
    if (corpus_.options.allow_loops) generation.detect_loops(std::nullopt);
    generation.run(context, combining(groups.front()), answer, on_text, observer_);
    return answer;
  }

  // What is said of a picture cannot be checked against any words, so each section's answer stands by itself.
  Answer enumerate(const OnText& on_text) && {
    const std::vector<Section> sections = cut_sections(map_, budget_);
    const std::vector<Note> notes =
        go_through(sections, std::min(corpus_.options.sampling.max_tokens, kListTokens));
    coverage_.contributing =
        std::ranges::count_if(notes, [](const Note& note) { return !is_blank(note.text); });
    finish_reading();

    Answer answer = blank_answer();
    for (std::size_t i = 0; i < sections.size(); ++i) {
      const std::string_view said = trimmed(notes[i].text);
      if (said.empty()) continue;
      const Source& source = answer.sources.emplace_back(corpus_.source_of(sections[i].front()));
      answer.text += fmt::format("{}- {}{}: {}", answer.text.empty() ? "" : "\n", source.file,
                                 source.page ? fmt::format(", page {}", *source.page) : "", said);
      answer.generated_tokens += std::ssize(corpus_.model.tokenizer.encode(said));
    }
    if (!answer.text.empty()) on_text(answer.text);
    return answer;
  }

 private:
  std::vector<Note> go_through(const std::vector<Section>& sections, std::int64_t limit) {
    std::vector<Note> notes = ask(sections.size(), limit, [&](std::size_t i) {
      observer_.progress({Stage::kIngest, {}, map_.token_at(sections[i].front().begin), map_.tokens()});
      return corpus_.reread_prompt(sections[i], question_);
    });
    coverage_.sections = std::ssize(sections);
    coverage_.cut = std::ranges::count_if(notes, &Note::cut);
    return notes;
  }

  void finish_reading() const { observer_.progress({Stage::kIngest, {}, map_.tokens(), map_.tokens()}); }

  Answer blank_answer() const {
    return {.context_tokens = map_.tokens(),
            .complete = true,
            .coverage = coverage_,
            .limit = corpus_.limit_behind(corpus_.options.sampling.max_tokens)};
  }

  SamplingOptions sampling(std::int64_t limit) const {
    SamplingOptions options = corpus_.options.sampling;
    options.max_tokens = limit;
    options.repetition_penalty = options.repetition_penalty.value_or(1);
    return options;
  }

  std::vector<Note> ask(std::size_t count, std::int64_t limit,
                        const std::function<std::vector<Token>(std::size_t)>& prompt) const {
    return take_notes(engine_, corpus_.model, sampling(limit), count, prompt, observer_);
  }

  // Joins neighbours, at least two at a time, into texts of about a section.
  std::vector<std::string> group(const std::vector<Note>& notes) const {
    std::vector<std::string> groups;
    std::int64_t tokens = 0;
    std::int64_t members = 0;
    for (const Note& note : notes) {
      const auto size = std::ssize(corpus_.model.tokenizer.encode(note.text));
      if (groups.empty() || (members > 1 && tokens + size > budget_)) {
        groups.emplace_back();
        tokens = members = 0;
      }
      groups.back().append(note.text).append("\n\n");
      tokens += size + 2;
      ++members;
    }
    return groups;
  }

  std::vector<Token> combining(std::string_view notes) const {
    return corpus_.message_tokens(
        fmt::format("These are notes on the parts of one text, in order.\n\n{}"
                    "Answer from all of the notes, for the text as a whole.\n{}",
                    notes, mark_question(question_)));
  }

  Engine& engine_;
  const Transcript& corpus_;
  std::string_view question_;
  const Observer& observer_;
  const PromptMap map_ = corpus_.map();
  const std::int64_t budget_ =
      section_tokens(corpus_.options, question_, reread_tokens(engine_, corpus_.options));
  Coverage coverage_{.tokens = map_.tokens()};
};

void require_sections(const Transcript& corpus) {
  if (corpus.extents.empty()) throw std::invalid_argument("--whole needs a file to go through.");
  if (corpus.options.reread == 0)
    throw std::invalid_argument("--whole reads sections of --reread tokens, so that cannot be 0.");
}

}  // namespace

std::int64_t plan_survey(const Corpus& corpus, std::string_view question, EngineOptions& options) {
  const Transcript& text = corpus.parts();
  require_sections(text);
  const std::int64_t budget = section_tokens(
      text.options, question,
      reread_budget(text.model.config, text.options, std::numeric_limits<std::int64_t>::max()));
  const std::int64_t each = std::clamp(text.tokens(), std::min(budget, 2 * kNoteTokens), budget) +
                            text.image_load().most_tokens + std::ssize(text.reread_prompt({}, question)) +
                            kFramingTokens + kListTokens;
  options.batch = std::max(options.batch, std::min(kBatch, text.tokens() / budget + 1));
  options.batch_tokens = std::max(options.batch_tokens, each);
  const std::int64_t notes = (text.tokens() / budget + 1) * kRamPerNoteToken;
  options.later_ram_bytes = std::max(
      options.later_ram_bytes,
      asks_for_list(question) ? notes * kListTokens + Wording::ram_bytes(text.map()) : notes * kNoteTokens);
  // Headings, and words that are cut anew, may add to a section.
  return each + std::min(budget, text.tokens()) + summary_tokens(text, question);
}

Answer survey(Engine& engine, const Corpus& corpus, std::string_view question, const OnText& on_text,
              const Observer& observer) {
  require_sections(corpus.parts());
  require_fitting_reread(corpus.parts().options, corpus.tokens(), *engine.attention().trained_length);
  Survey pass(engine, corpus.parts(), question, observer);
  if (2 * corpus.parts().image_load().tokens > corpus.tokens()) return std::move(pass).enumerate(on_text);
  return asks_for_list(question) ? std::move(pass).list(on_text) : std::move(pass).combine(on_text);
}

}  // namespace longreach
