#pragma once

#include <span>
#include <string>
#include <string_view>

namespace longreach::tools {

// What all the ways of going on from `line` begin with: the rest of one of `commands`, or after a command,
// that of a path.
std::string complete(std::string_view line, std::span<const std::string> commands);

// A path as it was typed, or dropped on the terminal: it may be in quotes, have its spaces escaped, or start
// with "~/". A file that has the very name wins.
std::string typed_path(std::string_view text);

}  // namespace longreach::tools
