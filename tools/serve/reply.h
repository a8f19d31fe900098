#pragma once

#include <map>
#include <string>

#include "tools/serve/api_error.h"
#include "tools/serve/json_stream.h"
#include "tools/serve/request.h"
#include "tools/serve/splitter.h"

namespace longreach::tools {

Json error_as_json(const ApiError& error);
// A server-sent event.
std::string event_of(const Json& data);

// Writes the updates of one ticket to a sink, in OpenAI's form. The service must outlive it.
class Reply {
 public:
  Reply(const Service& service, ReplyOptions options, std::string model, Sink sink);

  // Writes its event, if the reply is streamed.
  void add(Update update);
  // Writes the last events, or else the whole body.
  void finish(const Usage& usage);

  // About the RAM of what has come and is not yet written. The sink may call it.
  std::int64_t held_bytes() const;

 private:
  // What has come of a choice, and has not been written.
  struct Draft {
    Splitter splitter;
    MessageParts parts;
    std::vector<ScoredToken> tokens;
    std::optional<std::vector<Excerpt>> sources;
    std::optional<double> support;
    bool doubtful = false;
    std::optional<Finish> finish;
    bool begun = false;
    std::int64_t characters = 0;
    std::int64_t source_bytes = 0;
  };
  using Drafts = std::map<std::int64_t, Draft>;

  void write_message(const Draft& draft) const;
  void write_choice(std::int64_t index, Draft& draft) const;
  void write_sources(Drafts::iterator first, Drafts::iterator end, ObjectWriter& object) const;
  void write(Drafts::iterator first, Drafts::iterator end, const Json& usage) const;
  void write_event(Drafts::iterator first, Drafts::iterator end, const Json& usage) const;

  const Service& service_;
  const ReplyOptions options_;
  std::string model_;
  std::string id_;
  std::int64_t created_;
  Sink sink_;
  std::optional<Coverage> coverage_;
  Drafts drafts_;
};

}  // namespace longreach::tools
