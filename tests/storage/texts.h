#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "storage/chain.h"
#include "storage/store.h"
#include "tests/storage/faulty_file_system.h"

// Texts with tiny pages, and a user of the store who reads them. The committed stores were written with these
// tokens and bodies, so neither may change.
namespace longreach::test {

inline constexpr std::int64_t kPageTokens = 4;
inline constexpr std::int64_t kBodyBytes = storage::kSectorBytes;
inline constexpr std::int64_t kSlotBytes = storage::kPageHeaderBytes + kBodyBytes;
inline constexpr storage::StoreLimits kRoomy{.cap = 1 << 30, .target = 1 << 30};

struct Text {
  storage::Input input;
  std::vector<std::int32_t> tokens;
  storage::Digest fingerprint{1, 2};
  std::optional<storage::Growth> growth;

  std::int64_t pages() const { return std::ssize(tokens) / kPageTokens; }
  // A function of the fingerprint and of every token up to the page's end, as KV is.
  std::string body(std::int64_t page) const;
  // As a page's header has them.
  std::string token_bytes(std::int64_t page) const;

  // Its first `kept` pages, then `added` that follow from the name of the file and their position, and a
  // tail.
  Text fork(const std::string& file, std::int64_t kept, std::int64_t added) const;
  Text grown(std::int64_t added) const { return fork(input.parts[0].file, pages(), added); }
  Text saved_as(const std::string& name) const;
  Text as_prompt(const std::string& salt) const;
  // As a conversation, whose text the store leaves to its owner.
  Text growing(storage::ContextId id) const;
};

Text document(const std::string& file, std::int64_t pages);

[[nodiscard]] std::error_code write_page(storage::Chain& chain, const Text& text, std::int64_t page);
bool holds_page(const storage::Chain& chain, const Text& text, std::int64_t page);
// A letter a page: '+' if it was found with the right body, '!' with a wrong one, and '-' if it was not
// found.
std::string survey(const storage::Chain& chain, const Text& text);

// Each call is a command of its own: nothing but the disk carries over.
class User {
 public:
  explicit User(const std::filesystem::path& path,
                storage::FileSystem& file_system = storage::FileSystem::real())
      : folder(path, file_system), store(path, warnings.sink(), file_system) {}

  std::unique_ptr<storage::Chain> open(const Text& text, std::optional<storage::ContextId> predecessor = {});
  // Keeps the first pages of a conversation, and goes on as `text` does.
  void grow(storage::Chain& chain, const Text& text, std::int64_t kept);
  // Writes the pages that are missing or wrong, up to `end`, and saves them.
  void fill(storage::Chain& chain, const Text& text, std::int64_t end = INT64_MAX);
  storage::ContextId ingest(const Text& text, std::int64_t end = INT64_MAX);
  std::string look(const Text& text) { return survey(*open(text), text); }
  void remove(storage::ContextId id) const { store.remove({&id, 1}); }
  // How many pages each context has in the store, by the name of its first file. It is no use of them.
  std::map<std::string, std::int64_t> stored() const;

  storage::StoreLimits limits = kRoomy;
  Warnings warnings;
  storage::Folder folder;
  storage::Store store;
};

using Files = std::map<std::string, std::string>;

// Every file below a real folder, by its path.
Files files_in(const std::filesystem::path& folder);
// Those whose path has `part` in it.
Files named(Files files, std::string_view part);
// The path of a file that has these bytes in it, or nothing.
std::string holder_of(const Files& files, std::string_view bytes);

}  // namespace longreach::test
