#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace longreach::documents {

// Such as "7.", "g." or "VII.", or "-" for a bullet. `type` is a list's attribute, or a value of CSS's
// list-style.
std::string html_list_marker(std::int64_t number, std::string_view type);

}  // namespace longreach::documents
