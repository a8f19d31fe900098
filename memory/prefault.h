#pragma once

#include <cstddef>
#include <span>
#include <thread>
#include <vector>

namespace longreach::memory {

// Has the system supply this memory, in order and in the background, for a caller that is soon to fill it. No
// byte changes. Each range starts at a page of the system's, and must outlive the thread.
[[nodiscard]] std::jthread prefault(std::vector<std::span<std::byte>> ranges);

}  // namespace longreach::memory
