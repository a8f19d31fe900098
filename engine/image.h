#pragma once

#include <memory>
#include <string>

#include "models/vision/image_file.h"

// Images, for a model that sees. measure_image() checks a file's headers, and decode_image() all of it.
namespace longreach {

using models::decode_image;
using models::encode_png;
using models::ImageError;
using models::is_image;
using models::kDecodingBytesPerPixel;
using models::kMostPixels;
using models::kMostTiles;
using models::measure_image;
using models::Pixels;

// The bytes of a JPEG, PNG or WebP file. Prompts share them, and make no copy.
using ImageFile = std::shared_ptr<const std::string>;

}  // namespace longreach
