#pragma once

#include <map>
#include <string>

#include "tools/serve/api_error.h"
#include "tools/serve/evidence.h"
#include "tools/serve/json_stream.h"
#include "tools/serve/request.h"
#include "tools/serve/splitter.h"

namespace longreach::tools {

Json error_as_json(const ApiError& error);
// A server-sent event.
std::string event_of(const Json& data);

// Of a call of a tool.
std::string make_call_id();

// Writes the updates of one ticket to a sink.
class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  // Writes its events, if the reply is streamed.
  virtual void add(Update update) = 0;
  // Writes the last events, or else the whole body.
  virtual void finish(const Usage& usage) = 0;
  // About the RAM of what has come and is not yet written. The sink may call it.
  virtual std::int64_t held_bytes() const = 0;
};

// In the form of OpenAI's completions. The service must outlive it.
class Reply final : public ReplyWriter {
 public:
  Reply(const Service& service, ReplyOptions options, std::vector<DocumentOrigin> origins, std::string model,
        Sink sink);

  void add(Update update) override;
  void finish(const Usage& usage) override;
  std::int64_t held_bytes() const override;

 private:
  // What has come of a choice, and has not been written.
  struct Draft {
    Splitter splitter;
    MessageParts parts;
    std::vector<ScoredToken> tokens;
    std::optional<Update> evidence;  // What is left of the update that had sources.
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
  std::vector<DocumentOrigin> origins_;
  std::string model_;
  std::string id_;
  std::int64_t created_;
  Sink sink_;
  Drafts drafts_;
};

}  // namespace longreach::tools
