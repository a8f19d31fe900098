#include "storage/input_file.h"

#include <fcntl.h>

#include <algorithm>

#include "storage/codec.h"

namespace longreach::storage {
namespace {

constexpr std::string_view kMagic = "longreach input\n";
// The magic, the size of the label, its digest, and when the file was written.
constexpr std::int64_t kHeadBytes = 16 + 8 + 16 + 8;
constexpr std::int64_t kCheckedPieceBytes = 1 << 20;

// All but the texts, for which it has sizes and digests.
std::string label_of(const StoredInput& contents) {
  const Input& input = contents.input;
  FieldWriter label;
  label.text(input.model)
      .text(input.name)
      .number(contents.tokens)
      .digests(contents.keys)
      .number(input.parts.size());
  for (const auto& [role, file, line, text] : input.parts) {
    label.text(role).text(file).number(line).number(text.size()).digest(digest_of(text));
  }
  for (const ImageId stretch : contents.indexed) label.number(stretch);
  return label.bytes();
}

// Reads a file from start to end, and throws DamageError for a stretch that is not as its digest says.
class Cursor {
 public:
  explicit Cursor(const File& file) : file_(file), size_(file.size()) {}

  // The size is checked before any memory is spent on it.
  std::string take(std::int64_t size) {
    if (size < 0 || size > size_ - offset_) throw DamageError("an input was cut short");
    std::string bytes(size, '\0');
    file_.read(room_of(bytes), offset_);
    offset_ += size;
    return bytes;
  }

  std::string take(std::int64_t size, const Digest& expected) {
    std::string bytes = take(size);
    require(digest_of(bytes) == expected);
    return bytes;
  }

  // Nothing for a stretch that is damaged. A failure of the disk still throws.
  std::optional<std::string> salvage(std::int64_t size, const Digest& expected) {
    std::string bytes = take(std::min(size, size_ - offset_));
    return digest_of(bytes) == expected ? std::optional(std::move(bytes)) : std::nullopt;
  }

  void check(std::int64_t size, const Digest& expected) {
    Hasher hasher;
    for (; size > 0; size -= kCheckedPieceBytes)
      hasher.add_bytes(bytes_of(take(std::min(size, kCheckedPieceBytes))));
    require(hasher.digest() == expected);
  }

  static void require(bool sound) {
    if (!sound) throw DamageError("an input fails its checksum");
  }

 private:
  const File& file_;
  std::int64_t size_;
  std::int64_t offset_ = 0;
};

}  // namespace

ContextId StoredInput::id() const { return digest_of(label_of(*this)).low; }

std::int64_t StoredInput::bytes() const {
  std::int64_t total = kHeadBytes + std::ssize(label_of(*this));
  for (const InputPart& part : input.parts) total += std::ssize(part.text);
  return total;
}

void write_input(const Folder& folder, const StoredInput& contents) {
  folder.remove(kUnfinishedInput);
  const File file(folder, kUnfinishedInput, O_WRONLY | O_CREAT | O_EXCL);
  std::int64_t offset = 0;
  const auto append = [&](std::string_view bytes) {
    file.write(bytes_of(bytes), offset);
    offset += std::ssize(bytes);
  };
  const std::string label = label_of(contents);
  const Digest digest = digest_of(label);
  append(std::string(kMagic) +
         FieldWriter().number(label.size()).digest(digest).number(contents.written).bytes() + label);
  for (const InputPart& part : contents.input.parts) append(part.text);
  file.sync();
  folder.rename(kUnfinishedInput, input_name(digest.low));
}

std::optional<StoredInput> read_input(const Folder& folder, ContextId id, Texts texts) try {
  const std::optional<File> file = File::open_if_present(folder, input_name(id), O_RDONLY);
  if (!file) return std::nullopt;
  Cursor cursor(*file);
  const std::string head_bytes = cursor.take(kHeadBytes);
  FieldReader head(std::string_view(head_bytes).substr(kMagic.size()));
  const std::int64_t label_size = head.number();
  const Digest digest = head.digest();
  Cursor::require(head_bytes.starts_with(kMagic) && digest.low == id);

  const std::string label_bytes = cursor.take(label_size, digest);
  FieldReader label(label_bytes);
  StoredInput contents{{label.text(), label.text()}, label.number(), label.digests(), head.number()};
  bool lost_last = false;
  for (std::int64_t left = label.number(); left > 0; --left) {
    InputPart part{label.text(), label.text(), label.number()};
    const std::int64_t size = label.number();
    const Digest expected = label.digest();
    if (part.role == kImageRole) contents.images.push_back(expected.low);
    if (texts == Texts::kLoad) part.text = cursor.take(size, expected);
    if (texts == Texts::kCheck) cursor.check(size, expected);
    if (texts == Texts::kSalvage) {
      std::optional<std::string> text = cursor.salvage(size, expected);
      lost_last = !text || (lost_last && part.role == kLandmarksRole);
      contents.lost_parts += text ? 0 : 1;
      if (lost_last) continue;
      part.text = std::move(*text);
    }
    contents.input.parts.push_back(std::move(part));
  }
  while (!label.at_end()) contents.indexed.push_back(label.number<ImageId>());
  return contents;
} catch (const DamageError&) {
  return std::nullopt;
}

}  // namespace longreach::storage
