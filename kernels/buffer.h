#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>

namespace longreach::kernels {

// Owns one allocation, aligned to 4 KiB on the host and to 256 bytes on a GPU. Only its device may touch the
// bytes, unless it is host memory.
class Buffer {
 public:
  using Release = std::function<void(std::byte* data)>;

  Buffer() = default;
  Buffer(std::byte* data, std::size_t size, Release release) : data_(data, std::move(release)), size_(size) {}

  std::byte* data() const { return data_.get(); }
  std::size_t size() const { return data_ ? size_ : 0; }
  std::span<std::byte> bytes() const { return {data(), size()}; }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data());
  }

 private:
  std::unique_ptr<std::byte, Release> data_;
  std::size_t size_ = 0;
};

// Zeroed host memory that becomes resident only as it is touched, in huge pages where the system has them.
// Throws std::bad_alloc.
Buffer map_host_memory(std::size_t size);

}  // namespace longreach::kernels
