#include "documents/office/package.h"

#include <fmt/core.h>

#include <charconv>
#include <filesystem>

#include "documents/office/unpacker.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

constexpr std::int64_t kSmallPartBytes = 1 << 20;

bool is_markup_part(std::string_view name) {
  return name.ends_with("ml") || name.ends_with(".rels") || name.ends_with(".htm");
}

}  // namespace

Package::Package(const File& file) : file_(file) {
  Unpacker zip(file);
  for (std::int64_t index = 0, bytes = 0; zip.next(); ++index) {
    std::string name = lower_ascii(zip.name());
    check_memory(file, bytes += std::ssize(name) + 128);
    parts_.emplace(std::move(name), Part{index});
  }
}

bool Package::has(std::string_view part) const { return parts_.contains(lower_ascii(part)); }

// libarchive reaches a member only through all before it, which for every slide or chapter would be
// quadratic.
void Package::keep_small_parts() {
  kept_ = true;
  std::int64_t budget = file_.options.max_memory_bytes / 8;
  Unpacker zip(file_);
  for (std::int64_t index = 0; budget > 0 && zip.next(); ++index) {
    const std::string name = lower_ascii(zip.name());
    Part& part = parts_.at(name);
    if (part.index != index || !is_markup_part(name) || zip.declared_size() > kSmallPartBytes) continue;
    part.bytes = zip.read_all();
    budget -= std::ssize(*part.bytes);
  }
}

void Package::stream(std::string_view part, const std::function<void(std::string_view)>& take) {
  const auto found = parts_.find(lower_ascii(part));
  if (found == parts_.end()) refuse_damaged(fmt::format("it lacks {}", part));
  if (!kept_) keep_small_parts();
  if (const auto& bytes = found->second.bytes) {
    file_.options.poll();
    count_unpacked(file_, std::ssize(*bytes));
    take(*bytes);
    return;
  }
  Unpacker zip(file_);
  for (std::int64_t index = 0; index <= found->second.index; ++index) zip.next();
  for (std::string_view chunk = zip.read(); !chunk.empty(); chunk = zip.read()) take(chunk);
}

std::string Package::read(std::string_view part) {
  std::string bytes;
  stream(part, [&](std::string_view chunk) {
    check_memory(file_, std::ssize(bytes) + std::ssize(chunk));
    bytes += chunk;
  });
  return bytes;
}

void Package::refuse_damaged(std::string_view cause) const {
  file_.refuse(
      fmt::format("is damaged: {}. Fetch it again, or open it and save a copy.", printable_line(cause)));
}

std::string resolve_part(std::string_view part, std::string_view url) {
  url = url.substr(0, url.find('#'));
  std::string path;
  for (std::size_t i = 0; i < url.size(); ++i) {
    unsigned char byte = 0;
    const char* const digits = &url[i] + 1;
    const bool escaped = url[i] == '%' && i + 2 < url.size() &&
                         std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    path += escaped ? static_cast<char>(byte) : url[i];
    i += escaped ? 2 : 0;
  }
  return (std::filesystem::path(part).parent_path() / path).lexically_normal().relative_path();
}

}  // namespace longreach::documents
