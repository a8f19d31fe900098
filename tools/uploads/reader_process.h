#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "documents/read.h"

// A parser may abort, loop or take all memory, so a server runs it in another process of this program.
namespace longreach::tools {

struct Extracted {
  std::vector<Document> documents;  // An image has none.
  std::vector<std::string> warnings;
};

// As documents::read_document(), but only plain text is read in this process. Of the options' callbacks only
// `poll` is called. A reader that crashes, or passes its limit of memory or of time, is a ReadError.
Extracted read_guarded(const std::string& name, std::string bytes, const documents::ReadOptions& options);

// The only argument of that process, whose main() then calls run_reader() and nothing else.
inline constexpr std::string_view kReaderArgument = "--read-for-server";
int run_reader();

}  // namespace longreach::tools
