#pragma once

#include <string>

#include "tools/serve/completions.h"
#include "tools/serve/response_store.h"

namespace longreach::tools {

// The routes of /v1/responses. A request becomes a chat request, with the items of the responses before it.
// Any thread may use it, and what it refers to must outlive it.
struct ResponseRoutes {
  void create(InHand& in_hand) const;
  void retrieve(InHand& in_hand, const std::string& id) const;
  void list_input(InHand& in_hand, const std::string& id) const;
  void remove(Exchange& exchange, const std::string& id) const;

  const Completions& completions;
  ResponseStore& store;
  storage::Warn warn;
};

}  // namespace longreach::tools
