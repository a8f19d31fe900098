#pragma once

#include <string>

#include "engine/engine.h"

namespace longreach::test {

// Prints lines of "read" or "decode", a depth, a batch and tokens a second. `depths` rise, with commas
// between. Reading is of all the tokens up to the depth, or of 2,048 for a depth of 0. Decoding is greedy.
void print_speeds(const Model& model, EngineOptions options, const std::string& depths, bool keeps);

}  // namespace longreach::test
