#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/store.h"
#include "tools/uploads/extractor.h"

namespace longreach::tools {

struct UploadLabel {
  SentFile file;
  std::string purpose;
};

// What is known of an upload's text without loading it.
struct TextLabel {
  std::int64_t bytes = 0;  // As bytes_in() counts them.
  bool image = false;
  std::optional<std::int64_t> pages;
  std::vector<std::string> warnings;
};

// The files of uploads, as docs/store-format.md has them: the original, which is the user's data, and what
// was made of it, which can be made again. Any thread or process may use them. Failures are StoreError.
class UploadStore {
 public:
  UploadStore(const std::filesystem::path& store, Records::Lifetime lifetime, storage::Warn warn);

  // Ids sort by the time at which they were made.
  static std::string make_id();
  static std::int64_t time_of(const std::string& id);

  std::vector<std::string> ids() const;
  // It takes any text. The rest take only ids.
  bool contains(const std::string& id) const;
  void remove(const std::string& id);

  Records::Writer create(const std::string& id);
  static void commit(Records::Writer& original, const UploadLabel& label);
  // Both throw DamageError.
  std::optional<Records::Reader> open(const std::string& id) const;
  static UploadLabel label_of(const Records::Reader& original);

  // What is damaged, or is from another version of the program, counts as missing.
  TextLabel put_text(const std::string& id, const Extracted& extracted);
  std::optional<TextLabel> text_label(const std::string& id) const;
  std::optional<std::vector<Document>> text(const std::string& id) const;

  // The tokens of a text that has been indexed, for the models that `indexer` names.
  void put_tokens(const std::string& id, const std::string& indexer, std::int64_t tokens);
  std::optional<std::int64_t> tokens(const std::string& id, const std::string& indexer) const;

 private:
  Records records_;
};

}  // namespace longreach::tools
