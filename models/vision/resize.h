#pragma once

#include "models/checkpoint/vision_config.h"
#include "models/vision/pixels.h"

namespace longreach::models {

// Stretches an image to the very bytes that Pillow gives, with which the models' authors resize.
Pixels resize(const Pixels& in, Size size, Filter filter);

}  // namespace longreach::models
