#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "kernels/device.h"

namespace longreach::executor {

// A device's graphs, by the shapes of the batches whose operations they hold.
class GraphCache {
 public:
  // Calls `work`, unless a graph can do the same. That is captured when a shape comes for the second time.
  void run(kernels::Device& device, const std::vector<std::int64_t>& shape,
           const std::function<void()>& work) {
    if (graphs_.size() == kMostGraphs && !graphs_.contains(shape)) graphs_.clear();
    const auto [entry, is_new] = graphs_.try_emplace(shape);
    if (is_new) return work();
    std::unique_ptr<kernels::Graph>& graph = entry->second;
    if (graph && graph->launch()) return;
    graph = device.capture(work);
    if (!graph || !graph->launch()) work();
  }

 private:
  // Batches change their shape at each page's end, and come back to none but the last few.
  static constexpr std::size_t kMostGraphs = 8;

  std::map<std::vector<std::int64_t>, std::unique_ptr<kernels::Graph>> graphs_;
};

}  // namespace longreach::executor
