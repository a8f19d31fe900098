#pragma once

#include "documents/office/package.h"
#include "documents/writer.h"

// The documents that are zip files. `part` is the main one of an Office Open XML package.
namespace longreach::documents {

void write_docx(Package& package, const std::string& part, Writer& writer);
void write_xlsx(Package& package, const std::string& part, Writer& writer);
void write_pptx(Package& package, const std::string& part, Writer& writer);
void write_open_document(Package& package, Writer& writer);
void write_epub(Package& package, Writer& writer);

}  // namespace longreach::documents
