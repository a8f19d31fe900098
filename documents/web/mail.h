#pragma once

#include "documents/writer.h"

namespace longreach::documents {

bool is_mail(const File& file);

// The messages, and then each attachment that can be read.
std::vector<Document> read_mail(const File& file);

}  // namespace longreach::documents
