#pragma once

#include "documents/writer.h"

namespace longreach::documents {

Document read_notebook(const File& file);

}  // namespace longreach::documents
