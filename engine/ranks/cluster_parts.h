#pragma once

#include "engine/cluster.h"
#include "engine/ranks/orders.h"
#include "kernels/collectives/network.h"

namespace longreach {

struct Cluster::Parts {
  // Both are for rank 0. The second does not mind a rank that is lost.
  void tell_all(const ranks::Order& order) const;
  void tell_all_who_listen(const ranks::Order& order) const noexcept;

  std::unique_ptr<kernels::Network> network;
  bool busy = false;  // Whether an engine has it.
};

}  // namespace longreach
