#pragma once

#include <xxhash.h>

#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <random>
#include <span>
#include <string_view>
#include <type_traits>

namespace longreach::storage {

// An XXH3-128 hash.
struct Digest {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  auto operator<=>(const Digest&) const = default;
};

// Hashes all that it is given, as one run of bytes.
class Hasher {
 public:
  explicit Hasher(std::uint64_t seed = 0) : state_(XXH3_createState(), XXH3_freeState) {
    if (!state_) throw std::bad_alloc();
    XXH3_128bits_reset_withSeed(state_.get(), seed);
  }

  Hasher& add_bytes(std::span<const std::byte> bytes) {
    if (!bytes.empty()) XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
    return *this;
  }

  template <class... Numbers>
  requires((std::is_arithmetic_v<Numbers> || std::is_enum_v<Numbers>)&&...) Hasher& add(Numbers... numbers) {
    (add_bytes(std::as_bytes(std::span(&numbers, 1))), ...);
    return *this;
  }
  Hasher& add(const Digest& other) { return add(other.low, other.high); }
  // With its length, so that two texts cannot run together.
  Hasher& add(std::string_view text) {
    return add(std::uint64_t{text.size()}).add_bytes(std::as_bytes(std::span(text)));
  }

  Digest digest() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
    return {hash.low64, hash.high64};
  }

 private:
  std::unique_ptr<XXH3_state_t, XXH_errorcode (*)(XXH3_state_t*)> state_;
};

// From the system's entropy.
inline std::uint64_t random_number() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

inline Digest digest_of(std::string_view bytes) {
  return Hasher().add_bytes(std::as_bytes(std::span(bytes))).digest();
}

}  // namespace longreach::storage
