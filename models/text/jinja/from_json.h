#pragma once

#include <string_view>

#include "models/text/jinja/value.h"

namespace longreach::models::jinja {

// The entries of a JSON object, in their order, or none for an empty text. No key or string is markup. Throws
// Error for any other text.
Collection dict_from_json(std::string_view text);

}  // namespace longreach::models::jinja
