#pragma once

#include <fmt/format.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace longreach::test {

// The start of a safetensors file: the length of `json`, then `json`, padded as the format advises.
inline std::string safetensors_header(std::string json) {
  json.resize((json.size() + 7) / 8 * 8, ' ');
  std::string length;
  for (int shift = 0; shift < 64; shift += 8) length += static_cast<char>(json.size() >> shift);
  return length + json;
}

// Collects copies of tensors into a safetensors file. It checks nothing, so it can write a faulty one too.
class SafetensorsWriter {
 public:
  // `dtype` is the format's own name, such as "F32", "F16" or "BF16". `name` must need no JSON escapes.
  SafetensorsWriter& add(std::string_view name, std::string_view dtype,
                         const std::vector<std::int64_t>& shape, std::span<const std::byte> bytes) {
    entries_ += fmt::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name, dtype,
                            fmt::join(shape, ","), data_.size(), data_.size() + bytes.size());
    data_.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return *this;
  }

  std::string bytes() const {
    return safetensors_header(R"({"__metadata__":{"format":"pt"})" + entries_ + "}") + data_;
  }

  void write(const std::filesystem::path& file) const {
    std::ofstream out;
    out.exceptions(std::ios::failbit | std::ios::badbit);
    out.open(file, std::ios::binary);
    out << bytes();
    out.close();
  }

 private:
  std::string entries_;
  std::string data_;
};

}  // namespace longreach::test
