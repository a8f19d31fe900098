#include <fmt/core.h>
#include <unistd.h>

#include <utility>

#include "tools/commands.h"
#include "tools/json.h"
#include "tools/process.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

Json describe_extracted(const Document& document) {
  std::vector<Json> landmarks;
  landmarks.reserve(document.landmarks.size());
  for (const auto& [byte, line, page] : document.landmarks)
    landmarks.push_back(Json::object({{"byte", byte}, {"line", line}, {"page", page}}));
  return Json::object(
      {{"file", document.name}, {"text", document.text}, {"landmarks", Json::array(landmarks)}});
}

}  // namespace

void run(const ExtractCommand& command, Console& console) {
  InputReader input(console, command.ram_bytes, command.input);
  std::vector<Document> documents;
  for (const std::string& file : command.files)
    std::ranges::move(input.read_documents(file), std::back_inserter(documents));
  for (const char* gap = ""; const Document& document : documents) {
    if (command.json) {
      print(describe_extracted(document).line());
      continue;
    }
    if (documents.size() > 1)
      print(fmt::format("{}==> {} <==\n", std::exchange(gap, "\n"), printable_line(document.name)));
    isatty(STDOUT_FILENO) != 0 ? print(printable(document.text)) : print(document.text);
    if (!document.text.ends_with('\n')) print("\n");
  }
}

}  // namespace longreach::tools
