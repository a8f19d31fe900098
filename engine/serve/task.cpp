#include "engine/serve/task.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "engine/prompt/encode.h"
#include "engine/serve/attachments.h"
#include "engine/serve/continuation.h"
#include "models/error.h"

namespace longreach::serve {
namespace {

using kernels::ceil_div;
using kernels::kPageTokens;

void require_token(const Model::Parts& model, Token token, std::string_view where) {
  if (token >= 0 && token < model.config.vocabulary) return;
  throw std::invalid_argument(fmt::format("{} has the token {}, but the model's ids go from 0 to {}.", where,
                                          token, model.config.vocabulary - 1));
}

void require_sense(const Model::Parts& model, const Request& request) {
  std::ignore = Sampler(request.sampling);
  for (const auto& [token, bias] : request.sampling.bias) require_token(model, token, "logit_bias");
  for (const Token token : request.sampling.stop_tokens) require_token(model, token, "stop_token_ids");
  const auto* chat = std::get_if<Chat>(&request.prompt);
  if (request.continue_final_message && (chat == nullptr || chat->messages.empty()))
    throw std::invalid_argument("continue_final_message needs a conversation with a message.");
  if (request.choices < 1 || request.alternatives.value_or(0) < 0 ||
      request.max_tokens.value_or(0) < kNoTokenLimit ||
      std::ranges::any_of(request.stops, &std::string::empty))
    throw std::invalid_argument("A request needs a choice, no negative count, and no empty stop string.");
}

Segments render(const Model::Parts& model, const Request& request, std::time_t now) {
  if (const auto* chat = std::get_if<Chat>(&request.prompt))
    return render_chat(model.chat, *chat, request.continue_final_message, now);
  const auto& text = std::get<std::string>(request.prompt);
  const std::string opening = model.chat.plain_opening();
  // A caller's own template may have written the start token.
  return {{request.parse_special && text.starts_with(opening) ? "" : opening, true},
          {text, request.parse_special}};
}

bool opens_reasoning(const Request& request, std::string_view text) {
  const auto* chat = std::get_if<Chat>(&request.prompt);
  if (chat == nullptr) return false;
  if (!request.continue_final_message) return trimmed(text).ends_with("<think>");
  const std::string& begun = chat->messages.back().content;
  return trimmed(begun).starts_with("<think>") && begun.find("</think>") == std::string::npos;
}

std::string text_of(const Segments& segments) {
  std::string text;
  for (const models::Segment& segment : segments) text += segment.text;
  return text;
}

void take_tokens(const Model::Parts& model, std::vector<Token> tokens, Task& task) {
  models::TextStream stream(model.tokenizer);
  for (const Token token : tokens) {
    require_token(model, token, "The prompt");
    task.encoding.offsets.push_back(std::ssize(task.text));
    task.text += stream.push(token);
  }
  task.text += stream.finish();
  task.encoding.tokens = std::move(tokens);
}

std::int64_t answer_limit(const Intake& intake, const Task& task) {
  const std::int64_t limit = intake.capacity.context_tokens;
  const bool unlimited = task.request.max_tokens == kNoTokenLimit;
  const std::optional<std::int64_t> asked = unlimited ? std::nullopt : task.request.max_tokens;
  const std::int64_t answer =
      std::min(asked.value_or(unlimited ? limit : intake.options.max_tokens), intake.capacity.answer_tokens);
  if (task.tokens() == 0) throw std::invalid_argument("The prompt is empty.");
  if (task.tokens() + (asked ? answer : 1) <= limit) return std::min(answer, limit - task.tokens());
  throw ContextTooLong(
      fmt::format("This model's maximum context length is {} tokens, but the request needs {}: {} for the "
                  "prompt and {} for the "
                  "answer. Shorten either, or start the server with a larger --max-model-len.",
                  limit, task.tokens() + asked.value_or(1), task.tokens(), asked.value_or(1)));
}

// Beside passages, the long context needs no date, and so is the same on every day.
void outline_undated(const Intake& intake, const Chat& chat, const Segments& dated, Task& task) {
  const Segments undated = render(intake.model, task.request, kFixedDate);
  std::string text = text_of(undated);
  task.outline = outline_chat(intake.model, chat, undated, text, intake.trained_length,
                              task.request.continue_final_message);
  if (!task.outline || undated == dated) return;
  task.text = std::move(text);
  task.encoding = encode_prompt(intake.model, undated);
}

// Outlines a prompt that is to be reread, or that heeds a focus.
void plan_search(const Intake& intake, const Segments& segments, Task& task) {
  const std::optional<std::int64_t> wanted =
      task.request.reread ? task.request.reread : intake.options.reread;
  const bool rereads = wanted ? *wanted > 0 : intake.answerer.loses_the_start(task.tokens());
  if (task.scores_prompt() || (!rereads && !intake.answerer.heeds_focus(task.tokens()))) return;
  const auto* chat = std::get_if<Chat>(&task.request.prompt);
  if (chat == nullptr) {
    task.outline =
        outline_text(intake.model, task.text, task.encoding, task.opening_bytes, task.request.parse_special);
  } else if (rereads) {
    outline_undated(intake, *chat, segments, task);
  } else {
    task.outline = outline_chat(intake.model, *chat, segments, task.text, intake.trained_length,
                                task.request.continue_final_message);
  }
  if (task.outline && rereads) task.reread = wanted.value_or(intake.usual_reread());
}

std::int64_t ingested_tokens(const Intake& intake, const Task& task) {
  if (task.scores_prompt()) return 0;
  if (task.outline)
    return std::min(task.map().token_at(task.outline->searched.back().end), task.tokens() - 1);
  // Beyond the trained length only scratch retrieves, so at least a page is left to it.
  const std::int64_t scratch = task.tokens() > intake.trained_length ? kPageTokens : 1;
  return std::max<std::int64_t>(task.tokens() - scratch, 0) / kPageTokens * kPageTokens;
}

std::int64_t picture_scratch(const Model::Parts& model, const Task& task) {
  std::int64_t most = 0;
  for (const SharedPicture& picture : task.pictures) most = std::max(most, picture_tokens(model, *picture));
  return picture_scratch_tokens(model.config, most, most * std::ssize(task.pictures));
}

Room room_for(const Intake& intake, const Task& task) {
  const Room& all = intake.capacity.room;
  const std::int64_t text_pages = task.ingested / kPageTokens;
  std::int64_t prompt = task.tokens() - text_pages * kPageTokens;
  if (task.reread > 0) {
    prompt =
        2 * std::min(task.reread, task.tokens()) + picture_scratch(intake.model, task) +
        std::ssize(encode_prompt(intake.model, task.outline->reread(intake.model, task.text, {})).tokens);
  }
  if (task.outline) prompt = std::max(prompt, kPageTokens + std::ssize(task.outline->probe.tokens));
  const std::int64_t prompt_pages = ceil_div(prompt, kPageTokens);
  const std::int64_t answer_pages = ceil_div(task.request.sampling.max_tokens, kPageTokens);
  const std::int64_t affordable =
      (all.scratch_pages - prompt_pages) / std::max<std::int64_t>(answer_pages, 1);
  if (affordable < 1) {
    throw ContextTooLong(
        fmt::format("The maximum context length that is computed afresh is {} tokens, and this request needs "
                    "{}. Shorten {}.",
                    all.scratch_pages * kPageTokens, (prompt_pages + answer_pages) * kPageTokens,
                    task.scores_prompt() ? "the prompt, or leave out echo"
                                         : "the system prompt, the tools, reread or max_tokens"));
  }
  // Half of the batch is left to others.
  const std::int64_t contexts =
      std::min({task.request.choices, std::max<std::int64_t>(all.contexts / 2, 2), all.contexts, affordable});
  return {contexts, text_pages, prompt_pages + contexts * answer_pages};
}

}  // namespace

void require_sensible_reread(std::optional<std::int64_t> tokens, std::int64_t trained_length,
                             std::string_view name) {
  if (!tokens || *tokens == 0 || (*tokens >= kLeastReread && *tokens < trained_length)) return;
  throw std::invalid_argument(
      fmt::format("{} must be 0, to turn it off, or from {} to {} tokens, which the model was trained on.",
                  name, kLeastReread, trained_length - 1));
}

std::int64_t Intake::usual_reread() const {
  return reread_budget(model.config, {.reread = options.reread != 0 ? options.reread : std::nullopt},
                       trained_length);
}

Task Intake::prepare(Request request) const try {
  require_sense(model, request);
  require_sensible_reread(request.reread, trained_length, "reread");
  Task task{std::move(request)};
  task.pictures = attach_images(model, options, capacity.context_tokens, task.request);
  Segments segments;
  auto* tokens = std::get_if<std::vector<Token>>(&task.request.prompt);
  if (task.request.reread > 0 && (tokens != nullptr || task.scores_prompt()))
    throw std::invalid_argument("reread needs a prompt of text, whose own tokens are not scored.");
  if (tokens != nullptr) {
    take_tokens(model, std::move(*tokens), task);
  } else {
    segments = render(model, task.request, std::time(nullptr));
    task.encoding = encode_prompt(model, segments);
    task.text = text_of(segments);
    task.opening_bytes = std::ssize(segments.front().text);
    task.opens_reasoning = opens_reasoning(task.request, task.text);
  }
  task.request.sampling.max_tokens = answer_limit(*this, task);
  if (tokens == nullptr) plan_search(*this, segments, task);
  task.ingested = ingested_tokens(*this, task);
  task.room = room_for(*this, task);
  std::visit([](auto& prompt) { std::ignore = std::exchange(prompt, {}); }, task.request.prompt);
  return task;
} catch (const models::ModelError& error) {
  throw std::invalid_argument(error.what());
}

}  // namespace longreach::serve
