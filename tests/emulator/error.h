#pragma once

#include <cuda_runtime.h>
#include <fmt/core.h>

#include <string>

namespace longreach::emulator {

// Thrown inside the emulator, and returned as its code at the boundary.
template <class Code>
struct Failure {
  Code code;
  std::string description;
};
using Error = Failure<cudaError_t>;

template <class Code, class... Values>
void require(bool condition, Code code, fmt::format_string<const Values&...> format,
             const Values&... values) {
  if (!condition) throw Failure<Code>{code, fmt::format(format, values...)};
}

}  // namespace longreach::emulator
