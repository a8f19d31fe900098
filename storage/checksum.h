#pragma once

#include <xxhash.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace longreach::storage {

inline constexpr std::int64_t kChecksumBytes = sizeof(XXH64_hash_t);

// A checksum covers an identity as well as the bytes, so that valid bytes in the wrong place fail it too.
inline void store_checksum(std::span<const std::byte> bytes, std::uint64_t identity, std::byte* checksum) {
  const XXH64_hash_t hash = XXH3_64bits_withSeed(bytes.data(), bytes.size(), identity);
  std::memcpy(checksum, &hash, kChecksumBytes);
}

inline bool matches_checksum(std::span<const std::byte> bytes, std::uint64_t identity,
                             const std::byte* checksum) {
  std::byte actual[kChecksumBytes];
  store_checksum(bytes, identity, actual);
  return std::memcmp(actual, checksum, kChecksumBytes) == 0;
}

}  // namespace longreach::storage
