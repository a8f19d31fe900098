#include "tools/serve/reply.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <random>
#include <ranges>
#include <tuple>

#include "tools/answers.h"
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

void write_calls(const Sink& sink, std::span<const ToolCall> calls, bool streamed) {
  constexpr std::size_t kIdLength = 9;  // Mistral's templates refuse any other.
  write_array(sink, calls, [&](const ToolCall& call) {
    ObjectWriter object(sink);
    object.add("id", random_id(kIdLength));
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

Reply::Reply(const Service& service, ReplyOptions options, std::string model, Sink sink)
    : service_(service),
      options_(std::move(options)),
      model_(std::move(model)),
      id_((options_.endpoint == Endpoint::kChat ? "chatcmpl-" : "cmpl-") + random_id(24)),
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
  if (update.sources) {
    draft.source_bytes = update.heap_bytes();  // Nothing else is left in it.
    draft.sources = std::move(update.sources);
    draft.support = update.support;
    draft.doubtful = update.doubtful;
    coverage_ = update.coverage;
  }
  draft.finish = update.finish;
  if (!options_.stream || (parts == MessageParts() && draft.tokens.empty() && !draft.finish)) return;
  write_event(entry, std::next(entry), nullptr);
  // Assigning to a string would keep its buffer.
  std::ignore = std::exchange(parts, {});
  std::ignore = std::exchange(draft.tokens, {});
  draft.sources.reset();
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
  choice.add("finish_reason", !draft.finish                     ? Json(nullptr)
                              : draft.finish == Finish::kLength ? "length"
                              : draft.parts.calls.empty()       ? "stop"
                                                                : "tool_calls");
  choice.close();
}

void Reply::write_sources(Drafts::iterator first, Drafts::iterator end, ObjectWriter& object) const {
  if (std::none_of(first, end, [](const auto& entry) { return entry.second.sources.has_value(); })) return;
  const bool chat = options_.endpoint == Endpoint::kChat;
  std::vector<std::pair<std::int64_t, const Excerpt*>> sources;  // With the index of its message or prompt.
  std::optional<double> support;                                 // Of several prompts, the least.
  bool doubtful = false;
  for (; first != end; ++first) {
    if (!first->second.sources) continue;
    if (const auto own = first->second.support) support = std::min(*own, support.value_or(1));
    doubtful |= first->second.doubtful;
    for (const Excerpt& excerpt : *first->second.sources)
      sources.emplace_back(chat ? excerpt.message : first->first / options_.choices, &excerpt);
  }
  write_array(object.key("sources"), sources, [&](const auto& entry) {
    const Excerpt& excerpt = *entry.second;
    ObjectWriter source(sink_);
    source.add(chat ? "message" : "prompt", entry.first);
    source.add("line", excerpt.line);
    source.add("last_line", excerpt.last_line);
    write_string(source.key("text"), excerpt.text);
    source.add("image", excerpt.image);
    source.add("score", excerpt.score);
    source.add("used", excerpt.used);
    source.close();
  });
  object.add("support", support);
  object.add("doubtful", doubtful);
  object.add("coverage", coverage_as_json(coverage_));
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
  object.close();
}

void Reply::write_event(Drafts::iterator first, Drafts::iterator end, const Json& usage) const {
  sink_("data: ");
  write(first, end, usage);
  sink_("\n\n");
}

}  // namespace longreach::tools
