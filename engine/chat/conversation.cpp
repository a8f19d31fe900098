#include "engine/conversation.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>
#include <stdexcept>
#include <utility>

#include "engine/chat/inquiry.h"
#include "engine/chat/runner.h"

namespace longreach {
namespace {

using enum Step::Kind;

constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();
// A hurried answer still waits for this much, which takes about as long as rereading does.
constexpr std::int64_t kShortBacklog = 2048;
constexpr std::int64_t kUsualQuestionTokens = 1024;

// Chat templates leave it out of past turns too.
std::string_view without_reasoning(std::string_view answer) {
  constexpr std::string_view kEnd = "</think>";
  const std::size_t at = answer.find(kEnd);
  return at == std::string_view::npos ? answer : answer.substr(at + kEnd.size());
}

}  // namespace

struct Conversation::State {
  State(const Model& source, ConversationOptions settings)
      : model(source),
        options(std::move(settings)),
        transcript(replay({})),
        runner(model, options.engine, options.keep, options.reader.attention) {}

  std::unique_ptr<Transcript> replay(std::vector<Step> steps) const {
    auto fresh = std::make_unique<Transcript>(model.parts(), options.reader);
    for (Step& step : steps) fresh->add(std::move(step));
    return fresh;
  }

  std::int64_t usual_scratch() const {
    const std::int64_t budget = reread_budget(model.parts().config, options.reader, kUnbounded);
    return 2 * budget +
           picture_scratch_tokens(model.parts().config, model.sees() ? kUsualQuestionTokens : 0,
                                  model.sees() ? kUnbounded : 0) +
           kRecentTokens + kUsualQuestionTokens + transcript->options.sampling.max_tokens;
  }

  // Makes the engine and the store follow `next`.
  void place(const Transcript& next, const std::string& next_name, std::int64_t scratch,
             const Observer& observer) {
    const bool was_placed = std::exchange(placed, false);
    const bool new_engine =
        runner.reserve(next.tokens(), std::max(scratch, usual_scratch()), next.image_load(), observer);
    require_fitting_reread(options.reader, kUnbounded, *runner.engine().attention().trained_length);
    if (!was_placed || new_engine || &next != transcript.get() || next_name != name) {
      const std::optional<std::uint64_t> replaced = name.empty() || next_name == name ? own_id : std::nullopt;
      std::optional<Input> input;
      if (!next_name.empty() || replaced || next.tokens() >= kernels::kPageTokens) {
        input = next.input();
        input->name = next_name;
      }
      const std::optional<Kept> kept =
          runner.context().revise(next.encoding.tokens, std::move(input), replaced, observer);
      // What was there before, as after an `ask` on the same files, is not this conversation's to replace.
      const bool own = kept && (!kept->known || !next_name.empty() || kept->id == own_id);
      own_id = own ? std::optional(kept->id) : std::nullopt;
    }
    placed = true;
  }

  void commit(std::unique_ptr<Transcript> next, const Observer& observer) {
    if (const auto limit = options.reader.context_limit;
        limit && next->tokens() >= *limit && next->tokens() > transcript->tokens()) {
      throw std::runtime_error(
          fmt::format("That makes {} tokens, and the maximum context length is {}.\nRaise --max-model-len or "
                      "--session-len, or leave it out: a longer context costs only disk.",
                      next->tokens(), *limit));
    }
    place(*next, name, 0, observer);
    transcript = std::move(next);
  }

  void add(Step step, const Observer& observer) {
    std::int64_t bytes = 0;
    for (const Document& document : step.texts) bytes += std::ssize(document.text);
    runner.expect(bytes);
    auto next = std::make_unique<Transcript>(*transcript);
    next->add(std::move(step));
    commit(std::move(next), observer);
  }

  bool ends_with_paste(std::string_view text) const {
    return !transcript->pieces.empty() && transcript->pieces.back().kind == kPaste &&
           transcript->extents.back().of(transcript->text) == text;
  }

  // The user has seen the answer, so the turn stays even if the store cannot take it.
  void record(std::string_view question, std::string_view answer, const Observer& observer) {
    transcript->add(
        {kTurn, {{.text = std::string(question)}, {.text = std::string(without_reasoning(answer))}}});
    placed = false;
    try {
      place(*transcript, name, 0, {.warn = observer.warn, .note = observer.note});
    } catch (const std::runtime_error& error) {
      observer.warn(fmt::format("this turn is not stored yet: {}", error.what()));
    }
  }

  void catch_up(const Observer& observer) {
    cached_tokens += runner.context().catch_up(transcript->encoding.tokens, observer);
  }

  const Model& model;
  ConversationOptions options;
  std::unique_ptr<Transcript> transcript;
  Runner runner;
  std::string name;
  std::optional<std::uint64_t> own_id;  // What the next version takes the place of, in the store.
  bool placed = false;                  // Whether the runner's context was last revised for the transcript.
  std::int64_t cached_tokens = 0;
  std::uint64_t answers = 0;
};

Conversation::Conversation(const Model& model, ConversationOptions options,
                           const std::optional<StoredContext>& stored) {
  Input input;
  if (stored) input = Store(options.engine.store, [](std::string_view) {}).read(stored->id);
  if (!options.reader.system && !input.parts.empty() && input.parts.front().role == kSystemRole)
    options.reader.system = input.parts.front().text;
  state_ = std::make_unique<State>(model, std::move(options));
  joints_of(model.parts().chat);  // A template that has no turns is refused now.
  state_->transcript = state_->replay(to_steps(std::move(input.parts)));
  if (input.name.empty() || !state_->options.keep) return;
  state_->name = input.name;
  state_->own_id = stored->id;
}

Conversation::~Conversation() = default;

void Conversation::load(std::vector<Document> documents, const Observer& observer) {
  state_->add({kLoad, std::move(documents)}, observer);
}

void Conversation::follow(Document text, bool goes_on, const Observer& observer) {
  const std::vector<Transcript::Piece>& pieces = state_->transcript->pieces;
  if (!goes_on || pieces.empty() || pieces.back().kind != kFollow || pieces.back().path != text.path)
    return state_->add({kFollow, {std::move(text)}}, observer);
  state_->runner.expect(std::ssize(text.text));
  auto next = std::make_unique<Transcript>(*state_->transcript);
  next->extend(text.text);
  state_->commit(std::move(next), observer);
}

std::optional<std::string> Conversation::undo(const Observer& observer) {
  std::vector<Step> steps = state_->transcript->steps();
  const auto last =
      std::find_if(steps.rbegin(), steps.rend(), [](const Step& step) { return step.kind != kFollow; });
  if (last == steps.rend()) return std::nullopt;
  const Document& first = last->texts.front();
  std::string what = last->kind == kTurn ? first.text : first.name;
  if (last->kind == kLoad && last->texts.size() > 1)
    what += fmt::format(" and {} more", last->texts.size() - 1);
  const bool pasted = last->kind == kTurn && last + 1 != steps.rend() && last[1].kind == kPaste;
  steps.erase(last.base() - (pasted ? 2 : 1), last.base());
  state_->commit(state_->replay(std::move(steps)), observer);
  return what;
}

void Conversation::reset() {
  state_->transcript = state_->replay({});
  state_->name.clear();
  state_->own_id.reset();
  state_->cached_tokens = 0;
  state_->placed = false;
  if (state_->runner) state_->runner.context().revise({}, std::nullopt, std::nullopt);
}

void Conversation::save(const std::string& name, const Observer& observer) {
  if (name.empty()) throw std::invalid_argument("A saved conversation needs a name.");
  if (!state_->options.keep)
    throw std::runtime_error("nothing can be saved under --no-store. Start the chat without it.");
  const auto named = [&](const StoredContext& context) { return context.input.name == name; };
  if (name != state_->name &&
      std::ranges::any_of(Store(state_->options.engine.store, observer.warn).list(), named)) {
    throw std::runtime_error(
        fmt::format("another conversation is saved as '{}'.\nChoose another name, or remove it with "
                    "'longreach store rm'.",
                    name));
  }
  state_->place(*state_->transcript, name, 0, observer);
  state_->name = name;
}

void Conversation::read(const Observer& observer) {
  state_->place(*state_->transcript, state_->name, 0, observer);
  state_->catch_up(observer);
}

Answer Conversation::ask(std::string_view message, bool hurry,
                         const std::function<void(std::string_view)>& on_text, const Observer& observer) {
  State& state = *state_;
  const auto [pasted, question] = split_message(message);
  if (question.empty()) throw std::invalid_argument("The message is blank.");
  // A message that was stopped, and is sent again, has its text there already.
  if (!pasted.empty() && !state.ends_with_paste(pasted))
    state.add({kPaste, {{.text = std::string(pasted)}}}, observer);
  state.place(*state.transcript, state.name, 0, observer);

  const Transcript& transcript = *state.transcript;
  const ReaderOptions& options = transcript.options;
  // Half of the trained length may go to the passages.
  Inquiry inquiry =
      inquire(transcript, question, std::min(kRecentTokens, *engine()->attention().trained_length / 4));
  state.place(transcript, state.name, scratch_tokens(transcript, question, inquiry.recent), observer);
  const std::int64_t prompt_tokens = tokens() + std::ssize(transcript.encode_question(question).tokens);
  inquiry.reread =
      !inquiry.searched.empty() &&
      (options.reread ? *options.reread > 0 : state.runner.answerer().loses_the_start(prompt_tokens));
  inquiry.seed = options.sampling.seed + state.answers++;  // So that asking again can give another answer.
  if (!hurry || !inquiry.reread || unread_tokens() <= kShortBacklog) state.catch_up(observer);

  Answer answer{.cached_tokens = std::min(state.cached_tokens, tokens()), .unread_tokens = unread_tokens()};
  try {
    state.runner.answerer().answer(transcript, state.runner.context(), inquiry, answer, on_text, observer);
  } catch (...) {
    if (!is_blank(answer.text)) state.record(question, answer.text, observer);
    throw;
  }
  state.record(question, answer.text, observer);
  return answer;
}

const std::string& Conversation::name() const { return state_->name; }

const Model& Conversation::model() const { return state_->model; }

std::int64_t Conversation::tokens() const { return state_->transcript->tokens(); }

std::int64_t Conversation::unread_tokens() const {
  return tokens() - (state_->runner && state_->placed ? state_->runner.context().size() : 0);
}

std::int64_t Conversation::kept_bytes() const {
  if (engine() == nullptr || !state_->options.keep) return 0;
  return tokens() / kernels::kPageTokens * engine()->parts().plan.kept_page_bytes();
}

std::int64_t Conversation::documents() const {
  std::set<std::string_view> names;
  for (const Transcript::Piece& piece : state_->transcript->pieces) {
    if (piece.kind != kTurn) names.insert(piece.path.empty() ? piece.name : piece.path);
  }
  return std::ssize(names);
}

std::vector<std::string> Conversation::questions() const {
  const Transcript& transcript = *state_->transcript;
  std::vector<std::string> questions;
  for (const Turn& turn : turns_of(transcript)) questions.emplace_back(turn.question.of(transcript.text));
  return questions;
}

std::vector<FollowedEnd> Conversation::followed() const {
  const Transcript& transcript = *state_->transcript;
  std::map<std::string, Extent> last_pieces;
  for (std::size_t i = 0; i < transcript.pieces.size(); ++i) {
    if (transcript.pieces[i].kind == kFollow) last_pieces[transcript.pieces[i].path] = transcript.extents[i];
  }
  std::vector<FollowedEnd> ends;
  for (auto [path, extent] : last_pieces) {
    extent.begin += static_cast<std::int64_t>(extent.of(transcript.text).rfind('\n') + 1);
    Source line = transcript.source_of(extent);
    ends.push_back({path, line.line, std::move(line.text)});
  }
  return ends;
}

const Engine* Conversation::engine() const { return state_->runner ? &state_->runner.engine() : nullptr; }

}  // namespace longreach
