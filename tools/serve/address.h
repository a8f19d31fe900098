#pragma once

#include <sys/socket.h>

namespace longreach::tools {

// Whether an address is one of the open internet. Those of this machine, of private networks, of one link,
// and all that are reserved, are not. An IPv6 address that stands for one of IPv4 counts as that one.
bool is_public(const sockaddr& address);

}  // namespace longreach::tools
