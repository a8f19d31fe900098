#pragma once

#include <string_view>

#include "models/vision/pixels.h"

// How a camera was held, as EXIF counts the ways: from 1, which is upright, to 8.
namespace longreach::models {

// Damaged EXIF data gives 1, since the picture itself may be whole.
int orientation_in(std::string_view exif);

Size upright_size(Size stored, int orientation);
Pixels make_upright(Pixels stored, int orientation);

}  // namespace longreach::models
