#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace longreach::tools {

// The addresses that the server may fetch from.
enum class UrlPolicy : std::uint8_t { kPublic, kAny, kNone };

inline constexpr int kMostRedirects = 3;

// What all the images of one request may take.
struct FetchLimits {
  UrlPolicy policy = UrlPolicy::kPublic;
  std::chrono::steady_clock::time_point deadline;
  std::function<void(std::int64_t)>
      on_bytes;  // It gets the size of each piece that is fetched, and may throw.
};

bool is_data_url(std::string_view url);
// Of one in base64. Throws std::invalid_argument.
std::string read_data_url(std::string_view url);

// The bytes of a data URL, or of one over http or https. No file is ever read, and no proxy is used, since
// that would hide the address. Throws std::invalid_argument.
std::string read_image_url(std::string_view url, const FetchLimits& limits);

}  // namespace longreach::tools
