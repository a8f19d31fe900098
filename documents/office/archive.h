#pragma once

#include "documents/writer.h"

namespace longreach::documents {

// An archive, a compressed file, or a document that is one, such as docx or EPUB.
bool is_archive(std::string_view head);

std::vector<Document> read_archive(const File& file);

}  // namespace longreach::documents
