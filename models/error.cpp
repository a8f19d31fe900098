#include "models/error.h"

namespace longreach::models {

ModelError::~ModelError() = default;

}  // namespace longreach::models
