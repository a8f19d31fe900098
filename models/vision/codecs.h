#pragma once

#include <span>
#include <string_view>

#include "models/vision/pixels.h"

// What image_file.cpp needs of each format. Pixels are decoded as they are stored, and then made upright.
namespace longreach::models {

struct ImageHeader {
  Size size;
  int orientation = 1;  // As EXIF counts them, from 1 to 8.
};

ImageHeader read_jpeg_header(std::string_view file);
ImageHeader read_png_header(std::string_view file);
ImageHeader read_webp_header(std::string_view file);

Pixels decode_jpeg(std::string_view file);
Pixels decode_png(std::string_view file);
Pixels decode_webp(std::string_view file);

// `cause` is the library's own, and may be empty.
[[noreturn]] void throw_damaged_image(std::string_view format, std::string_view cause);

// `rgba` has four bytes for each pixel.
Pixels on_white(Size size, std::span<const std::uint8_t> rgba);

// The orientation that EXIF data gives. If that is damaged it is 1, upright, since the picture may be whole.
int orientation_in(std::string_view exif);

Size upright_size(Size stored, int orientation);
Pixels make_upright(Pixels stored, int orientation);

}  // namespace longreach::models
