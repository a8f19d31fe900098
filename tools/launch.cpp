#include "tools/launch.h"

#include <fmt/core.h>

#include <cstdlib>

#include "engine/cluster.h"
#include "tools/options/option_values.h"
#include "tools/process.h"

namespace longreach::tools {
namespace {

Cluster::Options cluster_options() {
  constexpr const char* kVariable = "LONGREACH_RANK_TIMEOUT";
  Cluster::Options options{.terminated = was_terminated};
  try {
    if (const char* seconds = std::getenv(kVariable))
      options.timeout_seconds = real_between(seconds, 0.5, 1e6);
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("${}, in seconds: {}.", kVariable, error.what()));
  }
  return options;
}

template <class Options>
void run_in_cluster(Options& command, Console& console) {
  Cluster cluster(cluster_options());
  if (cluster.rank() == 0) {
    command.engine.cluster = &cluster;
    return run(command, console);
  }
  const auto tell = [&](LogLevel level, std::string_view message) {
    console.log(level, fmt::format("Rank {}: {}", cluster.rank(), message));
  };
  cluster.follow(
      command.model, command.engine,
      {.warn = std::bind_front(tell, LogLevel::kWarning), .note = std::bind_front(tell, LogLevel::kInfo)});
}

}  // namespace

void launch(Command command, Console& console) {
  std::visit(
      [&]<class Options>(Options& options) {
        if constexpr (requires { options.engine; } && !std::same_as<Options, PlanCommand>) {
          if (Cluster::launched_rank() && options.engine.ranks != 1) return run_in_cluster(options, console);
        }
        run(options, console);
      },
      command);
}

}  // namespace longreach::tools
