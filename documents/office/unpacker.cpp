#include "documents/office/unpacker.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <algorithm>
#include <clocale>
#include <utility>

#include "documents/text/encoding.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

// A sheet of ten million cells is about 400 MiB of XML.
constexpr std::int64_t kMaxUnpackedBytes = std::int64_t{1} << 30;
// Logs and XML expand 10 to 100 times, and deflate's most is 1,032.
constexpr std::int64_t kMaxExpansion = 500;
constexpr std::int64_t kAnyExpansionBytes = 64 << 20;
constexpr std::int64_t kMaxMembers = 100'000;
constexpr std::size_t kUnpackChunkBytes = 256 << 10;

// libarchive gives names in the thread's locale, and loses those that it cannot spell.
class Utf8Locale {
 public:
  Utf8Locale() {
    static const auto kLocale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    before_ = uselocale(kLocale);
  }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { uselocale(before_); }

 private:
  locale_t before_;
};

// A zip does not say which code page its names are in, and a name is too short for a detector.
// Both bytes of a common Chinese character are above 0xA0, while DOS has its accented letters below that.
std::string legacy_name_encoding(std::string_view name) {
  int balance = 0;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const auto lead = static_cast<unsigned char>(name[i]);
    if (lead < 0x80) continue;
    const bool pair = lead > 0xA0 && i + 1 < name.size() && static_cast<unsigned char>(name[i + 1]) > 0xA0;
    balance += pair ? 1 : -1;
    i += pair ? 1 : 0;
  }
  return balance >= 0 ? "gb18030" : "ibm850";
}

[[noreturn]] void refuse_expansion(const File& file, std::string_view limit) {
  throw ExpandsTooFar(fmt::format("{} expands past the limit of {}. Give only the part that matters.",
                                  printable_line(file.name), limit));
}

void check_unpacked(const File& file, std::int64_t more_bytes) {
  if (more_bytes > kMaxUnpackedBytes - file.usage.unpacked_bytes) refuse_expansion(file, "1 GiB in all");
}

}  // namespace

void count_unpacked(const File& file, std::int64_t bytes) {
  check_unpacked(file, bytes);
  file.usage.unpacked_bytes += bytes;
}

void check_memory(const File& file, std::int64_t bytes) {
  const std::int64_t limit = file.options.max_memory_bytes / 4;
  if (bytes > limit) refuse_expansion(file, fmt::format("{} MiB in memory, which --ram sets", limit >> 20));
}

Unpacker::Unpacker(const File& file)
    : file_(file), archive_(nullptr, archive_read_free), buffer_(kUnpackChunkBytes, '\0') {
  open();
}

void Unpacker::open() {
  archive_.reset(archive_read_new());
  if (!archive_) throw std::bad_alloc();
  ::archive* const reader = archive_.get();
  const Utf8Locale locale;
  // Not every filter: some run other programs.
  for (const auto support :
       {archive_read_support_filter_gzip, archive_read_support_filter_bzip2, archive_read_support_filter_xz,
        archive_read_support_filter_zstd, archive_read_support_format_raw, archive_read_support_format_empty})
    support(reader);
  if (may_be_tar_) archive_read_support_format_tar(reader);
  // These seek, which they cannot do through a filter. A compressed one is read as an inner file.
  if (file_.bytes.starts_with("PK")) archive_read_support_format_zip(reader);
  if (file_.bytes.starts_with("7z")) archive_read_support_format_7zip(reader);
  if (archive_read_open_memory(reader, file_.bytes.data(), file_.bytes.size()) != ARCHIVE_OK) fail();
}

bool Unpacker::next() {
  file_.options.poll();
  // To skip a member of a compressed tar or a 7z is to unpack it.
  if (!is_zip() && unread_ > 0) {
    check_expansion(unread_);
    while (!read().empty()) continue;
  }
  const Utf8Locale locale;
  const int status = archive_read_next_header(archive_.get(), &entry_);
  // A compressed log that starts with a run of NUL looks like an empty tar.
  if (status != ARCHIVE_OK && status != ARCHIVE_WARN && members_ == 0 &&
      archive_filter_count(archive_.get()) > 1 && std::exchange(may_be_tar_, false)) {
    open();
    return next();
  }
  if (status == ARCHIVE_EOF) return false;
  if (status != ARCHIVE_OK && status != ARCHIVE_WARN) fail();
  if (++members_ > kMaxMembers) refuse_expansion(file_, "100,000 members");
  count_unpacked(file_, 512);  // As in a tar, so that empty members count.
  unread_ = declared_size();
  return true;
}

bool Unpacker::is_zip() const {
  return (archive_format(archive_.get()) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_ZIP;
}

bool Unpacker::is_compressed_file() const {
  return archive_format(archive_.get()) == ARCHIVE_FORMAT_RAW && archive_filter_count(archive_.get()) > 1;
}

std::string Unpacker::name() const {
  if (archive_format(archive_.get()) == ARCHIVE_FORMAT_RAW && !is_compressed_file()) fail();
  const char* path = nullptr;
  {
    const Utf8Locale locale;
    path = archive_entry_pathname(entry_);
  }
  std::string name = path != nullptr ? path : fmt::format("member {}", members_);
  if (!is_utf8(name))
    name =
        to_utf8(name, file_.options.encoding.value_or(legacy_name_encoding(name))).value_or(printable(name));
  std::ranges::replace(name, '\\', '/');
  std::string_view rest = name;
  while (rest.starts_with('/') || rest.starts_with("./")) rest.remove_prefix(1);
  return std::string(rest);
}

bool Unpacker::is_folder() const { return archive_entry_filetype(entry_) == AE_IFDIR; }

bool Unpacker::is_plain_file() const {
  return archive_entry_filetype(entry_) == AE_IFREG && archive_entry_hardlink(entry_) == nullptr;
}

bool Unpacker::is_encrypted() const { return archive_entry_is_encrypted(entry_) != 0; }

std::int64_t Unpacker::declared_size() const { return std::max<std::int64_t>(archive_entry_size(entry_), 0); }

std::string_view Unpacker::read() {
  file_.options.poll();
  check_expansion(unread_);
  const auto size = archive_read_data(archive_.get(), buffer_.data(), buffer_.size());
  if (size < 0) fail();
  check_expansion(size);
  count_unpacked(file_, size);
  unpacked_ += size;
  unread_ = std::max<std::int64_t>(unread_ - size, 0);
  return {buffer_.data(), static_cast<std::size_t>(size)};
}

std::string Unpacker::read_all() {
  check_expansion(unread_);
  check_memory(file_, unread_);
  std::string bytes;
  bytes.reserve(unread_);
  for (std::string_view chunk = read(); !chunk.empty(); chunk = read()) {
    check_memory(file_, std::ssize(bytes) + std::ssize(chunk));
    bytes += chunk;
  }
  return bytes;
}

void Unpacker::check_expansion(std::int64_t more_bytes) const {
  check_unpacked(file_, more_bytes);
  // A stream is judged by what has been read of it, and so is stopped early.
  const bool streams = archive_filter_count(archive_.get()) > 1;
  const std::int64_t packed = streams ? archive_filter_bytes(archive_.get(), -1) : std::ssize(file_.bytes);
  if (unpacked_ + (streams ? 0 : more_bytes) > std::max(kAnyExpansionBytes, kMaxExpansion * packed))
    refuse_expansion(file_, "500 times its size");
}

void Unpacker::fail() const {
  const char* const message = archive_error_string(archive_.get());
  const std::string cause = printable_line(trim(message != nullptr ? message : "its format is unknown"));
  if (archive_read_has_encrypted_entries(archive_.get()) > 0 && cause.find("ncrypted") != std::string::npos)
    file_.refuse("is encrypted. Unpack it with its password, and give the files.");
  file_.refuse(fmt::format("is damaged or cut short ({}). Fetch it again, or unpack it yourself.", cause));
}

}  // namespace longreach::documents
