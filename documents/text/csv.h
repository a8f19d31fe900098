#pragma once

#include "documents/writer.h"

namespace longreach::documents {

// As a table, or as it is written if no separator gives one.
Document read_csv(const File& file);

}  // namespace longreach::documents
