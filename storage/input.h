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
inline constexpr const char* kPromptRole = "prompt";        // A server's. It makes way before any document.
inline constexpr const char* kLandmarksRole = "landmarks";  // Where the part before it lies in its file.

// What a context was made from. It is the user's data, and needs no model to be read.
struct Input {
  std::string model;
  std::string name;  // An input that has a name is saved: its pages may be evicted, but it never is.
  std::vector<InputPart> parts;
  // If set, it shares pages only with inputs of the same salt, which is itself never stored.
  std::optional<std::string> salt;
  bool transient = false;  // If set, nothing of it is stored: its new pages last only while it is open.

  bool operator==(const Input&) const = default;
};

// How the store knows a context that keeps growing, and whose text its owner keeps.
struct Growth {
  std::uint64_t id = 0;
  std::int64_t text_bytes = 0;  // What that text takes of the store's cap.
};

}  // namespace longreach::storage
