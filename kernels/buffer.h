#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace longreach::kernels {

// Owns one allocation, aligned to 4 KiB. Only its device may touch the bytes, unless it is host memory.
class Buffer {
 public:
  struct Release {
    void (*function)(std::byte* data, std::size_t size);
    std::size_t size;
    void operator()(std::byte* data) const { function(data, size); }
  };

  Buffer() = default;
  Buffer(std::byte* data, Release release) : data_(data, release) {}

  std::byte* data() const { return data_.get(); }
  std::size_t size() const { return data_ ? data_.get_deleter().size : 0; }
  std::span<std::byte> bytes() const { return {data(), size()}; }

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data());
  }

 private:
  std::unique_ptr<std::byte, Release> data_;
};

// Zeroed host memory that becomes resident only as it is touched, in huge pages where the system has them.
// Throws std::bad_alloc.
Buffer map_host_memory(std::size_t size);

}  // namespace longreach::kernels
