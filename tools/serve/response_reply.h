#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "tools/serve/exchange.h"
#include "tools/serve/json_body.h"
#include "tools/serve/reply.h"

namespace longreach::tools {

// The event with which a stream of a response fails.
std::string response_error_event(const ApiError& error, std::int64_t sequence_number);

// Writes one answer as an object of the Responses API, or as its events. The model and the exchange must
// outlive it.
class ResponseReply final : public ReplyWriter {
 public:
  // It gets the whole response before the client does, and may change it.
  using OnDone = std::function<void(JsonValue& response)>;

  // `response` has the id, the model and the fields of the request that it repeats.
  ResponseReply(const Model& model, Exchange& exchange, ReplyOptions options,
                std::vector<DocumentOrigin> origins, JsonValue response, OnDone on_done);

  void add(Update update) override;
  void finish(const Usage& usage) override;
  std::int64_t held_bytes() const override;

 private:
  void emit(std::string_view type, JsonValue fields);
  // The same for an event of the last item.
  void emit_of_item(std::string_view type, JsonValue fields);
  void begin_item(JsonValue item);
  void end_item(const char* status);
  void add_text(bool reasoning, std::string_view text);
  void end_text(const char* status);
  void add_call(const ToolCall& call);
  JsonValue citations() const;
  JsonValue usage_of(const Usage& usage) const;

  const Model& model_;
  Exchange& exchange_;
  const ReplyOptions options_;
  const std::vector<DocumentOrigin> origins_;
  JsonValue response_;
  OnDone on_done_;
  Splitter splitter_{options_.tools, options_.calls_in_text};
  JsonValue output_ = JsonValue::array();
  std::optional<bool> open_reasoning_;  // Set while the last item takes more text.
  std::string text_;                    // Of that item.
  std::int64_t text_bytes_ = 0;         // Of all.
  std::int64_t reasoning_tokens_ = 0;
  std::optional<Update> evidence_;
  bool cut_ = false;
};

}  // namespace longreach::tools
