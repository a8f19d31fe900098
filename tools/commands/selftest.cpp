#include "engine/selftest.h"

#include <fmt/core.h>

#include <stdexcept>

#include "tools/commands.h"
#include "tools/json.h"
#include "tools/process.h"

namespace longreach::tools {
namespace {

void print_row(std::string_view device, std::string_view kernel, std::string_view error,
               std::string_view result) {
  print(fmt::format("{:<36} {:<20} {:>15}  {}\n", device, kernel, error, result));
}

}  // namespace

void run(const SelftestCommand& command, Console& console) {
  if (!command.json) print_row("device", "kernel", "error/tolerance", "result");
  int checks = 0;
  int failures = 0;
  const auto report = [&](const KernelCheck& check) {
    ++checks;
    failures += check.passed() ? 0 : 1;
    if (command.json) {
      print(Json::object({{"device", check.device},
                          {"kernel", check.kernel},
                          {"error", check.error},
                          {"passed", check.passed()}})
                .line());
    } else {
      print_row(check.device, check.kernel, fmt::format("{:.3f}", check.error),
                check.passed() ? "ok" : "FAILED");
    }
  };
  check_kernels(report, command.device, command.gpus,
                {.warn = [&](std::string_view message) { console.warn(message); }});
  if (failures > 0) {
    throw std::runtime_error(fmt::format(
        "{} of {} checks failed. Choose what passed with --device or --isa, and report this table.", failures,
        checks));
  }
  console.note(fmt::format("All {} checks passed.", checks));
}

}  // namespace longreach::tools
