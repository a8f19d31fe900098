#include <new>
#include <stdexcept>

#include "tools/launch.h"
#include "tools/process.h"
#include "tools/uploads/reader_process.h"

namespace {

constexpr int kFailedStatus = 1;
constexpr int kUsageStatus = 2;

}  // namespace

int main(int argc, char** argv) {
  using namespace longreach::tools;
  if (argc == 2 && argv[1] == kReaderArgument) return run_reader();
  prepare_process();
  Console console;
  try {
    if (auto command = parse_command_line({argv + 1, argv + argc}, console))
      launch(std::move(*command), console);
    return 0;
  } catch (const Interrupted&) {
    console.note("\nInterrupted.");
    return kInterruptedStatus;
  } catch (const OutputClosed&) {
    return kFailedStatus;
  } catch (const std::invalid_argument& error) {
    console.error(error.what());
    return kUsageStatus;
  } catch (const std::bad_alloc&) {
    console.error("out of memory. Lower --ram, or choose a smaller model.");
    return kFailedStatus;
  } catch (const std::exception& error) {
    console.error(error.what());
    return kFailedStatus;
  }
}
