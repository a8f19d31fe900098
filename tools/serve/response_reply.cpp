#include "tools/serve/response_reply.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <set>

#include "tools/serve/response_items.h"

namespace longreach::tools {
namespace {

// The text itself, and the event or the body that repeats it.
constexpr std::int64_t kCopiesOfText = 3;

std::string response_event(std::string_view type, std::int64_t sequence_number, JsonValue fields) {
  fields["type"] = type;
  fields["sequence_number"] = sequence_number;
  return fmt::format("event: {}\ndata: {}\n\n", type, dump_json(fields));
}

JsonValue text_part(bool reasoning, std::string text) {
  if (!reasoning) return output_text_part(std::move(text));
  return {{"type", "reasoning_text"}, {"text", std::move(text)}};
}

}  // namespace

// OpenAI's types have the fields at the top, and its clients raise an exception only for those within
// "error".
std::string response_error_event(const ApiError& error, std::int64_t sequence_number) {
  const JsonValue body = parse_json(error_as_json(error).text());
  JsonValue fields = body["error"];
  fields.update(body);
  return response_event("error", sequence_number, std::move(fields));
}

ResponseReply::ResponseReply(const Model& model, Exchange& exchange, ReplyOptions options,
                             std::vector<DocumentOrigin> origins, JsonValue response, OnDone on_done)
    : model_(model),
      exchange_(exchange),
      options_(std::move(options)),
      origins_(std::move(origins)),
      response_(std::move(response)),
      on_done_(std::move(on_done)) {
  response_.update({{"object", "response"},
                    {"created_at", std::time(nullptr)},
                    {"completed_at", nullptr},
                    {"status", "in_progress"},
                    {"error", nullptr},
                    {"incomplete_details", nullptr},
                    {"output", JsonValue::array()},
                    {"usage", nullptr}});
  if (!options_.warnings.empty()) response_["warnings"] = options_.warnings;
  for (const char* type : {"response.created", "response.in_progress"}) emit(type, {{"response", response_}});
}

void ResponseReply::emit(std::string_view type, JsonValue fields) {
  if (options_.stream)
    exchange_.write(response_event(type, (*exchange_.sequence_number)++, std::move(fields)));
}

void ResponseReply::emit_of_item(std::string_view type, JsonValue fields) {
  fields["item_id"] = output_.back()["id"];
  fields["output_index"] = output_.size() - 1;
  emit(type, std::move(fields));
}

void ResponseReply::begin_item(JsonValue item) {
  item["id"] = item_id(item["type"].get<std::string>(), response_["id"].get<std::string>(),
                       std::to_string(output_.size()));
  item["status"] = "in_progress";
  emit("response.output_item.added", {{"output_index", output_.size()}, {"item", item}});
  output_.push_back(std::move(item));
}

void ResponseReply::end_item(const char* status) {
  output_.back()["status"] = status;
  emit("response.output_item.done", {{"output_index", output_.size() - 1}, {"item", output_.back()}});
}

void ResponseReply::add_text(bool reasoning, std::string_view text) {
  if (open_reasoning_ != reasoning) {
    end_text("completed");
    const JsonValue none = JsonValue::array();
    begin_item(reasoning ? JsonValue{{"type", "reasoning"}, {"summary", none}, {"content", none}}
                         : JsonValue{{"type", "message"}, {"role", "assistant"}, {"content", none}});
    emit_of_item("response.content_part.added", {{"content_index", 0}, {"part", text_part(reasoning, "")}});
    open_reasoning_ = reasoning;
  }
  text_ += text;
  text_bytes_ += std::ssize(text);
  if (text.empty() || !options_.stream) return;
  JsonValue delta{{"content_index", 0}, {"delta", text}};
  if (!reasoning) delta["logprobs"] = JsonValue::array();
  emit_of_item(reasoning ? "response.reasoning_text.delta" : "response.output_text.delta", std::move(delta));
}

// One for each file and page that the answer rests on, at the end of the text.
JsonValue ResponseReply::citations() const {
  JsonValue annotations = JsonValue::array();
  if (!evidence_) return annotations;
  const auto characters = std::ranges::count_if(text_, [](char byte) { return (byte & 0xC0) != 0x80; });
  std::set<std::pair<std::int64_t, std::optional<std::int64_t>>> cited;
  for (const Excerpt& source : *evidence_->sources) {
    if (!source.used || !source.document || !origins_[*source.document].file_id ||
        !cited.emplace(*source.document, source.page).second)
      continue;
    annotations.push_back({{"type", "file_citation"},
                           {"file_id", *origins_[*source.document].file_id},
                           {"filename", source.file},
                           {"index", characters},
                           {"page", source.page ? JsonValue(*source.page) : JsonValue()}});
  }
  return annotations;
}

void ResponseReply::end_text(const char* status) {
  if (!open_reasoning_) return;
  const bool reasoning = *std::exchange(open_reasoning_, std::nullopt);
  JsonValue part = text_part(reasoning, text_);
  JsonValue done{{"content_index", 0}, {"text", text_}};
  if (reasoning) {
    reasoning_tokens_ += std::ssize(model_.tokenize(text_));
  } else {
    done["logprobs"] = JsonValue::array();
    part["annotations"] = citations();
    for (std::int64_t index = 0; const JsonValue& annotation : part["annotations"])
      emit_of_item("response.output_text.annotation.added",
                   {{"content_index", 0}, {"annotation_index", index++}, {"annotation", annotation}});
  }
  text_.clear();
  emit_of_item(reasoning ? "response.reasoning_text.done" : "response.output_text.done", std::move(done));
  emit_of_item("response.content_part.done", {{"content_index", 0}, {"part", part}});
  output_.back()["content"].push_back(std::move(part));
  end_item(status);
}

void ResponseReply::add_call(const ToolCall& call) {
  begin_item(
      {{"type", "function_call"}, {"call_id", make_call_id()}, {"name", call.name}, {"arguments", ""}});
  emit_of_item("response.function_call_arguments.delta", {{"delta", call.arguments}});
  emit_of_item("response.function_call_arguments.done", {{"name", call.name}, {"arguments", call.arguments}});
  output_.back()["arguments"] = call.arguments;
  text_bytes_ += std::ssize(call.arguments);
  end_item("completed");
}

void ResponseReply::add(Update update) {
  const std::optional<Finish> finish = update.finish;
  MessageParts parts{std::exchange(update.reasoning, {})};
  splitter_.push(std::exchange(update.text, {}), finish.has_value(), parts);
  if (!parts.reasoning.empty()) add_text(true, parts.reasoning);
  if (!parts.content.empty()) add_text(false, parts.content);
  if (update.sources) evidence_ = std::move(update);
  if (!finish) return;
  cut_ = finish == Finish::kLength;
  if (output_.empty() && parts.calls.empty()) add_text(false, "");
  end_text(cut_ ? "incomplete" : "completed");
  if (!options_.parallel_calls && parts.calls.size() > 1) parts.calls.resize(1);
  for (const ToolCall& call : parts.calls) add_call(call);
}

JsonValue ResponseReply::usage_of(const Usage& usage) const {
  return {
      {"input_tokens", usage.prompt_tokens},
      {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
      {"output_tokens", usage.generated_tokens},
      {"output_tokens_details", {{"reasoning_tokens", std::min(reasoning_tokens_, usage.generated_tokens)}}},
      {"total_tokens", usage.prompt_tokens + usage.generated_tokens}};
}

void ResponseReply::finish(const Usage& usage) {
  response_["status"] = cut_ ? "incomplete" : "completed";
  if (cut_) response_["incomplete_details"] = {{"reason", "max_output_tokens"}};
  if (!cut_) response_["completed_at"] = std::time(nullptr);
  response_["usage"] = usage_of(usage);
  if (evidence_) {
    std::string text;
    const Sink sink = [&](std::string_view piece) { text += piece; };
    ObjectWriter object(sink);
    write_evidence(sink, object, std::vector<Evidence>{{&*evidence_}}, origins_);
    object.close();
    response_.update(JsonValue::parse(text));
  }
  response_["output"] = std::move(output_);
  on_done_(response_);
  if (!options_.stream) return exchange_.write(dump_json(response_) + '\n');
  emit(cut_ ? "response.incomplete" : "response.completed", {{"response", std::move(response_)}});
}

std::int64_t ResponseReply::held_bytes() const {
  return kCopiesOfText * (text_bytes_ + (evidence_ ? evidence_->heap_bytes() : 0)) +
         static_cast<std::int64_t>(splitter_.held_bytes());
}

}  // namespace longreach::tools
