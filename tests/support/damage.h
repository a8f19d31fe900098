#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// What a bad disk does to the files of a store.
namespace longreach::test {

// The one segment that holds pages.
inline std::filesystem::path only_segment(const std::filesystem::path& store) {
  std::vector<std::filesystem::path> found;
  for (const auto& entry : std::filesystem::directory_iterator(store / "segments")) {
    if (entry.file_size() > 0) found.push_back(entry.path());
  }
  if (found.size() != 1) throw std::logic_error(std::to_string(found.size()) + " segments hold pages");
  return found[0];
}

inline std::string read_bytes(const std::filesystem::path& file, std::int64_t offset, std::int64_t size) {
  std::string bytes(size, '\0');
  if (!std::ifstream(file, std::ios::binary).seekg(offset).read(bytes.data(), size))
    throw std::logic_error("cannot read " + file.string());
  return bytes;
}

inline void overwrite(const std::filesystem::path& file, std::int64_t offset, std::string_view bytes) {
  std::fstream stream(file, std::ios::binary | std::ios::in | std::ios::out);
  if (!(stream.seekp(offset) << bytes).flush()) throw std::logic_error("cannot write " + file.string());
}

inline void flip_bit(const std::filesystem::path& file, std::int64_t offset) {
  std::string byte = read_bytes(file, offset, 1);
  byte[0] ^= 4;
  overwrite(file, offset, byte);
}

inline void swap_bytes(const std::filesystem::path& file, std::int64_t first, std::int64_t second,
                       std::int64_t size) {
  const std::string kept = read_bytes(file, first, size);
  overwrite(file, first, read_bytes(file, second, size));
  overwrite(file, second, kept);
}

}  // namespace longreach::test
