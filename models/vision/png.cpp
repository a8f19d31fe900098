#include <png.h>

#include <cstdio>
#include <cstring>
#include <new>

#include "models/vision/codecs.h"
#include "models/vision/image_file.h"

namespace longreach::models {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view file) : rest_(file) {
    if (info_ != nullptr) return;
    png_destroy_read_struct(&png_, nullptr, nullptr);
    throw std::bad_alloc();
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Size read_size() {
    guarded([&] {
      png_set_read_fn(png_, this, read);
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // The caller has its own.
      // Texts and profiles would be unpacked for nothing.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
    return {png_get_image_width(png_, info_), png_get_image_height(png_, info_)};
  }

  // Gamma is left as it is, as it was for the pictures that the models learnt from.
  Pixels decode() {
    const Size size = read_size();
    std::vector<std::uint8_t> rgba(4 * size.area());
    guarded([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      png_set_add_alpha(png_, 0xFF, PNG_FILLER_AFTER);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      for (std::int64_t row = 0; row < passes * size.height; ++row)
        png_read_row(png_, &rgba[row % size.height * 4 * size.width], nullptr);
    });
    return on_white(size, rgba);
  }

 private:
  // The library leaves by a jump, so `calls` must own nothing.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) throw_damaged_image("PNG", cause_);
    calls();
  }

  static void read(png_structp png, png_bytep out, std::size_t size) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (size > rest.size()) png_error(png, "");
    std::memcpy(out, rest.data(), size);
    rest.remove_prefix(size);
  }

  [[noreturn]] static void fail(png_structp png, png_const_charp cause) {
    PngReader& reader = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(reader.cause_, sizeof reader.cause_, "%s", cause);
    png_longjmp(png, 1);
  }

  std::string_view rest_;
  char cause_[128] = {};
  png_structp png_ =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, png_const_charp) {});
  png_infop info_ = png_create_info_struct(png_);
};

// The chunk may follow the pixels, where the library would find it only after decoding them. Each chunk is
// its length, its name, its data and a checksum.
std::string_view exif_of(std::string_view file) {
  for (std::uint64_t at = 8; at + 8 <= file.size();) {
    const std::uint64_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(file.data() + at));
    if (file.substr(at + 4, 4) == "eXIf") return file.substr(at + 8, length);
    at += 12 + length;
  }
  return {};
}

}  // namespace

ImageHeader read_png_header(std::string_view file) {
  return {PngReader(file).read_size(), orientation_in(exif_of(file))};
}

Pixels decode_png(std::string_view file) { return PngReader(file).decode(); }

std::string encode_png(const Pixels& pixels) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(pixels.size.width),
                  .height = static_cast<png_uint_32>(pixels.size.height),
                  .format = PNG_FORMAT_RGB,
                  .flags = PNG_IMAGE_FLAG_FAST};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&image, file.data(), &size, 0, pixels.bytes.data(), 0, nullptr) == 0)
    throw std::bad_alloc();
  return file.substr(0, size);
}

}  // namespace longreach::models
