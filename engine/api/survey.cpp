#include "engine/survey.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "engine/api/generate.h"
#include "engine/mapreduce/listing.h"
#include "engine/prompt/prompt.h"

namespace longreach {
namespace {

// A small model lists what it meets first, and little of the rest, so lists are drawn from short sections.
constexpr std::int64_t kListSectionTokens = 512;
// What one section may say: a dozen items, or a paragraph.
constexpr std::int64_t kListTokens = 256;
constexpr std::int64_t kPartialTokens = 128;
// The template and the instructions.
constexpr std::int64_t kFramingTokens = 256;
// Beyond this, a step's arithmetic takes longer than its reading of the weights.
constexpr std::int64_t kBatch = 12;
// For each token that a section may say: its text in a string that grows, and the items or the group made of
// it.
constexpr std::int64_t kRamPerPartialToken = 24;

std::int64_t section_tokens(const ReaderOptions& options, std::string_view question, std::int64_t budget) {
  return asks_for_list(question) ? options.reread.value_or(std::min(budget, kListSectionTokens)) : budget;
}

std::int64_t summary_tokens(const Transcript& corpus, std::string_view question) {
  const std::int64_t limit = corpus.answer_limit(corpus.encode_question(question));
  return corpus.options.think ? limit : std::min(limit, kLongestSummary);
}

Query section_query(const Transcript& corpus, std::string_view question) {
  Query query = corpus.query(question);
  query.layout = corpus.layout(question, false);
  return query;
}

// Map: each section gets a partial answer. Reduce: those are listed, or combined by the model.
class MapReduce {
 public:
  MapReduce(Engine& engine, const Transcript& corpus, std::string_view question, const Observer& observer)
      : engine_(engine), corpus_(corpus), question_(question), observer_(observer) {}

  Answer list(const OnText& on_text) && {
    Listing listing(map_, question_);
    const std::vector<Extent> stretches = listing.without_routine(coverage_.routine_tokens);
    const std::vector<Section> sections = cut_sections({map_.text, map_.token_starts, stretches}, budget_);
    const std::vector<PartialAnswer> partials = go_through(sections, kListTokens);
    std::vector<Section> overlooked;
    for (std::size_t i = 0; i < sections.size(); ++i) {
      listing.add(sections[i], partials[i]);
      if (Section sentences = listing.overlooked(sections[i]); !sentences.empty())
        overlooked.push_back(std::move(sentences));
    }
    const std::vector<PartialAnswer> more =
        ask(overlooked.size(), kPartialTokens, [&](std::size_t i) { return mapping(overlooked[i]); });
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
      answer.sources.push_back(as_source(corpus_.excerpt(source)));
    }
    if (!answer.text.empty()) on_text(answer.text);
    return answer;
  }

  Answer combine(const OnText& on_text) && {
    const std::vector<Section> sections = cut_sections(map_, budget_);
    const Terms asked = terms_of(question_);
    std::vector<PartialAnswer> partials;
    for (std::size_t i = 0; PartialAnswer & partial : go_through(sections, kPartialTokens)) {
      const Section& section = sections[i++];
      if (is_picture(section.front().of(map_.text)) ||
          Evidence(map_.text, section).source_of(terms_beyond(partial.text, asked)))
        partials.push_back(std::move(partial));
    }
    coverage_.contributing = std::ssize(partials);
    std::vector<std::string> groups = group(partials);
    while (groups.size() > 1)
      groups = group(
          ask(groups.size(), kPartialTokens, [&](std::size_t i) { return reducing(groups[i], false); }));
    finish_reading();

    Answer answer = blank_answer();
    if (groups.empty()) return answer;
    const std::int64_t limit = summary_tokens(corpus_, question_);
    answer.limit = limit == kLongestSummary && !corpus_.options.think ? AnswerLimit::kLongest
                                                                      : corpus_.limit_behind(limit);
    const auto make = [&](std::size_t /*index*/) {
      return OfflineRequest{plain_request(corpus_, reducing(groups.front(), corpus_.options.think), limit),
                            answer};
    };
    Answers::Impl(engine_, nullptr, 1, make).next(answer, on_text, observer_);
    return answer;
  }

  // What is said of a picture cannot be checked against any words, so each section's answer stands by itself.
  Answer enumerate(const OnText& on_text) && {
    const std::vector<Section> sections = cut_sections(map_, budget_);
    const std::vector<PartialAnswer> partials =
        go_through(sections, std::min(corpus_.options.sampling.max_tokens, kListTokens));
    coverage_.contributing =
        std::ranges::count_if(partials, [](const PartialAnswer& partial) { return !is_blank(partial.text); });
    finish_reading();

    Answer answer = blank_answer();
    for (std::size_t i = 0; i < sections.size(); ++i) {
      const std::string_view said = trimmed(partials[i].text);
      if (said.empty()) continue;
      const Source& source = answer.sources.emplace_back(as_source(corpus_.excerpt(sections[i].front())));
      answer.text += fmt::format("{}- {}{}: {}", answer.text.empty() ? "" : "\n", source.file,
                                 source.page ? fmt::format(", page {}", *source.page) : "", said);
      answer.generated_tokens += std::ssize(corpus_.model.tokenizer.encode(said));
    }
    if (!answer.text.empty()) on_text(answer.text);
    return answer;
  }

 private:
  std::vector<PartialAnswer> go_through(const std::vector<Section>& sections, std::int64_t limit) {
    std::vector<PartialAnswer> partials = ask(sections.size(), limit, [&](std::size_t i) {
      observer_.progress({Stage::kIngest, {}, map_.token_at(sections[i].front().begin), map_.tokens()});
      return mapping(sections[i]);
    });
    coverage_.sections = std::ssize(sections);
    coverage_.section_limit = limit;
    coverage_.cut = std::ranges::count_if(partials, &PartialAnswer::cut);
    return partials;
  }

  void finish_reading() const { observer_.progress({Stage::kIngest, {}, map_.tokens(), map_.tokens()}); }

  Answer blank_answer() const {
    return {.context_tokens = map_.tokens(),
            .complete = true,
            .coverage = coverage_,
            .limit = corpus_.limit_behind(corpus_.options.sampling.max_tokens)};
  }

  // Without reasoning, for which a section has no room.
  std::vector<PartialAnswer> ask(std::size_t count, std::int64_t limit,
                                 const std::function<std::vector<Token>(std::size_t)>& prompt) const {
    Answers::Impl answers(engine_, nullptr, count, [&](std::size_t index) {
      EngineRequest request = plain_request(corpus_, prompt(index), limit);
      request.ends_loops = false;
      request.is_stuck = repeats_itself;
      return OfflineRequest{std::move(request)};
    });
    std::vector<PartialAnswer> partials(count);
    for (PartialAnswer& partial : partials) {
      Answer answer;
      answers.next(answer, [](std::string_view) {}, {observer_.progress, observer_.warn, observer_.note});
      partial = {std::move(answer.text), !answer.complete && answer.limit != AnswerLimit::kLoop};
    }
    return partials;
  }

  std::vector<Token> mapping(const Section& section) const {
    return query_.short_prompt(corpus_.model, corpus_, {.order = section});
  }

  // Joins neighbours, at least two at a time, into texts of about a section.
  std::vector<std::string> group(const std::vector<PartialAnswer>& partials) const {
    std::vector<std::string> groups;
    std::int64_t tokens = 0;
    std::int64_t members = 0;
    for (const PartialAnswer& partial : partials) {
      const auto size = std::ssize(corpus_.model.tokenizer.encode(partial.text));
      if (groups.empty() || (members > 1 && tokens + size > budget_)) {
        groups.emplace_back();
        tokens = members = 0;
      }
      groups.back().append(partial.text).append("\n\n");
      tokens += size + 2;
      ++members;
    }
    return groups;
  }

  std::vector<Token> reducing(std::string_view partials, bool think) const {
    const std::string message = fmt::format(
        "These are notes on the parts of one text, in order.\n\n{}"
        "Answer from all of the notes, for the text as a whole.\n{}",
        partials, mark_question(question_));
    const Chat chat = corpus_.short_chat(message, think);
    return encode_prompt(corpus_.model, render_any_chat(corpus_.model.chat, chat, std::time(nullptr))).tokens;
  }

  Engine& engine_;
  const Transcript& corpus_;
  std::string_view question_;
  const Observer& observer_;
  const Query query_ = section_query(corpus_, question_);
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
  const Transcript& text = corpus.impl();
  require_sections(text);
  const std::int64_t budget =
      section_tokens(text.options, question, reread_budget(text.model.config, text.options.reread));
  const std::int64_t each = std::clamp(text.tokens(), std::min(budget, 2 * kPartialTokens), budget) +
                            text.image_load.most_tokens +
                            std::ssize(section_query(text, question).short_prompt(text.model, text, {})) +
                            kFramingTokens + kListTokens;
  options.batch = std::max(options.batch, std::min(kBatch, text.tokens() / budget + 1));
  options.batch_tokens = std::max(options.batch_tokens, each);
  const std::int64_t partials = (text.tokens() / budget + 1) * kRamPerPartialToken;
  options.later_ram_bytes =
      std::max(options.later_ram_bytes, asks_for_list(question)
                                            ? partials * kListTokens + Wording::ram_bytes(text.map())
                                            : partials * kPartialTokens);
  // Headings, and words that are cut anew, may add to a section.
  return each + std::min(budget, text.tokens()) + summary_tokens(text, question);
}

Answer survey(Engine& engine, const Corpus& corpus, std::string_view question, const OnText& on_text,
              const Observer& observer) {
  require_sections(corpus.impl());
  require_fitting_reread(engine, corpus.impl().options, corpus.tokens());
  MapReduce pass(engine, corpus.impl(), question, observer);
  if (2 * corpus.impl().image_load.tokens > corpus.tokens()) return std::move(pass).enumerate(on_text);
  return asks_for_list(question) ? std::move(pass).list(on_text) : std::move(pass).combine(on_text);
}

}  // namespace longreach
