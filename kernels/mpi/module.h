#pragma once

#include "kernels/collectives/network.h"

namespace longreach::kernels::mpi {

// What the MPI module offers to a program that loads it.
struct Module {
  std::unique_ptr<Network> (*join)(const Network::Settings& settings);
};

// Found through the program's run path.
inline constexpr const char* kModuleFile = "liblongreach_mpi.so";
// The name under which the module exports its `const Module`.
inline constexpr const char* kModuleSymbol = "longreach_mpi_module";

}  // namespace longreach::kernels::mpi
