#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/digest.h"
#include "storage/file.h"

// One rank's weights, as they lie in its memory once they are converted. They belong to no context, and the
// ledger does not know them: their folder is their only record.
namespace longreach::storage {

inline constexpr const char* kWeightsFolder = "weights";
// The unit of writing and of checking. It is a huge page, so that the page cache can hold the file in those.
inline constexpr std::int64_t kWeightsChunkBytes = 2 << 20;

struct WeightsLabel {
  std::string model;
  std::string form;  // Such as "int8, avx2". The store has one file for each model and form.
  Digest key;        // Of all that shapes the bytes.
  Digest checkpoint;
  std::int64_t bytes = 0;      // Whole chunks.
  std::uint64_t checksum = 0;  // The sum of the chunks'.

  std::uint64_t id() const;
  std::uint64_t checksum_of(std::int64_t offset, std::span<const std::byte> chunk) const;
};

std::filesystem::path weights_name(std::uint64_t id);

// Nothing if the file is unfinished, cut or damaged there.
std::optional<WeightsLabel> read_weights_label(const File& file);

struct WeightsFile {
  std::uint64_t id = 0;
  std::optional<WeightsLabel> label;
  std::int64_t bytes = 0;
  std::int64_t last_use = 0;  // In nanoseconds since 1970.
  bool in_use = false;        // A command is writing it, or has it mapped.
};

// The least recently used first. Other files in their folder are passed over.
std::vector<WeightsFile> list_weights(const Folder& folder);
std::int64_t weights_bytes(const Folder& folder);
// Notes a use, where the disk allows.
void touch_weights(const File& file);
// Reads the whole file. One that is missing or has no label is no weights at all. `progress` is called for
// each chunk, and may throw.
bool has_damaged_weights(const Folder& folder, std::uint64_t id, const std::function<void()>& progress);

// Deletes the least recently used until `bytes` are freed, and returns what is. A command that is using one
// goes on unharmed. It needs a transaction.
std::int64_t evict_weights(const Folder& folder, std::int64_t bytes);

// Writes a file, which counts against the store's cap from the start and is valid only at the end. Nothing is
// synced: what a crash tears fails its checksum. One thread at a time may use it, and all that it is given
// must outlive it. Failures are StoreError.
class WeightsWriter {
 public:
  // It replaces the file of the same model and form. Other weights make way, and no context does. It is done
  // at once if the store would pass `limit` even so, or if another command is writing that file.
  WeightsWriter(const Folder& folder, WeightsLabel label, std::span<const std::byte> weights,
                std::int64_t limit, const Warn& warn);
  // Deletes the file, unless it is whole.
  ~WeightsWriter();

  bool done() const { return !file_; }
  // Writes the next chunk, and after the last the label.
  void advance();

 private:
  const Folder& folder_;
  WeightsLabel label_;
  std::span<const std::byte> weights_;
  std::int64_t written_ = 0;
  std::optional<File> file_;
};

}  // namespace longreach::storage
