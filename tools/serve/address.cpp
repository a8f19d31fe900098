#include "tools/serve/address.h"

#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace longreach::tools {
namespace {

using Bytes = std::span<const std::uint8_t>;

struct Range {
  std::array<std::uint8_t, 12> start;
  int bits;

  bool holds(Bytes address) const {
    for (int bit = 0; bit < bits; ++bit) {
      if (((address[bit / 8] ^ start[bit / 8]) & 0x80 >> bit % 8) != 0) return false;
    }
    return true;
  }
};

// From IANA's registries of addresses for special purposes.
constexpr Range kSpecialV4[] = {
    {{0}, 8},                  // This network.
    {{10}, 8},                 // Private.
    {{100, 64}, 10},           // Shared behind a carrier.
    {{127}, 8},                // Loopback.
    {{169, 254}, 16},          // One link, where clouds keep their metadata.
    {{168, 63, 129, 16}, 32},  // Azure's own, which it takes from the public ones.
    {{172, 16}, 12},           // Private.
    {{192, 0, 0}, 24},         // Protocols.
    {{192, 0, 2}, 24},         // Examples.
    {{192, 88, 99}, 24},       // Relays of 6to4.
    {{192, 168}, 16},          // Private.
    {{198, 18}, 15},           // Benchmarks.
    {{198, 51, 100}, 24},      // Examples.
    {{203, 0, 113}, 24},       // Examples.
    {{224}, 3},                // Multicast, reserved and broadcast.
};
constexpr Range kGlobalV6{{0x20}, 3};
constexpr Range kSpecialV6[] = {
    {{0x20, 0x01}, 23},              // Protocols, such as Teredo.
    {{0x20, 0x01, 0x0D, 0xB8}, 32},  // Examples.
    {{0x3F, 0xFF}, 20},              // Examples.
};
// In each of these, an address of IPv4 follows: mapped, translated by NAT64, or by 6to4.
constexpr Range kCarriersV6[] = {
    {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xFF}, 96}, {{0, 0x64, 0xFF, 0x9B}, 96}, {{0x20, 0x02}, 16}};

bool in_any(std::span<const Range> ranges, Bytes address) {
  return std::ranges::any_of(ranges, [&](const Range& range) { return range.holds(address); });
}

}  // namespace

bool is_public(const sockaddr& address) {
  if (address.sa_family == AF_INET) {
    const in_addr& four = reinterpret_cast<const sockaddr_in&>(address).sin_addr;
    return !in_any(kSpecialV4, {reinterpret_cast<const std::uint8_t*>(&four), sizeof four});
  }
  if (address.sa_family != AF_INET6) return false;
  const Bytes six = reinterpret_cast<const sockaddr_in6&>(address).sin6_addr.s6_addr;
  for (const Range& carrier : kCarriersV6) {
    if (carrier.holds(six)) return !in_any(kSpecialV4, six.subspan(carrier.bits / 8));
  }
  return kGlobalV6.holds(six) && !in_any(kSpecialV6, six);
}

}  // namespace longreach::tools
