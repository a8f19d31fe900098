#include "tools/serve/reply.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <ranges>
#include <tuple>

#include "tools/random_id.h"
#include "tools/serve/logprobs.h"

namespace longreach::tools {
namespace {

void write_calls(const Sink& sink, std::span<const ToolCall> calls, bool streamed) {
  write_array(sink, calls, [&](const ToolCall& call) {
    ObjectWriter object(sink);
    object.add("id", make_call_id());
    object.add("type", "function");
    ObjectWriter function(object.key("function"));
    function.add("name", call.name);
    write_string(function.key("arguments"), call.arguments);
    function.close();
    if (streamed) object.add("index", &call - calls.data());
    object.close();
  });
}

Json usage_as_json(const Usage& usage) {
  return Json::object({{"prompt_tokens", usage.prompt_tokens},
                       {"completion_tokens", usage.generated_tokens},
                       {"total_tokens", usage.prompt_tokens + usage.generated_tokens},
                       {"prompt_tokens_details", Json::object({{"cached_tokens", usage.cached_tokens}})}});
}

const char* type_of(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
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

std::string make_call_id() {
  constexpr std::size_t kIdLength = 9;  // Mistral's templates refuse any other.
  return random_id(kIdLength);
}

Reply::Reply(const Service& service, ReplyOptions options, std::vector<DocumentOrigin> origins,
             std::string model, Sink sink)
    : service_(service),
      options_(std::move(options)),
      origins_(std::move(origins)),
      model_(std::move(model)),
      id_((options_.endpoint == Endpoint::kChat ? "chatcmpl-" : "cmpl-") + random_id()),
      created_(std::time(nullptr)),
      sink_(std::move(sink)) {}

void Reply::add(Update update) {
  const auto entry =
      drafts_.try_emplace(update.choice, Draft{Splitter(options_.tools, options_.calls_in_text)}).first;
  Draft& draft = entry->second;
  MessageParts& parts = draft.parts;
  parts.reasoning += std::exchange(update.reasoning, {});
  draft.splitter.push(std::exchange(update.text, {}), update.finish.has_value(), parts);
  if (!options_.parallel_calls && parts.calls.size() > 1) parts.calls.resize(1);
  for (ScoredToken& token : std::exchange(update.tokens, {})) draft.tokens.push_back(std::move(token));
  draft.finish = update.finish;
  if (update.sources) {
    draft.source_bytes = update.heap_bytes();  // Nothing else is left in it.
    draft.evidence = std::move(update);
  }
  if (!options_.stream || (parts == MessageParts() && draft.tokens.empty() && !draft.finish)) return;
  write_event(entry, std::next(entry), nullptr);
  // Assigning to a string would keep its buffer.
  std::ignore = std::exchange(parts, {});
  std::ignore = std::exchange(draft.tokens, {});
  draft.evidence.reset();
  draft.source_bytes = 0;
  draft.begun = true;
}

void Reply::finish(const Usage& usage) {
  if (!options_.stream) {
    write(drafts_.begin(), drafts_.end(), usage_as_json(usage));
    return sink_("\n");
  }
  if (options_.stream_usage) write_event(drafts_.end(), drafts_.end(), usage_as_json(usage));
  sink_("data: [DONE]\n\n");
}

std::int64_t Reply::held_bytes() const {
  std::size_t bytes = 0;
  for (const auto& [index, draft] : drafts_) {
    const auto& [reasoning, content, calls] = draft.parts;
    bytes += sizeof draft + draft.splitter.held_bytes() + reasoning.capacity() + content.capacity() +
             draft.source_bytes + draft.tokens.capacity() * sizeof(ScoredToken);
    for (const ToolCall& call : calls) bytes += sizeof call + call.arguments.capacity();
    // All have as many alternatives, but for a prompt's first.
    if (!draft.tokens.empty()) bytes += draft.tokens.size() * draft.tokens.back().heap_bytes();
  }
  return static_cast<std::int64_t>(bytes);
}

void Reply::write_message(const Draft& draft) const {
  const auto& [reasoning, content, calls] = draft.parts;
  ObjectWriter message(sink_);
  if (!draft.begun) message.add("role", "assistant");
  if (!draft.begun || !content.empty())
    content.empty() && !calls.empty() ? message.add("content", nullptr)
                                      : write_string(message.key("content"), content);
  if (!reasoning.empty()) write_string(message.key("reasoning_content"), reasoning);
  if (!calls.empty()) write_calls(message.key("tool_calls"), calls, options_.stream);
  message.close();
}

void Reply::write_choice(std::int64_t index, Draft& draft) const {
  const bool chat = options_.endpoint == Endpoint::kChat;
  ObjectWriter choice(sink_);
  choice.add("index", index);
  choice.key(!chat ? "text" : options_.stream ? "delta" : "message");
  chat ? write_message(draft) : write_string(sink_, draft.parts.content);
  choice.key("logprobs");
  if (!options_.logprobs) {
    sink_("null");
  } else if (chat) {
    write_chat_logprobs(sink_, service_, draft.tokens);
  } else {
    write_completion_logprobs(sink_, service_, draft.tokens, draft.characters);
  }
  choice.add("finish_reason", !draft.finish                         ? Json(nullptr)
                              : draft.finish == Finish::kLength     ? "length"
                              : draft.finish == Finish::kRepetition ? "repetition"
                              : draft.parts.calls.empty()           ? "stop"
                                                                    : "tool_calls");
  choice.close();
}

void Reply::write_sources(Drafts::iterator first, Drafts::iterator end, ObjectWriter& object) const {
  std::vector<Evidence> evidence;
  for (const auto& [index, draft] : std::ranges::subrange(first, end)) {
    if (!draft.evidence) continue;
    evidence.push_back({&*draft.evidence});
    if (options_.endpoint != Endpoint::kChat) evidence.back().prompt = index / options_.choices;
  }
  write_evidence(sink_, object, evidence, origins_);
}

void Reply::write(Drafts::iterator first, Drafts::iterator end, const Json& usage) const {
  ObjectWriter object(sink_);
  object.add("id", id_);
  object.add("object", options_.endpoint != Endpoint::kChat ? "text_completion"
                       : options_.stream                    ? "chat.completion.chunk"
                                                            : "chat.completion");
  object.add("created", created_);
  object.add("model", model_);
  write_array(object.key("choices"), std::ranges::subrange(first, end),
              [&](auto& entry) { write_choice(entry.first, entry.second); });
  if (!options_.stream || options_.stream_usage) object.add("usage", usage);
  write_sources(first, end, object);
  if (!options_.warnings.empty() && first != end && first->second.finish)
    object.add("warnings",
               Json::array(std::vector<Json>(options_.warnings.begin(), options_.warnings.end())));
  object.close();
}

void Reply::write_event(Drafts::iterator first, Drafts::iterator end, const Json& usage) const {
  sink_("data: ");
  write(first, end, usage);
  sink_("\n\n");
}

}  // namespace longreach::tools
