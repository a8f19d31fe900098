#pragma once

#include "documents/writer.h"

namespace longreach::documents {

bool is_pdf(std::string_view head);

// Its text, and then an image of each scanned page if the options keep those.
std::vector<Document> read_pdf(const File& file);

}  // namespace longreach::documents
