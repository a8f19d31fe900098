#pragma once

#include "documents/writer.h"

namespace longreach::documents {

bool is_rtf(std::string_view head);

Document read_rtf(const File& file);

}  // namespace longreach::documents
