#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "engine/reader.h"

namespace longreach::tools {

// By its extension, in any case. A file without one, or a pipe, goes by how it begins.
bool is_html(const std::string& path, std::string_view head);

// The encoding that a page's first bytes name, if any.
std::optional<std::string> declared_encoding(std::string_view head);

// Replaces UTF-8 markup by the text that a browser would show, with landmarks that lead to the markup's
// lines. Throws std::runtime_error for elements nested deeper than a stated limit.
// It makes no more than `most_landmarks`, so the lines of a page that reaches those are not to be trusted.
void strip_markup(Document& page, std::int64_t most_landmarks = INT64_MAX);

}  // namespace longreach::tools
