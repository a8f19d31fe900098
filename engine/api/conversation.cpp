#include "engine/conversation.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <map>
#include <set>
#include <stdexcept>
#include <utility>

#include "engine/api/generate.h"
#include "engine/api/growing_engine.h"
#include "engine/api/map_reduce.h"
#include "engine/api/recorder.h"
#include "engine/executor/engine_impl.h"
#include "engine/prompt/message.h"

namespace longreach {
namespace {

using enum Span::Kind;

constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();
// A hurried answer still waits for this much, which takes about as long as rereading does.
constexpr std::int64_t kShortBacklog = 2048;
constexpr std::int64_t kUsualQuestionTokens = 1024;

// Returns why it failed, if it did.
template <class Work>
std::optional<std::string> try_to(const Work& work) try {
  work();
  return std::nullopt;
} catch (const std::runtime_error& error) {
  return error.what();
}

}  // namespace

struct Conversation::Impl {
  Impl(const Model& source, ConversationOptions settings, std::unique_ptr<Recorder> journal)
      : model(source),
        options(std::move(settings)),
        transcript(std::in_place, model.impl(), options.reader),
        recorder(std::move(journal)),
        growing(model, options.engine, options.keep, options.reader.attention) {}

  std::int64_t usual_scratch() const {
    const models::DecoderConfig& config = model.impl().config;
    const ImageLoad images{.tokens = model.sees() ? kUnbounded : 0, .most_tokens = kUsualQuestionTokens};
    return retrieval_tokens(config, reread_budget(config, options.reader.reread), kUnbounded, images,
                            kRecentTokens + kUsualQuestionTokens) +
           transcript->options.sampling.max_tokens;
  }

  ModeChoice mode_choice() const {
    ModeChoice choice = choose_mode(model, options.engine, options.reader, document_tokens(*transcript));
    // Turns alone are read as they come, at no cost worth sparing.
    if (std::ranges::all_of(transcript->spans, [](const Span& span) { return span.kind == kTurn; }))
      choice.mode = Mode::kFull;
    return choice;
  }
  Mode mode() const { return mode_choice().mode; }

  // Those that the long context is to hold.
  std::span<const Token> prefilled() const {
    return std::span(transcript->encoding.tokens).first(mode() == Mode::kFull ? transcript->tokens() : 0);
  }

  // Keeps so many bytes.
  void rewind(Transcript::Mark mark) {
    indexed_bytes = std::min(indexed_bytes, mark.bytes);
    transcript->rewind(std::move(mark));
  }

  bool saved() const { return !recorder->name().empty(); }

  void append(Step step) {
    if (step.texts.empty()) return;
    marks.push_back(transcript->mark());
    placed = false;
    transcript->add(std::move(step));
  }

  // Keeps so many steps.
  void cut(std::size_t steps) {
    placed = false;
    if (steps == marks.size()) return;
    // The store lets go of the rows of images and of text only when the context is opened again.
    const auto gone = std::span(transcript->spans).subspan(marks[steps].spans);
    if (std::ranges::any_of(gone, [](const Span& span) { return span.kind != kTurn; }))
      transcript->unchanged = 0;
    rewind(std::move(marks[steps]));
    marks.resize(steps);
  }

  void use_encoders(const Observer& observer) { transcript->encoders = growing.encoders(observer); }

  // Makes the engine, and the store's pages, follow the transcript.
  void place(std::int64_t scratch, const Observer& observer) {
    const bool was_placed = std::exchange(placed, false);
    if (needs_encoders(*transcript)) use_encoders(observer);
    const bool new_plan = growing.reserve(*transcript, mode(), std::max(scratch, usual_scratch()), observer);
    if (new_plan) transcript->unchanged = 0;
    require_fitting_reread(growing.engine(), options.reader, kUnbounded);
    if (!was_placed || new_plan) {
      const std::int64_t unchanged = std::exchange(transcript->unchanged, 0);
      const std::span<const Token> tokens = prefilled();
      growing.index().update(indexed_bytes);
      indexed_bytes = std::ssize(transcript->text);
      keep_rows(growing.context(), growing.index().stored_rows(std::ssize(tokens)));
      if (options.keep && (cached || saved() || transcript->tokens() >= kernels::kPageTokens)) {
        growing.context().grow(tokens, cached ? unchanged : 0,
                               {recorder->id(), recorder->cached_bytes(*transcript)}, observer);
        cached = true;
      } else {
        growing.context().revise(tokens, std::nullopt, std::nullopt, observer);
      }
      transcript->unchanged = transcript->tokens();
    }
    placed = true;
  }

  void record(const Observer& observer) {
    if (saved() || (cached && placed)) recorder->record(*transcript, observer.warn);
  }

  // Text that the store has pages for can be talked about on a disk that takes no more.
  void record_if_need_be(const Observer& observer) try {
    record(observer);
  } catch (const storage::StoreError& error) {
    if (saved() || !error.unwritable()) throw;
    observer.warn(fmt::format("this conversation is not stored yet: {}", error.what()));
  }

  // One without a turn is what `ask` would store, and so is stored once however often it is opened.
  void close() {
    if (saved() || !cached || !placed || !growing || transcript->spans.empty() ||
        !transcript->turns().empty())
      return;
    const std::uint64_t id = recorder->id();
    recorder->reset();
    try_to([&] { growing.context().revise(prefilled(), transcript->input(), id); });
  }

  void require_within_limit() const {
    if (const auto limit = options.reader.context_limit; limit && transcript->tokens() >= *limit) {
      throw std::runtime_error(
          fmt::format("That makes {} tokens, and the maximum context length is {}.\nRaise --max-model-len or "
                      "--session-len, or leave it out: a longer context costs only disk.",
                      transcript->tokens(), *limit));
    }
  }

  void add(Step step, const Observer& observer) {
    if (step.texts.empty()) {
      place(0, observer);
      try_to([&] { record(observer); });  // A copy, or a conversation that goes on with another model.
      return;
    }
    std::int64_t bytes = 0;
    for (const Document& document : step.texts) bytes += std::ssize(document.text);
    growing.expect(bytes);
    const std::size_t steps = marks.size();
    try {
      append(std::move(step));
      require_within_limit();
      place(0, observer);
      record_if_need_be(observer);
    } catch (...) {
      cut(steps);
      throw;
    }
  }

  // Text stays if the disk fails to take it. What a pipe has given to a saved conversation is nowhere else,
  // and stays even if it is refused.
  void follow(Document text, bool goes_on, const Observer& observer) {
    growing.expect(std::ssize(text.text));
    std::error_code unknown;
    const bool only_copy = saved() && !std::filesystem::is_regular_file(text.path, unknown);
    const std::size_t steps = marks.size();
    Transcript::Mark before = transcript->mark();
    std::optional<std::string> failure;
    std::exception_ptr refusal;
    try {
      placed = false;
      goes_on ? transcript->extend(text.text) : append({kFollow, {std::move(text)}});
      require_within_limit();
      try {
        place(0, observer);
      } catch (const std::runtime_error& error) {
        const auto* of_store = dynamic_cast<const storage::StoreError*>(&error);
        const bool refused = of_store == nullptr || !of_store->cause();
        if (refused && !only_copy) throw;
        if (refused) refusal = std::current_exception();
        if (!refused) failure = error.what();
      }
    } catch (...) {
      marks.resize(steps);
      rewind(std::move(before));
      throw;
    }
    owes_text = true;
    if (auto unrecorded = try_to([&] { record(observer); })) failure = std::move(unrecorded);
    if (failure && !failing) observer.warn(fmt::format("followed text is not stored yet: {}", *failure));
    failing = failure.has_value();
    if (refusal) std::rethrow_exception(refusal);
  }

  bool ends_with_paste(std::string_view text) const {
    return !transcript->spans.empty() && transcript->spans.back().kind == kPaste &&
           transcript->extents.back().of(transcript->text) == text;
  }

  // The user has seen the answer, so the turn stays even if the store cannot take it. A saved one is written
  // first, since the engine may have to be planned anew.
  void add_turn(std::string_view question, std::string_view answer, const Observer& observer) {
    append({kTurn, {{.text = std::string(question)}, {.text = std::string(answer)}}});
    owes_text = true;
    std::optional<std::string> failure = try_to([&] { record(observer); });
    const auto unplaced = try_to([&] {
      place(0, {.warn = observer.warn, .note = observer.note});
      if (!saved()) record(observer);
    });
    if (!saved()) failure = unplaced;
    if (failure) observer.warn(fmt::format("this turn is not stored yet: {}", *failure));
  }

  // After a failure of the store its chain saves no more, and so is opened again.
  template <class Work>
  void with_pages(const Work& work) try {
    work();
  } catch (const storage::StoreError&) {
    placed = false;
    transcript->unchanged = 0;
    throw;
  }

  void catch_up(const Observer& observer) {
    with_pages([&] { cached_tokens += growing.context().catch_up(prefilled(), observer); });
    embed_all(growing.index(), observer);
  }

  const Model& model;
  ConversationOptions options;
  std::optional<Transcript> transcript;
  std::vector<Transcript::Mark> marks;  // Before each step.
  std::unique_ptr<Recorder> recorder;
  GrowingEngine growing;
  bool cached = false;     // Whether the store has a context under the recorder's id.
  bool placed = false;     // Whether the engine's context was last revised for the transcript.
  bool failing = false;    // Whether the latest followed text could not be stored.
  bool owes_text = false;  // Whether it has had a turn or followed text, which a failure does not take back.
  std::int64_t indexed_bytes = 0;  // Of the text, those that have not changed since the index followed it.
  std::int64_t cached_tokens = 0;
  std::uint64_t answers = 0;
};

Conversation::Conversation(const Model& model, ConversationOptions options,
                           const std::optional<StoredContext>& stored, const Observer& observer) {
  auto recorder = std::make_unique<Recorder>(options.engine.store);
  Input input;
  if (stored && options.keep && !stored->input.name.empty()) {
    input = recorder->resume(*stored, observer.warn);
  } else if (stored) {
    input = Store(options.engine.store, observer.warn).read(stored->id);
  }
  std::optional<std::string> system;
  if (!input.parts.empty() && input.parts.front().role == kSystemRole) system = input.parts.front().text;
  if (!options.reader.system) options.reader.system = system;
  const bool as_it_was = options.reader.system == system && input.model == model.impl().files.name();
  impl_ = std::make_unique<Impl>(model, std::move(options), std::move(recorder));
  require_sensible(impl_->options.reader);
  joints_of(model.impl().chat, false);  // A template that has no turns is refused now.
  for (Step& step : to_steps(std::move(input.parts))) impl_->append(std::move(step));
  if (as_it_was) impl_->recorder->has(*impl_->transcript);
}

Conversation::~Conversation() {
  if (has_unsaved_text()) try_to([&] { flush(); });
  impl_->close();
}

void Conversation::load(std::vector<Document> documents, const Observer& observer) {
  impl_->add({kLoad, std::move(documents)}, observer);
}

void Conversation::follow(Document text, bool goes_on, const Observer& observer) {
  const std::vector<Span>& spans = impl_->transcript->spans;
  goes_on &= !spans.empty() && spans.back().kind == kFollow && spans.back().path == text.path;
  impl_->follow(std::move(text), goes_on, observer);
}

std::optional<std::string> Conversation::undo(const Observer& observer) {
  Impl& state = *impl_;
  const auto kind_of = [&](std::size_t step) {
    return state.transcript->spans[state.marks[step].spans].kind;
  };
  std::size_t end = state.marks.size();
  while (end > 0 && kind_of(end - 1) == kFollow) --end;
  if (end == 0) return std::nullopt;
  const std::size_t first =
      end - (kind_of(end - 1) == kTurn && end > 1 && kind_of(end - 2) == kPaste ? 2 : 1);

  // Followed text that came after it is tokenized again.
  if (end < state.marks.size())
    state.growing.expect(std::ssize(state.transcript->text) - state.marks[end].bytes);
  const std::vector<Step> steps = state.transcript->steps(state.marks[first].spans);
  const auto go_on_with = [&](std::span<const Step> later) {
    state.cut(first);
    for (const Step& step : later) state.append(step);
  };
  const bool recorded = !state.recorder->is_behind(*state.transcript);
  try {
    go_on_with(std::span(steps).subspan(end - first));
    state.recorder->forget();
    state.place(0, observer);
    state.record(observer);
  } catch (...) {
    go_on_with(steps);
    if (recorded) state.recorder->has(*state.transcript);
    throw;
  }
  const auto& [kind, texts] = steps[end - first - 1];
  if (kind == kTurn) return texts.front().text;
  return texts.size() == 1 ? texts.front().name
                           : fmt::format("{} and {} more", texts.front().name, texts.size() - 1);
}

void Conversation::reset() {
  flush();
  impl_->close();
  impl_->transcript.emplace(model().impl(), impl_->options.reader);
  impl_->marks.clear();
  impl_->recorder->reset();
  impl_->cached_tokens = impl_->indexed_bytes = 0;
  impl_->cached = impl_->placed = false;
  if (impl_->growing) impl_->growing.context().revise({}, std::nullopt, std::nullopt);
}

void Conversation::save(const std::string& name, const Observer& observer) {
  if (name.empty()) throw std::invalid_argument("A saved conversation needs a name.");
  if (!impl_->options.keep)
    throw std::runtime_error("nothing can be saved under --no-store. Start the chat without it.");
  const std::uint64_t id = impl_->recorder->id();
  impl_->recorder->save_as(name, *impl_->transcript, observer.warn);
  if (impl_->recorder->id() != id) impl_->cached = impl_->placed = false;
}

bool Conversation::has_unsaved_text() const {
  return impl_->saved() && impl_->owes_text && impl_->recorder->is_behind(*impl_->transcript);
}

void Conversation::flush(const Observer& observer) {
  if (impl_->saved()) impl_->record(observer);
}

void Conversation::read(const Observer& observer) {
  impl_->place(0, observer);
  impl_->catch_up(observer);
}

Answer Conversation::ask_whole(std::string_view message, const OnText& on_text, const Observer& observer) {
  impl_->use_encoders(observer);
  return answer(message, false, true, on_text, observer);
}

Answer Conversation::ask(std::string_view message, bool hurry, const OnText& on_text,
                         const Observer& observer) {
  return answer(message, hurry, impl_->options.reader.whole, on_text, observer);
}

Answer Conversation::answer(std::string_view message, bool hurry, std::optional<bool> whole,
                            const OnText& on_text, const Observer& observer) {
  Impl& state = *impl_;
  if (std::ssize(message) > kLongMessageBytes) state.use_encoders(observer);
  const auto [pasted, question] = split_message(message, classifier_of(state.transcript->encoders));
  if (question.empty()) throw std::invalid_argument("The message is blank.");
  // A message that was stopped, and is sent again, has its text there already.
  if (!pasted.empty() && !state.ends_with_paste(pasted))
    state.add({kPaste, {{.text = std::string(pasted)}}}, observer);
  state.place(0, observer);

  const Transcript& transcript = *state.transcript;
  ReaderOptions options = transcript.options;
  options.mode = state.mode();
  options.whole = whole;
  const std::int64_t trained = *engine()->attention().trained_length;
  const std::optional<Retrieval> retrieval = plan_retrieval(*engine(), options, tokens());
  // Turns alone are searched only once the model no longer sees them all.
  if (retrieval && retrieval->use == Retrieval::Use::kReread &&
      tokens() - transcript.image_load.tokens > retrieval->tokens)
    state.use_encoders(observer);
  Query query = transcript.query(question, trained);
  settle_intent(transcript, query);
  const bool may_survey =
      whole.value_or(needs_whole_text(query.topic.intent) && options.reread != 0 && !query.searched.empty());
  state.place(std::max(scratch_tokens(transcript, query),
                       may_survey ? needs_of(survey_on(transcript, query, trained)).scratch_tokens : 0),
              observer);
  GrowingEngine& growing = state.growing;
  OfflineRequest offline = offline_request(transcript, std::move(query), growing.engine(), growing.context(),
                                           growing.index(), options);
  offline.request.params.sampling.seed += state.answers++;  // So that asking again can give another answer.
  if (!offline.survey) {
    offline.request.query->hurried = hurry && offline.request.rereads() && unread_tokens() > kShortBacklog;
    if (!offline.request.query->hurried) state.catch_up(observer);
  }
  offline.answer.cached_tokens = std::min(state.cached_tokens, tokens());
  offline.answer.unread_tokens = unread_tokens();

  Answer answer;
  try {
    state.with_pages([&] {
      const auto make = [&](std::size_t /*index*/) { return std::move(offline); };
      Answers::Impl(make_runner(growing.engine()), 1, make).next(answer, on_text, observer);
    });
  } catch (...) {
    if (!is_blank(answer.text)) state.add_turn(question, answer.text, observer);
    throw;
  }
  state.add_turn(question, answer.text, observer);
  return answer;
}

void Conversation::set_sampling(SamplingOptions sampling, std::optional<std::int64_t> whole_max_tokens) {
  require_sensible({.sampling = sampling});
  sampling.max_tokens = std::min(sampling.max_tokens, kLongestAnswer);
  for (ReaderOptions* options : {&impl_->options.reader, &impl_->transcript->options}) {
    options->sampling = sampling;
    options->whole_max_tokens = whole_max_tokens;
  }
}

const std::string& Conversation::name() const { return impl_->recorder->name(); }

const Model& Conversation::model() const { return impl_->model; }

std::int64_t Conversation::tokens() const { return impl_->transcript->tokens(); }

std::int64_t Conversation::unread_tokens() const {
  if (!impl_->growing || !impl_->placed) return tokens();
  const Transcript& transcript = *impl_->transcript;
  const std::int64_t embedded = std::ssize(transcript.text) - impl_->growing.index().unembedded_bytes();
  return std::max(std::ssize(impl_->prefilled()) - impl_->growing.context().size(),
                  tokens() - transcript.map().token_at(embedded));
}

ModeChoice Conversation::mode() const { return impl_->mode_choice(); }

std::int64_t Conversation::kept_bytes() const {
  if (engine() == nullptr || !impl_->options.keep) return 0;
  return std::ssize(impl_->prefilled()) / kernels::kPageTokens * engine()->impl().plan.kept_page_bytes();
}

std::int64_t Conversation::documents() const {
  std::set<std::string_view> names;
  for (const Span& span : impl_->transcript->spans) {
    if (span.kind != kTurn) names.insert(span.path.empty() ? span.name : span.path);
  }
  return std::ssize(names);
}

std::vector<std::string> Conversation::questions() const {
  const Transcript& transcript = *impl_->transcript;
  std::vector<std::string> questions;
  for (const Turn& turn : transcript.turns()) questions.emplace_back(turn.question.of(transcript.text));
  return questions;
}

std::vector<FollowedEnd> Conversation::followed() const {
  const Transcript& transcript = *impl_->transcript;
  std::map<std::string, Extent> last_spans;
  for (std::size_t i = 0; i < transcript.spans.size(); ++i) {
    if (transcript.spans[i].kind == kFollow) last_spans[transcript.spans[i].path] = transcript.extents[i];
  }
  std::vector<FollowedEnd> ends;
  for (auto [path, extent] : last_spans) {
    extent.begin += static_cast<std::int64_t>(extent.of(transcript.text).rfind('\n') + 1);
    Excerpt line = transcript.excerpt(extent);
    ends.push_back({path, line.line, std::move(line.text)});
  }
  return ends;
}

const Engine* Conversation::engine() const { return impl_->growing ? &impl_->growing.engine() : nullptr; }

}  // namespace longreach
