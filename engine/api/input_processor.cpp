#include "engine/api/input_processor.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "engine/api/attachments.h"
#include "engine/api/map_reduce.h"
#include "engine/executor/engine_impl.h"
#include "engine/grammar/instruction.h"
#include "engine/prompt/answer_form.h"
#include "engine/prompt/rendered.h"
#include "engine/scheduler/sampler.h"
#include "models/error.h"
#include "models/text/text_stream.h"

namespace longreach {
namespace {

void require_token(const Model::Impl& model, Token token, std::string_view where) {
  if (token >= 0 && token < model.config.vocabulary) return;
  throw std::invalid_argument(fmt::format("{} has the token {}, but the model's ids go from 0 to {}.", where,
                                          token, model.config.vocabulary - 1));
}

void require_sense(const Model::Impl& model, const Request& request) {
  std::ignore = Sampler(request.sampling);
  for (const auto& [token, bias] : request.sampling.bias) require_token(model, token, "logit_bias");
  for (const Token token : request.sampling.stop_tokens) require_token(model, token, "stop_token_ids");
  require_sound_documents(request);
  const auto* chat = std::get_if<Chat>(&request.prompt);
  if (request.continue_final_message && (chat == nullptr || chat->messages.empty()))
    throw std::invalid_argument("continue_final_message needs a conversation with a message.");
  if (request.choices < 1 || request.alternatives.value_or(0) < 0 ||
      request.max_tokens.value_or(0) < kNoTokenLimit ||
      std::ranges::any_of(request.stops, &std::string::empty))
    throw std::invalid_argument("A request needs a choice, no negative count, and no empty stop string.");
}

void settle_thinking(const ServiceOptions& options, Request& params) {
  if (auto* chat = std::get_if<Chat>(&params.prompt); chat != nullptr && !chat->think)
    chat->think = options.think;
}

// Sets the prompt's text and tokens.
Segments render(const Model::Impl& model, const Request& params, std::time_t now, Prompt& prompt) {
  Segments segments;
  if (const auto* chat = std::get_if<Chat>(&params.prompt)) {
    segments = render_chat(model.chat, *chat, now, params.continue_final_message);
    if (!params.continue_final_message) segments = instructed(std::move(segments), params.sampling);
  } else {
    const auto& text = std::get<std::string>(params.prompt);
    const std::string opening = model.chat.plain_opening();
    // A caller's own template may have written the start token.
    segments = {{params.parse_special && text.starts_with(opening) ? "" : opening, true},
                {text, params.parse_special}};
  }
  std::string text;
  for (const models::Segment& segment : segments) text += segment.text;
  if (text != prompt.text) prompt.encoding = encode_prompt(model, segments);
  prompt.text = std::move(text);
  return segments;
}

void take_tokens(const Model::Impl& model, std::vector<Token> tokens, Prompt& prompt) {
  models::TextStream stream(model.tokenizer);
  for (const Token token : tokens) {
    require_token(model, token, "The prompt");
    prompt.encoding.offsets.push_back(std::ssize(prompt.text));
    prompt.text += stream.push(token);
  }
  prompt.text += stream.finish();
  prompt.encoding.tokens = std::move(tokens);
}

Reasoning reasoning_of(const Model::Impl& model, const Request& params, const Prompt& prompt) {
  const auto* chat = std::get_if<Chat>(&params.prompt);
  if (chat == nullptr || !reasons(model.chat)) return Reasoning::kNever;
  if (!params.continue_final_message) return reasoning_after(model, prompt.encoding.tokens);
  // What a message spells opens no block that takes a control token.
  if (answer_form_of(model).marks_reasoning) return Reasoning::kOver;
  const std::string_view last = trimmed(chat->messages.back().content);
  return last.starts_with("<think>") && last.find("</think>") == std::string::npos ? Reasoning::kBegun
                                                                                   : Reasoning::kPossible;
}

std::int64_t answer_limit(const ServiceOptions& options, const Capacity& capacity, const Request& params,
                          std::int64_t tokens) {
  const std::int64_t limit = capacity.context_tokens;
  const bool unlimited = params.max_tokens == kNoTokenLimit;
  const std::optional<std::int64_t> asked = unlimited ? std::nullopt : params.max_tokens;
  const std::int64_t answer =
      std::min(asked.value_or(unlimited ? limit : options.max_tokens), capacity.answer_tokens);
  if (tokens == 0) throw std::invalid_argument("The prompt is empty.");
  if (tokens + (asked ? answer : 1) <= limit) return std::min(answer, limit - tokens);
  throw ContextTooLong(
      fmt::format("This model's maximum context length is {} tokens, but the request needs {}: {} for the "
                  "prompt and {} for the answer. Shorten either, or start the server with a larger "
                  "--max-model-len.",
                  limit, tokens + asked.value_or(1), tokens, asked.value_or(1)));
}

// Finds the question in a prompt that is to be searched.
void find_query(const Engine& engine, const Segments& segments, Prompt& prompt, EngineRequest& request) {
  const Model::Impl& model = engine.impl().model;
  const Request& params = request.params;
  const IntentClassifier* classifier = classifier_of(engine.impl().encoders);
  const auto* chat = std::get_if<Chat>(&params.prompt);
  if (chat == nullptr) {
    request.query = query_in_text(model, request.opening_bytes, params.parse_special, classifier, prompt);
    return;
  }
  // Beside passages, the long context needs no date, and so is the same on every day. But an agent's session
  // has grown from within the trained length, and its stored pages have today's.
  const bool undates = request.rereads() && !offers_tools(*chat) && params.documents.empty();
  const Segments undated = undates ? render(model, params, kFixedDate, prompt) : Segments();
  request.query =
      query_in_chat(model, *chat, undates ? undated : segments, *engine.attention().trained_length,
                    params.continue_final_message, classifier, prompt);
  if (!request.query && !params.documents.empty())
    throw std::invalid_argument("A file needs a question. Put one in the last message of the user.");
  if (!request.query && undates) render(model, params, std::time(nullptr), prompt);
}

std::int64_t ingested_tokens(const Engine& engine, const EngineRequest& request) {
  const std::int64_t tokens = request.prompt->tokens();
  if (request.scores_prompt() || !request.params.documents.empty()) return 0;
  if (request.query) return std::min(request.prompt->map().token_at(request.query->end), tokens - 1);
  // Beyond the trained length only scratch retrieves, so at least a page is left to it.
  const std::int64_t scratch = tokens > *engine.attention().trained_length ? kTokensPerPage : 1;
  return std::max<std::int64_t>(tokens - scratch, 0) / kTokensPerPage * kTokensPerPage;
}

void reserve(const Model::Impl& model, const Reservation& total, EngineRequest& request) {
  // Half of the batch is left to others.
  std::int64_t contexts =
      std::min({request.params.choices, std::max<std::int64_t>(total.contexts / 2, 2), total.contexts});
  for (; contexts > 0; --contexts) {
    request.reserve(model, contexts);
    if (request.reservation.scratch_pages <= total.scratch_pages) return;
  }
  throw ContextTooLong(
      fmt::format("The maximum context length that is computed afresh is {} tokens, and this request needs "
                  "{}. Shorten {}.",
                  total.scratch_pages * kTokensPerPage, request.reservation.scratch_pages * kTokensPerPage,
                  request.scores_prompt() ? "the prompt, or leave out echo"
                                          : "the system prompt, the tools, reread or max_tokens"));
}

}  // namespace

void require_sensible_reread(std::optional<std::int64_t> tokens, std::int64_t trained_length,
                             std::string_view name) {
  if (!tokens || *tokens == 0 || (*tokens >= kLeastReread && *tokens < trained_length)) return;
  throw std::invalid_argument(
      fmt::format("{} must be 0, to turn it off, or from {} to {} tokens, which the model was trained on.",
                  name, kLeastReread, trained_length - 1));
}

EngineRequest process_input(const ServiceOptions& options, const Capacity& capacity, Retriever& retriever,
                            TextCache& texts, Request params) try {
  const Engine& engine = *capacity.engine;
  const Model::Impl& model = engine.impl().model;
  require_sense(model, params);
  require_sensible_reread(params.reread, *engine.attention().trained_length, "reread");
  const auto prompt = std::make_shared<Prompt>();
  EngineRequest request{.params = std::move(params), .prompt = prompt, .shares = true};
  Request& own = request.params;
  request.pictures = attach_images(model, options, capacity.context_tokens, own);
  for (const SharedPicture& picture : request.pictures) prompt->image_load.add(model, *picture);
  const std::optional<std::int64_t> reread = own.reread ? own.reread : options.reread;
  if (reread == 0 || own.echo) inline_documents(own);
  settle_thinking(options, own);
  request.continues_text = !std::holds_alternative<Chat>(own.prompt) || own.continue_final_message;

  Segments segments;
  auto* tokens = std::get_if<std::vector<Token>>(&own.prompt);
  const bool may_search = tokens == nullptr && !request.scores_prompt();
  if (own.reread > 0 && !may_search)
    throw std::invalid_argument("reread needs a prompt of text, whose own tokens are not scored.");
  if (tokens != nullptr) {
    take_tokens(model, std::move(*tokens), *prompt);
  } else {
    segments = render(model, own, std::time(nullptr), *prompt);
    request.opening_bytes = std::ssize(segments.front().text);
  }
  request.reasoning = reasoning_of(model, own, *prompt);
  own.sampling.max_tokens = answer_limit(options, capacity, own, prompt->tokens());
  const bool names_documents = !own.documents.empty();
  const CacheAccess recent{&texts, own.store};
  if (names_documents) prepend_documents(model, own, recent, *prompt);
  const ReaderOptions reader{.reread = reread,
                             .mode = own.whole == true || names_documents ? Mode::kRetrieve : Mode::kFull};
  if (may_search) request.retrieval = plan_retrieval(engine, reader, prompt->tokens());
  // A prompt that the model can see whole is passed to it unchanged.
  if (request.rereads() || (request.retrieval && request.retrieval->use == Retrieval::Use::kFocus))
    find_query(engine, segments, *prompt, request);
  if (request.query) settle_intent(*prompt, *request.query);
  request.surveys = request.query && request.rereads() &&
                    takes_survey(*prompt, *request.query, own.whole, request.retrieval);
  if (own.whole == true && !request.surveys)
    throw std::invalid_argument("whole needs a long text and a question on it, and a reread that is not 0.");
  if (request.surveys) {
    own.reread = reader.reread;
    own.prompt = {};
    return request;
  }
  if (request.query) {
    if (!request.continues_text) instruct(*request.query, own.sampling);
    request.index = retriever.make_index(*prompt, kPromptRole + own.cache_salt, recent);
    request.index->update(0);
  } else {
    request.retrieval.reset();
  }

  request.ingested = ingested_tokens(engine, request);
  request.suffix.assign(prompt->encoding.tokens.begin() + request.ingested, prompt->encoding.tokens.end());
  reserve(model, capacity.total, request);
  std::visit([](auto& given) { std::ignore = std::exchange(given, {}); }, own.prompt);
  return request;
} catch (const models::ModelError& error) {
  throw std::invalid_argument(error.what());
}

std::vector<Token> tokenize_input(const ServiceOptions& options, const Model::Impl& model,
                                  Request params) try {
  require_sense(model, params);
  if (!params.images.empty() || !params.documents.empty())
    throw std::invalid_argument("Only text can be tokenized. Leave out the images and the files.");
  if (auto* tokens = std::get_if<std::vector<Token>>(&params.prompt)) return std::move(*tokens);
  settle_thinking(options, params);
  Prompt prompt;
  render(model, params, std::time(nullptr), prompt);
  return std::move(prompt.encoding.tokens);
} catch (const models::ModelError& error) {
  throw std::invalid_argument(error.what());
}

}  // namespace longreach
