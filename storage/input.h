#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace longreach::storage {

// A document, or one message of a conversation.
struct InputPart {
  std::string role;       // kDocumentRole, who spoke, or another of those in docs/store-format.md.
  std::string file;       // Where a document came from.
  std::int64_t line = 1;  // The line of that file on which the text starts.
  std::string text;

  bool operator==(const InputPart&) const = default;
};

inline constexpr const char* kDocumentRole = "document";
inline constexpr const char* kImageRole = "image";  // Its text is the bytes of its file.
inline constexpr const char* kUserRole = "user";

// What a context was made from. It is the user's data, and needs no model to be read.
struct Input {
  std::string model;
  std::string name;  // An input that has a name is saved: its pages may be evicted, but it never is.
  std::vector<InputPart> parts;
  // Set for a server's prompt. It then shares pages only with prompts of the same salt, and makes way before
  // any document. The salt itself is never stored.
  std::optional<std::string> salt;
  bool transient = false;  // If set, nothing of it is stored: its new pages last only while it is open.

  bool operator==(const Input&) const = default;
};

}  // namespace longreach::storage
