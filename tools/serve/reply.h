#pragma once

#include <map>
#include <string>

#include "tools/serve/api_error.h"
#include "tools/serve/request.h"
#include "tools/serve/splitter.h"

namespace longreach::tools {

Json error_as_json(const ApiError& error);
// A server-sent event.
std::string event_of(const Json& data);

// Writes the updates of one ticket in OpenAI's form. The service must outlive it.
class Reply {
 public:
  Reply(const Service& service, ReplyOptions options, std::string model, bool starts_reasoning);

  // The events for it, if the reply is streamed.
  std::string add(Update update);
  // The last events, or else the whole body.
  std::string finish(const Usage& usage);

 private:
  // What has come of a choice, and has not been written.
  struct Draft {
    Splitter splitter;
    MessageParts parts;
    std::vector<ScoredToken> tokens;
    std::optional<Finish> finish;
    bool begun = false;
    std::int64_t characters = 0;
  };

  Json write_message(const Draft& draft) const;
  Json write_choice(std::int64_t index, Draft& draft) const;
  Json write(std::span<const Json> choices, const Json& usage);

  const Service& service_;
  const ReplyOptions options_;
  std::string model_;
  std::string id_;
  std::int64_t created_;
  Splitter::Reasoning reasoning_;
  std::map<std::int64_t, Draft> drafts_;
  std::optional<std::vector<Json>> sources_;
};

}  // namespace longreach::tools
