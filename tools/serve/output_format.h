#pragma once

#include <memory>

#include "engine/grammar.h"
#include "tools/serve/json_body.h"
#include "tools/serve/request.h"

namespace longreach::tools {

// The fields of a request that constrain its answer. Each read throws std::invalid_argument with what it
// expected.
class FormatFields {
 public:
  void read_response_format(JsonValue& value);
  // vLLM's.
  void read_structured_outputs(JsonValue& value);
  void read_guided_json(JsonValue& value);
  void read_guided_regex(JsonValue& value);
  void read_guided_choice(JsonValue& value);

  void add_function(JsonValue& function);
  // After the functions. It leaves in `tools` those that may be called.
  void read_tool_choice(JsonValue& value, Tools& tools);

  bool must_call() const { return format_.must_call; }

  // Null if nothing is constrained. Throws ApiError.
  std::shared_ptr<const Grammar> compile(const Model& model, const ReplyOptions& reply, bool continued) &&;

 private:
  void set_content(decltype(OutputFormat::content) content, const char* field);

  OutputFormat format_;
  const char* content_field_ = nullptr;
};

}  // namespace longreach::tools
