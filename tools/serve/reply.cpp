#include "tools/serve/reply.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <random>

#include "tools/serve/logprobs.h"

namespace longreach::tools {
namespace {

std::string random_id(std::size_t length) {
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::random_device random;
  std::string id(length, ' ');
  for (char& digit : id) digit = kDigits[random() % kDigits.size()];
  return id;
}

Json calls_as_json(std::span<const ToolCall> calls, bool streamed) {
  constexpr std::size_t kIdLength = 9;  // Mistral's templates refuse any other.
  std::vector<Json> items;
  for (const auto& [name, arguments] : calls) {
    Json::Members call{{"id", random_id(kIdLength)},
                       {"type", "function"},
                       {"function", Json::object({{"name", name}, {"arguments", arguments}})}};
    if (streamed) call.emplace_back("index", std::ssize(items));
    items.push_back(Json::object(call));
  }
  return Json::array(items);
}

Json usage_as_json(const Usage& usage) {
  return Json::object({{"prompt_tokens", usage.prompt_tokens},
                       {"completion_tokens", usage.generated_tokens},
                       {"total_tokens", usage.prompt_tokens + usage.generated_tokens},
                       {"prompt_tokens_details", Json::object({{"cached_tokens", usage.cached_tokens}})}});
}

const char* type_of(int status) {
  if (status == 401) return "authentication_error";
  if (status == 429) return "rate_limit_error";
  return status < 500 ? "invalid_request_error" : "server_error";
}

}  // namespace

Json error_as_json(const ApiError& error) {
  return Json::object({{"error", Json::object({{"message", error.what()},
                                               {"type", type_of(error.status)},
                                               {"param", error.param},
                                               {"code", error.code}})}});
}

std::string event_of(const Json& data) { return fmt::format("data: {}\n\n", data.text()); }

Reply::Reply(const Service& service, ReplyOptions options, std::string model, bool starts_reasoning)
    : service_(service),
      options_(std::move(options)),
      model_(std::move(model)),
      id_((options_.endpoint == Endpoint::kChat ? "chatcmpl-" : "cmpl-") + random_id(24)),
      created_(std::time(nullptr)),
      reasoning_(options_.endpoint != Endpoint::kChat || !service.reasons() ? Splitter::Reasoning::kNever
                 : starts_reasoning                                         ? Splitter::Reasoning::kBegun
                                    : Splitter::Reasoning::kPossible) {}

std::string Reply::add(Update update) {
  Draft& draft = drafts_.try_emplace(update.choice, Draft{{reasoning_, options_.tools}}).first->second;
  MessageParts& parts = draft.parts;
  draft.splitter.push(update.text, update.finish.has_value(), parts);
  if (!options_.parallel_calls && parts.calls.size() > 1) parts.calls.resize(1);
  std::ranges::move(update.tokens, std::back_inserter(draft.tokens));
  draft.finish = update.finish;
  if (update.sources) {
    if (!sources_) sources_.emplace();
    for (const auto& [message, line, last_line, text, image] : *update.sources) {
      const bool chat = options_.endpoint == Endpoint::kChat;
      sources_->push_back(
          Json::object({{chat ? "message" : "prompt", chat ? message : update.choice / options_.choices},
                        {"line", line},
                        {"last_line", last_line},
                        {"text", text},
                        {"image", image}}));
    }
  }
  if (!options_.stream || (parts == MessageParts() && draft.tokens.empty() && !draft.finish)) return {};
  const Json choice = write_choice(update.choice, draft);
  return event_of(write({&choice, 1}, nullptr));
}

std::string Reply::finish(const Usage& usage) {
  if (options_.stream)
    return (options_.stream_usage ? event_of(write({}, usage_as_json(usage))) : "") + "data: [DONE]\n\n";
  std::vector<Json> choices;
  choices.reserve(drafts_.size());
  for (auto& [index, draft] : drafts_) choices.push_back(write_choice(index, draft));
  return write(choices, usage_as_json(usage)).line();
}

Json Reply::write_message(const Draft& draft) const {
  const auto& [reasoning, content, calls] = draft.parts;
  Json::Members message;
  if (!draft.begun) message.emplace_back("role", "assistant");
  if (!draft.begun || !content.empty())
    message.emplace_back("content", content.empty() && !calls.empty() ? Json(nullptr) : content);
  if (!reasoning.empty()) message.emplace_back("reasoning_content", reasoning);
  if (!calls.empty()) message.emplace_back("tool_calls", calls_as_json(calls, options_.stream));
  return Json::object(message);
}

Json Reply::write_choice(std::int64_t index, Draft& draft) const {
  const bool chat = options_.endpoint == Endpoint::kChat;
  const Json finish = !draft.finish                     ? Json(nullptr)
                      : draft.finish == Finish::kLength ? "length"
                      : draft.parts.calls.empty()       ? "stop"
                                                        : "tool_calls";
  const Json logprobs = !options_.logprobs ? Json(nullptr)
                        : chat             ? chat_logprobs(service_, draft.tokens)
                                           : completion_logprobs(service_, draft.tokens, draft.characters);
  Json choice = Json::object({{"index", index},
                              {!chat             ? "text"
                               : options_.stream ? "delta"
                                                 : "message",
                               chat ? write_message(draft) : draft.parts.content},
                              {"logprobs", logprobs},
                              {"finish_reason", finish}});
  draft.parts = {};
  draft.tokens.clear();
  draft.begun = true;
  return choice;
}

Json Reply::write(std::span<const Json> choices, const Json& usage) {
  const char* kind = options_.endpoint != Endpoint::kChat ? "text_completion"
                     : options_.stream                    ? "chat.completion.chunk"
                                                          : "chat.completion";
  Json::Members members{{"id", id_},
                        {"object", kind},
                        {"created", created_},
                        {"model", model_},
                        {"choices", Json::array(choices)}};
  if (!options_.stream || options_.stream_usage) members.emplace_back("usage", usage);
  if (const auto sources = std::exchange(sources_, {}))
    members.emplace_back("sources", Json::array(*sources));
  return Json::object(members);
}

}  // namespace longreach::tools
