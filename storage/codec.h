#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "storage/digest.h"
#include "storage/error.h"

// The fields of stored records. A number is 64 bits, little-endian; a digest is its low and its high half; a
// text or a list comes after its length.
namespace longreach::storage {

static_assert(std::endian::native == std::endian::little);

class FieldWriter {
 public:
  FieldWriter& number(std::uint64_t value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  // For keys, whose bytes must sort as their numbers do.
  FieldWriter& ordered(std::uint64_t value) { return number(__builtin_bswap64(value)); }
  FieldWriter& digest(const Digest& value) { return number(value.low).number(value.high); }
  FieldWriter& digests(const std::vector<Digest>& values) {
    number(values.size());
    for (const Digest& value : values) digest(value);
    return *this;
  }
  FieldWriter& text(std::string_view value) {
    number(value.size()).bytes_ += value;
    return *this;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Throws DamageError sooner than read past the end.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : rest_(bytes) {}

  template <class Number = std::int64_t>
  Number number() {
    std::uint64_t value = 0;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return static_cast<Number>(value);
  }
  std::uint64_t ordered() { return __builtin_bswap64(number<std::uint64_t>()); }
  bool at_end() const { return rest_.empty(); }
  Digest digest() { return {number<std::uint64_t>(), number<std::uint64_t>()}; }
  std::vector<Digest> digests() {
    std::vector<Digest> values;
    for (auto left = number<std::uint64_t>(); left > 0; --left) values.push_back(digest());
    return values;
  }
  std::string text() { return std::string(take(number<std::uint64_t>())); }

 private:
  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) throw DamageError("a record ends too soon");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
};

inline std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::span<std::byte> room_of(std::string& text) { return std::as_writable_bytes(std::span(text)); }

}  // namespace longreach::storage
