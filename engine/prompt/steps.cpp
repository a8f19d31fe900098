#include <fmt/core.h>

#include <sstream>
#include <stdexcept>
#include <utility>

#include "engine/prompt/transcript.h"

// The steps of a transcript, as the store keeps them.
namespace longreach {
namespace {

using enum Span::Kind;
using storage::kLandmarksRole;

constexpr const char* kFollowedRole = "followed";
constexpr const char* kPastedRole = "pasted";
constexpr const char* kAssistantRole = "assistant";
constexpr const char* kBreakRole = "break";

const char* role_of(Span::Kind kind, bool first) {
  if (kind == kTurn) return first ? kUserRole : kAssistantRole;
  return kind == kLoad ? kDocumentRole : kind == kFollow ? kFollowedRole : kPastedRole;
}

std::string write_landmarks(const std::vector<Landmark>& landmarks) {
  std::string text;
  for (const auto& [byte, line, page] : landmarks)
    text += fmt::format("{} {} {}\n", byte, line, page.value_or(0));
  return text;
}

std::vector<Landmark> read_landmarks(const std::string& text) {
  std::vector<Landmark> landmarks;
  std::istringstream stream(text);
  for (std::int64_t byte = 0, line = 0, page = 0; stream >> byte >> line >> page;)
    landmarks.push_back({byte, line, page > 0 ? std::optional(page) : std::nullopt});
  return landmarks;
}

}  // namespace

bool is_annotation(const InputPart& part) { return part.role == kLandmarksRole || part.role == kBreakRole; }

std::vector<InputPart> to_parts(std::vector<Step> steps, bool after_load) {
  std::vector<InputPart> parts;
  for (auto& [kind, texts] : steps) {
    if (std::exchange(after_load, kind == kLoad) && kind == kLoad) parts.push_back({.role = kBreakRole});
    for (Document& text : texts) {
      const Landmark first = text.landmarks.empty() ? Landmark() : text.landmarks.front();
      parts.push_back(text.image ? InputPart{kImageRole, text.path, first.line, *text.image}
                                 : InputPart{role_of(kind, &text == &texts.front()), text.path, first.line,
                                             std::move(text.text)});
      if (text.landmarks.size() > 1 || first.page)
        parts.push_back({.role = kLandmarksRole, .text = write_landmarks(text.landmarks)});
    }
  }
  return parts;
}

std::vector<Step> to_steps(std::vector<InputPart> parts) {
  std::vector<Step> steps;
  bool loading = false;
  for (auto& [role, file, line, text] : parts) {
    const bool asked = !steps.empty() && steps.back().kind == kTurn && steps.back().texts.size() == 1;
    if (role == kLandmarksRole && !steps.empty()) {
      steps.back().texts.back().landmarks = read_landmarks(text);
      continue;
    }
    const bool goes_on = std::exchange(loading, role == kDocumentRole || role == kImageRole) && loading;
    if (role == kSystemRole || role == kBreakRole) continue;
    if (loading) {
      if (!goes_on) steps.push_back({kLoad});
    } else if (role == kFollowedRole || role == kPastedRole || role == kUserRole) {
      steps.push_back({role == kUserRole ? kTurn : role == kPastedRole ? kPaste : kFollow});
    } else if (role == kPromptRole) {
      throw std::runtime_error(
          "that is a prompt of the server, and no conversation.\nPrint it with 'longreach store cat'.");
    } else if (role == kAssistantRole) {
      if (!asked) steps.push_back({kTurn, {{.text = "\uFFFD"}}});  // Its question was in a damaged record.
    } else {
      throw std::runtime_error(
          fmt::format("the stored conversation has a part, '{}', that this version cannot place.\nUse the "
                      "version that saved "
                      "it, or print it with 'longreach store cat'.",
                      role));
    }
    Document& document = steps.back().texts.emplace_back(Document{file, std::move(text), file, {{0, line}}});
    if (role == kImageRole) document.image = std::make_shared<std::string>(std::exchange(document.text, {}));
  }
  return steps;
}

}  // namespace longreach
