#include "engine/include/longreach.h"

namespace longreach {

std::string_view version() { return LONGREACH_VERSION; }

}  // namespace longreach
