#pragma once

#include <string>

namespace longreach::tools::python {

// The options of `ask` and of `chat`, as JSON: for each, a list of {"names", "kind", "repeats"}. A flag has
// no kind.
std::string describe_options();

}  // namespace longreach::tools::python
