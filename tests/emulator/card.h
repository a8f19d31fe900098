#pragma once

#include <cublas_v2.h>

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "tests/emulator/emulator.h"
#include "tests/emulator/error.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/processor.h"
#include "tests/emulator/streams.h"

namespace longreach::emulator {

// Live objects behind opaque handles. A handle is never given out twice.
template <class Handle, class Object>
class Handles {
 public:
  Handle add(Object object) {
    static std::uintptr_t last = 0x100;                    // The lowest numbers name special streams.
    const auto handle = reinterpret_cast<Handle>(++last);  // NOLINT(performance-no-int-to-ptr)
    objects_.emplace(handle, object);
    return handle;
  }

  Object& operator[](Handle handle) {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), cudaErrorInvalidResourceHandle, "the stream, event or handle is {}",
            handle == nullptr ? "null" : "not a live one");
    return found->second;
  }

  void remove(Handle handle) {
    (*this)[handle];
    objects_.erase(handle);
  }

 private:
  std::map<Handle, Object> objects_;
};

struct Blas {
  cudaStream_t stream = nullptr;
  std::optional<Range> workspace;
};

// All that a reset replaces.
struct Card {
  explicit Card(const Settings& chosen) : settings(chosen), streams(chosen.seed), processor(memory, chosen) {}

  // Throws unless there is a driver and a device.
  void require_device() const;
  // Throws the sticky error too.
  void require_working() const;

  // Calls a function of `streams` that runs work. A mistake of that work becomes the sticky error.
  template <class Wait>
  void run(const Wait& wait) {
    try {
      if (!sticky) wait();
    } catch (const Error& error) {
      sticky = error;
    }
    memory.close();
  }

  Settings settings;
  Counts counts;
  Memory memory;
  Streams streams;
  Processor processor;
  Handles<cudaStream_t, int> stream_numbers;
  Handles<cudaEvent_t, Streams::Point> events;
  Handles<cublasHandle_t, Blas> blas;
  int pins = 0;
  std::optional<Error> sticky;
  std::map<std::thread::id, cudaError_t> last_errors;
  std::map<cudaError_t, std::string> descriptions;
  std::map<cublasStatus_t, std::string> blas_descriptions;
};

// The process's card, locked for as long as this lives.
struct LockedCard {
  LockedCard();

  std::unique_lock<std::mutex> lock;
  std::unique_ptr<Card>& card;
};

// A copy that lasts as long as the process. The card must be locked.
const char* keep(const std::string& text);

}  // namespace longreach::emulator
