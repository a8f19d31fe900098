#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/json.h"
#include "tools/serve/connection.h"

namespace longreach::tools {

struct Listed {
  std::string id;
  Json item;
};

struct Paging {
  std::int64_t usual_limit;
  std::int64_t most;
  bool ids_ascend = false;  // Then `after` may name an item that is gone.
};

// One page of a list in OpenAI's form, by the query's `after`, `limit` and `order`. The items come oldest
// first. Throws ApiError.
Json page_of(std::vector<Listed> items, const RequestHead& head, const Paging& paging);

}  // namespace longreach::tools
