#pragma once

#include "models/vision/pixels.h"

namespace longreach::models {

enum class Filter { kBicubic, kLanczos };

// Stretches an image to the very bytes that Pillow gives, with which the models' authors resize.
Pixels resize(const Pixels& in, Size size, Filter filter);

}  // namespace longreach::models
