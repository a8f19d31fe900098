#include "tools/uploads/upload_store.h"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <chrono>

#include "engine/error.h"
#include "tools/random_id.h"
#include "tools/uploads/serialize.h"

namespace cereal {

template <class Archive>
void serialize(Archive& archive, longreach::tools::UploadLabel& label) {
  archive(label.file.name, label.purpose, label.file.encoding, label.file.ocr_language);
}

template <class Archive>
void serialize(Archive& archive, longreach::tools::TextLabel& label) {
  archive(label.bytes, label.image, label.pages, label.warnings);
}

}  // namespace cereal

namespace longreach::tools {
namespace {

constexpr std::string_view kIdPrefix = "file-";
constexpr std::size_t kTimeDigits = 16;
constexpr const char* kOriginal = ".upload";
constexpr const char* kText = ".text";
constexpr const char* kTokens = ".tokens";

// The label of what is derived starts with a line that says what made it.
std::string maker_line(std::string_view models = {}) {
  return fmt::format("longreach {} {}\n", LONGREACH_VERSION, models);
}

// `take` gets the record, and the rest of its label.
template <class Value, class Take>
std::optional<Value> read_derived(const Records& records, const std::string& name, const std::string& maker,
                                  const Take& take) try {
  const std::optional<Records::Reader> record = records.open(name);
  if (!record || !record->label().starts_with(maker)) return std::nullopt;
  return decode<Value>(take(*record, record->label().substr(maker.size())));
} catch (const DamageError&) {
  return std::nullopt;
}

std::string take_label(const Records::Reader& /*record*/, std::string label) { return label; }

// Each document counts as far as its last page that has text.
std::optional<std::int64_t> pages_in(const std::vector<Document>& documents) {
  std::int64_t pages = 0;
  for (const Document& document : documents) {
    std::int64_t last = 0;
    for (const Landmark& landmark : document.landmarks) last = std::max(last, landmark.page.value_or(0));
    pages += last;
  }
  return pages > 0 ? std::optional(pages) : std::nullopt;
}

bool is_upload_id(std::string_view text) { return is_id(text, kIdPrefix, kTimeDigits + kRandomDigits); }

}  // namespace

UploadStore::UploadStore(const std::filesystem::path& store, Records::Lifetime lifetime, storage::Warn warn)
    : records_(lifetime == Records::Lifetime::kDurable ? data_folder(store) : store, "uploads", lifetime,
               std::move(warn)) {}

std::string UploadStore::make_id() {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  return fmt::format("{}{:016x}{}", kIdPrefix, now.count(), random_id());
}

std::int64_t UploadStore::time_of(const std::string& id) {
  const char* digits = id.data() + kIdPrefix.size();
  std::int64_t nanoseconds = 0;
  std::from_chars(digits, digits + kTimeDigits, nanoseconds, 16);
  return nanoseconds / std::nano::den;
}

std::vector<std::string> UploadStore::ids() const {
  std::vector<std::string> found;
  for (const Records::Entry& entry : records_.list()) {
    const std::filesystem::path name = entry.name;
    if (name.extension() == kOriginal && is_upload_id(name.stem().native())) found.push_back(name.stem());
  }
  return found;
}

bool UploadStore::contains(const std::string& id) const {
  return is_upload_id(id) && records_.contains(id + kOriginal);
}

// The original goes last, so that a crash leaves nothing that is not listed.
void UploadStore::remove(const std::string& id) {
  records_.remove(std::array{id + kTokens, id + kText, id + kOriginal});
}

Records::Writer UploadStore::create(const std::string& id) { return records_.create(id + kOriginal); }

void UploadStore::commit(Records::Writer& original, const UploadLabel& label) {
  original.commit(encode(label));
}

std::optional<Records::Reader> UploadStore::open(const std::string& id) const {
  return records_.open(id + kOriginal);
}

UploadLabel UploadStore::label_of(const Records::Reader& original) {
  auto label = decode<UploadLabel>(original.label());
  label.file.bytes = original.size();
  return label;
}

TextLabel UploadStore::put_text(const std::string& id, const Extracted& extracted) {
  const auto& [documents, warnings] = extracted;
  TextLabel label{bytes_in(documents), documents.empty(), pages_in(documents), warnings};
  Records::Writer record = records_.create(id + kText);
  record.append(encode(documents));
  record.commit(maker_line() + encode(label), id + kOriginal);
  return label;
}

std::optional<TextLabel> UploadStore::text_label(const std::string& id) const {
  return read_derived<TextLabel>(records_, id + kText, maker_line(), take_label);
}

std::optional<std::vector<Document>> UploadStore::text(const std::string& id) const {
  return read_derived<std::vector<Document>>(
      records_, id + kText, maker_line(),
      [](const Records::Reader& record, const std::string& /*label*/) { return record.body(); });
}

void UploadStore::put_tokens(const std::string& id, const std::string& indexer, std::int64_t tokens) {
  records_.create(id + kTokens).commit(maker_line(indexer) + encode(tokens), id + kOriginal);
}

std::optional<std::int64_t> UploadStore::tokens(const std::string& id, const std::string& indexer) const {
  return read_derived<std::int64_t>(records_, id + kTokens, maker_line(indexer), take_label);
}

}  // namespace longreach::tools
