#include "engine/api/map_reduce.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "engine/grammar.h"
#include "engine/grammar/instruction.h"
#include "engine/mapreduce/counting.h"
#include "engine/mapreduce/listing.h"
#include "engine/prompt/model_impl.h"
#include "engine/survey.h"

namespace longreach {
namespace {

// A small model lists or translates what it meets first, and little of the rest, so it gets short sections
// for that.
constexpr std::int64_t kShortSectionTokens = 512;
constexpr std::int64_t kLongSectionTokens = 2048;
// What one section may say: a dozen items, a paragraph, or itself in a language of more tokens.
constexpr std::int64_t kListTokens = 256;
constexpr std::int64_t kNoteTokens = 128;
constexpr std::int64_t kRewriteGrowth = 3;
// The most of a list or a translation that the model is asked to put into a grammar's format.
constexpr std::int64_t kUnformattedTokens = 4096;
constexpr std::int64_t kFilterTokens = 24;
constexpr std::int64_t kLongestCitedBytes = 1024;
// The template and the instructions, and those for a filter with its lines.
constexpr std::int64_t kFramingTokens = 256;
constexpr std::int64_t kFilterFramingTokens = 3072;
// For each token that a section may say: its text in a string that grows, and the items or the group made of
// it.
constexpr std::int64_t kRamPerPartialToken = 24;

Intent task_of(const Survey& survey) {
  const Intent intent = survey.query.topic.intent;
  return needs_whole_text(intent) && intent != Intent::kCompare ? intent : Intent::kSummary;
}

std::int64_t section_tokens(const Survey& survey) {
  const std::int64_t usual = task_of(survey) == Intent::kSummary ? kLongSectionTokens : kShortSectionTokens;
  const std::int64_t share = task_of(survey) == Intent::kRewrite ? 2 + kRewriteGrowth : 2;
  return survey.options.reread.value_or(std::clamp(survey.trained_length / share, kLeastReread, usual));
}

// The most that the model may say of a section.
std::int64_t partial_tokens(const Survey& survey) {
  if (task_of(survey) == Intent::kRewrite) return kRewriteGrowth * section_tokens(survey);
  return task_of(survey) == Intent::kSummary && survey.prompt.image_load.tokens == 0 ? kNoteTokens
                                                                                     : kListTokens;
}

bool is_formatted(const Survey& survey) {
  const std::shared_ptr<const Grammar>& grammar = survey.options.sampling.grammar;
  return grammar && !grammar->allows_any_text();
}

std::int64_t asked_tokens(const Survey& survey) {
  return survey.options.whole_max_tokens.value_or(survey.options.sampling.max_tokens);
}

// The limit on what is put together from the sections. Under a format, the model must then read that.
std::int64_t answer_tokens(const Survey& survey) {
  return is_formatted(survey) ? std::min(survey.trained_length / 4, kUnformattedTokens)
                              : asked_tokens(survey);
}

// The limit on an answer that the model writes, and which that is.
std::pair<std::int64_t, AnswerLimit> summary_limit(const Survey& survey) {
  const std::int64_t longest = survey.options.think   ? kLongestAnswer
                               : is_formatted(survey) ? 2 * kUnformattedTokens
                                                      : kLongestSummary;
  return std::min({std::pair(asked_tokens(survey), AnswerLimit::kMaxTokens),
                   std::pair(survey.context_room.value_or(kLongestAnswer + 1), AnswerLimit::kContext),
                   std::pair(longest, AnswerLimit::kLongest)});
}

// Of the last request, beside a section.
std::int64_t closing_tokens(const Survey& survey) {
  const std::int64_t filter = task_of(survey) == Intent::kCount ? kFilterFramingTokens : 0;
  if (!is_formatted(survey))
    return task_of(survey) == Intent::kSummary ? summary_limit(survey).first : filter;
  const std::string& instruction = survey.options.sampling.grammar->instruction();
  return std::max(filter, answer_tokens(survey) + std::ssize(survey.model.tokenizer.encode(instruction)) +
                              summary_limit(survey).first);
}

// Beside documents, turns are left out. Beside one that came with the request, so are the others, unless they
// are to be compared.
std::vector<Extent> surveyed_extents(const Prompt& prompt, const Query& query) {
  std::vector<Extent> documents = query.searched;
  const std::int64_t from = query.topic.intent == Intent::kCompare ? 0 : query.own_text;
  std::erase_if(documents, [&](Extent extent) {
    return extent.begin < from || prompt.span_at(extent.begin).kind == Span::Kind::kTurn;
  });
  return documents.empty() ? query.searched : documents;
}

// Map: each section gets a partial answer. Reduce: those are listed, joined, or combined by the model.
class MapReduce {
 public:
  MapReduce(const Survey& survey, Runner& runner, const OnText& on_text, const Observer& observer)
      : survey_(survey), runner_(std::shared_ptr<void>(), &runner), on_text_(on_text), observer_(observer) {}

  Surveyed run() && {
    if (2 * prompt_.image_load.tokens > prompt_.tokens()) {
      enumerate();
    } else if (task_of(survey_) == Intent::kSummary) {
      combine();
    } else if (task_of(survey_) == Intent::kRewrite) {
      rewrite();
    } else if (task_of(survey_) == Intent::kList || !count()) {
      list();
    }
    if (unformatted_) put_into_format();
    for (const Excerpt& excerpt : excerpts_) answer_.sources.push_back(as_source(excerpt));
    return {std::move(answer_), std::move(excerpts_)};
  }

 private:
  void list() {
    Listing listing(map_, question_);
    const std::string request = fmt::format(
        "From the text above, copy each {}, one on a line, and nothing else. If there is none, write "
        "NONE.\n{}",
        task_of(survey_) == Intent::kCount ? "of the things that this question counts"
                                           : "item that this request is about",
        question_);
    const std::vector<PartialAnswer> partials = go_through(request, partial_tokens(survey_));
    for (std::size_t i = 0; i < sections_.size(); ++i) listing.add(sections_[i], partials[i]);
    coverage_.contributing = std::ranges::count_if(sections_, std::bind_front(&Listing::draws_on, &listing));

    const std::vector<Listing::Item> items = listing.items();
    std::string text =
        task_of(survey_) == Intent::kCount ? fmt::format("{}{}", items.size(), items.empty() ? "" : ":") : "";
    for (const auto& [item, source] : items) {
      const std::string line = fmt::format("{}- {}", text.empty() ? "" : "\n", item);
      answer_.complete = answer_.generated_tokens + tokens_of(line) <= answer_tokens(survey_);
      if (!answer_.complete) break;
      text += line;
      answer_.generated_tokens += tokens_of(line);
      cite(source);
    }
    say(text);
  }

  // False if it takes judgement, and so a list.
  bool count() {
    const FilterRequest request = filter_request(map_, question_, classifier_of(survey_.encoders));
    const auto make = [&](std::size_t /*index*/) { return encode(request.chat, true); };
    const std::optional<Filter> filter = parse_filter(ask(1, kFilterTokens, make).front().text);
    if (!filter) return false;
    const Tally found = tally(map_, *filter);
    // The model may have guessed at a wording that the text does not use.
    const auto asked_for = [&](const std::string& text) {
      return lower_case(question_).find(lower_case(text)) != std::string::npos;
    };
    if (found.lines == 0 && request.prose && !std::ranges::all_of(*filter, asked_for)) return false;
    coverage_.sections = 1;
    coverage_.contributing = std::min<std::int64_t>(found.lines, 1);
    for (const Extent& line : found.first_lines)
      cite(widen_to_characters(map_.text, {line.begin, std::min(line.end, line.begin + kLongestCitedBytes)}));
    say(describe_tally(found, question_));
    answer_.generated_tokens = tokens_of(answer_.text);
    return true;
  }

  void rewrite() {
    const std::string request = fmt::format("{}\nReply with the result alone.", question_);
    const std::int64_t limit = std::min(partial_tokens(survey_), answer_tokens(survey_));
    // It goes as far as the answer's limit is sure to let it, and then on from there.
    for (std::size_t done = 0; done < sections_.size() && answer_.complete;) {
      const std::int64_t left = answer_tokens(survey_) - answer_.generated_tokens;
      const std::size_t count = std::clamp<std::size_t>(left / limit, 1, sections_.size() - done);
      Answers::Impl answers(runner_, count, [&, first = done](std::size_t i) {
        return OfflineRequest{request_for(mapping(sections_[first + i], request), std::min(limit, left))};
      });
      for (const std::size_t end = done + count; done < end; ++done) {
        if (done > 0) say(kBreak);
        Answer part;
        answers.next(
            part, [&](std::string_view piece) { say(piece); }, quiet());
        answer_.generated_tokens += part.generated_tokens;
        coverage_.cut += part.complete ? 0 : 1;
        coverage_.contributing = ++coverage_.sections;
        answer_.complete = answer_.generated_tokens < answer_tokens(survey_) ||
                           (part.complete && done + 1 == sections_.size());
      }
      if (done < sections_.size())
        coverage_.tokens =
            map_.token_at(sections_[done].front().begin) - map_.token_at(documents_.front().begin);
    }
    if (std::cmp_equal(coverage_.sections, sections_.size())) coverage_.tokens = surveyed_tokens();
    coverage_.section_limit = limit;
  }

  void combine() {
    PassageText read;
    if (sections_.size() == 1) {
      read = text_of(sections_.front());
      coverage_.sections = coverage_.contributing = 1;
    } else if (const std::string notes = take_notes(); !notes.empty()) {
      read = {fmt::format("These are notes on each part of the text, in order.{}{}", kBreak, notes), true};
    } else {
      return;
    }
    answer_from(read);
  }

  // A result that was cut short makes an answer that is too.
  void put_into_format() {
    const bool whole = answer_.complete;
    answer_from({fmt::format("This is what was found by going through all of the text.{}{}{}", kBreak,
                             is_blank(*unformatted_) ? "Nothing." : *unformatted_, kBreak),
                 true});
    if (whole) return;
    answer_.complete = false;
    answer_.limit = AnswerLimit::kLongest;
  }

  // This request alone keeps to a grammar.
  void answer_from(const PassageText& read) {
    const SamplingOptions& sampling = survey_.options.sampling;
    unformatted_.reset();
    const auto [tokens, limit] = summary_limit(survey_);
    answer_.limit = limit;
    const std::vector<Token> prompt =
        encode_prompt(model_, instructed(survey_.query.layout(read), sampling)).tokens;
    const auto make = [&, tokens = tokens](std::size_t /*index*/) {
      EngineRequest request = plain_request(model_, survey_.options, prompt, tokens);
      request.params.mark_calls = sampling.grammar && sampling.grammar->has_calls();
      return OfflineRequest{std::move(request), answer_};
    };
    Answers::Impl(runner_, 1, make).next(answer_, on_text_, observer_);
  }

  // Notes on the sections, and then on those notes, until they are as short as a section.
  std::string take_notes() {
    const std::string request = fmt::format(
        "The text above is one part of a longer one. In a few sentences, note what it says that helps with "
        "this "
        "request:\n{}",
        question_);
    std::vector<PartialAnswer> notes = go_through(request, partial_tokens(survey_));
    for (std::size_t i = 0; i < notes.size(); ++i) {
      if (is_blank(notes[i].text)) continue;
      ++coverage_.contributing;
      if (survey_.query.several_documents && sections_[i].size() == 1)
        notes[i].text.insert(0, prompt_.span_at(sections_[i].front().begin).heading);
    }
    std::vector<std::string> groups = group(notes);
    while (groups.size() > 1)
      groups = group(
          ask(groups.size(), kNoteTokens, [&](std::size_t i) { return prompt_of(groups[i] + request); }));
    return groups.empty() ? "" : groups.front();
  }

  // What is said of a picture cannot be checked against any words, so each section's answer stands by itself.
  void enumerate() {
    const std::vector<PartialAnswer> partials =
        go_through(question_, std::min(answer_tokens(survey_), kListTokens));
    std::string text;
    for (std::size_t i = 0; i < sections_.size(); ++i) {
      const std::string_view said = trimmed(partials[i].text);
      if (said.empty()) continue;
      ++coverage_.contributing;
      const Excerpt& source = cite(sections_[i].front());
      text += fmt::format("{}- {}{}: {}", text.empty() ? "" : "\n",
                          source.file.empty() ? std::to_string(i + 1) : source.file,
                          source.page ? fmt::format(", page {}", *source.page) : "", said);
      answer_.generated_tokens += tokens_of(said);
    }
    say(text);
  }

  std::vector<PartialAnswer> go_through(std::string_view request, std::int64_t limit) {
    std::vector<PartialAnswer> partials = ask(sections_.size(), limit, [&](std::size_t i) {
      observer_.progress({Stage::kIngest, {}, map_.token_at(sections_[i].front().begin), map_.tokens()});
      return mapping(sections_[i], request);
    });
    coverage_.sections = std::ssize(sections_);
    coverage_.section_limit = limit;
    coverage_.cut = std::ranges::count_if(partials, &PartialAnswer::cut);
    observer_.progress({Stage::kIngest, {}, map_.tokens(), map_.tokens()});
    return partials;
  }

  std::vector<PartialAnswer> ask(std::size_t count, std::int64_t limit,
                                 const std::function<std::vector<Token>(std::size_t)>& prompt) const {
    Answers::Impl answers(runner_, count, [&](std::size_t index) {
      EngineRequest request = request_for(prompt(index), limit);
      request.params.ends_loops = false;
      request.is_stuck = repeats_itself;
      return OfflineRequest{std::move(request)};
    });
    std::vector<PartialAnswer> partials(count);
    for (PartialAnswer& partial : partials) {
      Answer answer;
      answers.next(
          answer, [](std::string_view) {}, quiet());
      partial = {std::move(answer.text), !answer.complete && answer.limit != AnswerLimit::kLoop};
    }
    return partials;
  }

  // Joins neighbours, at least two at a time, into texts of about a section.
  std::vector<std::string> group(const std::vector<PartialAnswer>& partials) const {
    std::vector<std::string> groups;
    std::int64_t tokens = 0;
    std::int64_t members = 0;
    for (const PartialAnswer& partial : partials) {
      if (is_blank(partial.text)) continue;
      const std::int64_t size = tokens_of(partial.text);
      if (groups.empty() || (members > 1 && tokens + size > section_tokens(survey_))) {
        groups.emplace_back();
        tokens = members = 0;
      }
      groups.back().append(partial.text).append(kBreak);
      tokens += size + 2;
      ++members;
    }
    return groups;
  }

  PassageText text_of(const Section& section) const {
    std::vector<Passage> passages;
    for (const Extent& extent : section) passages.push_back({extent});
    return join_passages(model_, prompt_, passages, survey_.query.several_documents);
  }

  std::vector<Token> mapping(const Section& section, std::string_view request) const {
    return prompt_of(text_of(section).text.append(request));
  }

  // Without reasoning, for which a section has no room.
  std::vector<Token> prompt_of(std::string message) const {
    Chat chat{.think = false};
    if (!survey_.query.system.empty()) chat.messages.push_back({"system", survey_.query.system});
    chat.messages.push_back({"user", std::move(message)});
    return encode(chat);
  }

  std::vector<Token> encode(const Chat& chat, bool continued = false) const {
    return encode_prompt(model_, render_any_chat(model_.chat, chat, std::time(nullptr), continued)).tokens;
  }

  EngineRequest request_for(std::vector<Token> prompt, std::int64_t limit) const {
    ReaderOptions options = survey_.options;
    options.sampling.grammar = nullptr;
    return plain_request(model_, options, std::move(prompt), limit);
  }

  // With the markup around them.
  std::int64_t surveyed_tokens() const {
    std::int64_t tokens = map_.tokens();
    for (const Extent& extent : prompt_.extents) {
      if (!overlaps(documents_, extent)) tokens -= map_.token_at(extent.end) - map_.token_at(extent.begin);
    }
    return tokens;
  }

  std::int64_t tokens_of(std::string_view text) const { return std::ssize(model_.tokenizer.encode(text)); }
  Observer quiet() const { return {observer_.progress, observer_.warn, observer_.note}; }

  const Excerpt& cite(Extent extent) {
    Excerpt& source = excerpts_.emplace_back(prompt_.excerpt(extent));
    source.used = true;
    return source;
  }

  void say(std::string_view text) {
    if (unformatted_) return void(unformatted_->append(text));
    answer_.text += text;
    if (!text.empty()) on_text_(text);
  }

  const Survey& survey_;
  const std::shared_ptr<Runner> runner_;
  const OnText& on_text_;
  const Observer& observer_;
  const Model::Impl& model_ = survey_.model;
  const Prompt& prompt_ = survey_.prompt;
  const std::string_view question_ = survey_.query.question;
  const std::vector<Extent> documents_ = surveyed_extents(prompt_, survey_.query);
  const PromptMap map_{prompt_.text, prompt_.encoding.offsets, documents_};
  const std::vector<Section> sections_ = cut_sections(map_, section_tokens(survey_));
  Answer answer_{
      .context_tokens = map_.tokens(), .complete = true, .coverage = Coverage{.tokens = surveyed_tokens()}};
  Coverage& coverage_ = *answer_.coverage;
  std::vector<Excerpt> excerpts_;
  // Under a format, what would be the answer, until the model has put it into that.
  std::optional<std::string> unformatted_ = is_formatted(survey_) ? std::optional("") : std::nullopt;
};

}  // namespace

Survey survey_on(const Transcript& transcript, Query query, std::optional<std::int64_t> trained_length) {
  if (query.searched.empty()) throw std::invalid_argument("--whole needs a file to go through.");
  if (transcript.options.reread == 0)
    throw std::invalid_argument("--whole reads sections of --reread tokens, so that cannot be 0.");
  std::optional<std::int64_t> room = transcript.options.context_limit;
  if (room) *room -= transcript.tokens() + std::ssize(query.probe.tokens);
  transcript.answer_limit(query.probe);
  return {transcript.model,
          transcript,
          std::move(query),
          transcript.options,
          trained_length.value_or(std::numeric_limits<std::int64_t>::max()),
          room,
          transcript.encoders};
}

void settle_intent(const Prompt& prompt, Query& query) {
  if (query.topic.intent != Intent::kHowMany) return;
  query.topic.intent =
      are_records(prompt.text, surveyed_extents(prompt, query)) ? Intent::kCount : Intent::kLookup;
}

bool takes_survey(const Prompt& prompt, const Query& query, std::optional<bool> whole,
                  const std::optional<Retrieval>& retrieval) {
  if (whole) return *whole;
  if (!needs_whole_text(query.topic.intent) || !query.surveyable || !query.attached.empty() || !retrieval ||
      retrieval->use == Retrieval::Use::kFocus ||
      prompt.tokens() - prompt.image_load.tokens <= retrieval->tokens)
    return false;
  return retrieval->use == Retrieval::Use::kReread ||
         (query.topic.intent != Intent::kSummary && query.topic.intent != Intent::kCompare);
}

SurveyNeeds needs_of(const Survey& survey) {
  const std::int64_t budget = section_tokens(survey);
  const std::int64_t text = survey.prompt.tokens();
  const std::int64_t sections = text / budget + 1;
  // Two notes may pass a short section.
  const std::int64_t read = std::max(std::min(text, budget), 2 * kListTokens);
  const std::int64_t each = read + survey.prompt.image_load.most_tokens + kFramingTokens +
                            partial_tokens(survey) +
                            std::ssize(survey.query.short_prompt(survey.model, survey.prompt, {}));
  // Headings, and words that are cut anew, may add to a section.
  return {sections, each, each + read + closing_tokens(survey),
          sections * kRamPerPartialToken * partial_tokens(survey)};
}

Surveyed run_survey(const Survey& survey, Runner& runner, const OnText& on_text, const Observer& observer) {
  return MapReduce(survey, runner, on_text, observer).run();
}

}  // namespace longreach
