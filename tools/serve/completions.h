#pragma once

#include <string>
#include <vector>

#include "tools/serve/attachments.h"
#include "tools/serve/intake.h"
#include "tools/serve/metrics.h"
#include "tools/serve/reply.h"
#include "tools/serve/request.h"
#include "tools/serve/served_models.h"

namespace longreach::tools {

struct Submission {
  Ticket ticket;
  ReplyOptions reply;
  std::vector<DocumentOrigin> origins;
};

// The way of a request for text to the service, and of its answers back. Any thread may use it, and what it
// refers to must outlive it.
struct Completions {
  // All of /v1/chat/completions or /v1/completions.
  void answer(InHand& in_hand, Endpoint endpoint) const;

  // Its steps. The first two may take seconds, and are for InHand::attend().
  ApiRequest parse(InHand& in_hand, Endpoint endpoint, std::string body) const;
  Submission submit(InHand& in_hand, ApiRequest request) const;
  void relay(InHand& in_hand, Ticket& ticket, ReplyWriter& reply) const;

  Service& service;
  const ServeCommand& command;
  const ServedModels& models;
  Attacher attacher;
  Metrics& metrics;
};

}  // namespace longreach::tools
