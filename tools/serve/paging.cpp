#include "tools/serve/paging.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "tools/serve/api_error.h"

namespace longreach::tools {
namespace {

ApiError bad_query(const char* name, std::string_view expected, std::string_view found) {
  return {400, fmt::format("{}: expected {}, found '{}'.", name, expected, brief(found)), "invalid_value",
          name};
}

std::int64_t limit_of(const RequestHead& head, const Paging& paging) {
  const std::string text = head.parameter("limit").value_or(std::to_string(paging.usual_limit));
  std::int64_t limit = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, limit).ptr != end || limit < 1 || limit > paging.most)
    throw bad_query("limit", fmt::format("a whole number from 1 to {}", paging.most), text);
  return limit;
}

}  // namespace

Json page_of(std::vector<Listed> items, const RequestHead& head, const Paging& paging) {
  const std::string order = head.parameter("order").value_or("desc");
  if (order != "asc" && order != "desc") throw bad_query("order", "asc or desc", order);
  if (order == "desc") std::ranges::reverse(items);
  auto first = items.begin();
  if (const std::optional<std::string> after = head.parameter("after"); after && paging.ids_ascend) {
    first = std::ranges::find_if(items, [&](const Listed& listed) {
      return order == "asc" ? listed.id > *after : listed.id < *after;
    });
  } else if (after) {
    first = std::ranges::find(items, *after, &Listed::id);
    if (first == items.end()) throw bad_query("after", "the id of an item of the list", *after);
    ++first;
  }
  const auto end = first + std::min<std::int64_t>(limit_of(head, paging), items.end() - first);
  std::vector<Json> data;
  for (auto listed = first; listed != end; ++listed) data.push_back(std::move(listed->item));
  return Json::object({{"object", "list"},
                       {"data", Json::array(data)},
                       {"first_id", data.empty() ? Json(nullptr) : Json(first->id)},
                       {"last_id", data.empty() ? Json(nullptr) : Json(std::prev(end)->id)},
                       {"has_more", end != items.end()}});
}

}  // namespace longreach::tools
