#pragma once

#include <string_view>

namespace longreach::documents {

// Throws ReadError, with what the file is and how to get text from it, if `head` is how a PDF, an
// image, an archive or the like begins.
void refuse_binary_format(std::string_view name, std::string_view head, std::string_view reason = {});

}  // namespace longreach::documents
