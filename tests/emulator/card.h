#pragma once

#include <cublas_v2.h>
#include <nccl.h>

#include <condition_variable>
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

struct RecordedEvent {
  int device = 0;
  Streams::Point point;
};

// One rank's end of an NCCL communicator.
struct Communicator {
  std::shared_ptr<struct Clique> clique;
  int rank = 0;
  int device = 0;
};

// Work that a stream has captured.
struct Graph {
  std::vector<std::function<void()>> work;
  std::int64_t launches = 0;
};

struct Blas {
  int device = 0;
  cudaStream_t stream = nullptr;
  std::optional<Range> workspace;
};

// All that a reset replaces: the devices, which share one processor and take turns on it.
struct Card {
  explicit Card(const Settings& chosen) : settings(chosen), streams(chosen.seed), processor(memory, chosen) {
    counts.peak_bytes_of.resize(chosen.device_count);
  }

  // Throws unless there is a driver and a device.
  void require_device() const;
  // Throws the sticky error too.
  void require_working() const;

  // The calling thread's device.
  int& current() { return current_devices[std::this_thread::get_id()]; }
  // The number of a stream, which must be that device's.
  int own_stream(cudaStream_t stream);
  void enqueue(int stream, std::function<void()> work);
  // Throws if some ranks have launched a sum and others have not. The sum spins until they do, and a call
  // that waits for the devices may hold a lock that they need.
  void require_no_lone_sum(const char* call) const;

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
  std::vector<int> stream_devices;
  Handles<cudaEvent_t, RecordedEvent> events;
  std::map<int, Graph> captures;  // By their streams.
  Handles<cudaGraph_t, Graph> graphs;
  Handles<cudaGraphExec_t, Graph> executables;
  std::set<std::pair<int, const void*>> loaded_kernels;  // With their devices.
  Handles<cublasHandle_t, Blas> blas;
  Handles<ncclComm_t, Communicator> communicators;
  std::map<std::int64_t, std::shared_ptr<Clique>> cliques;  // By their ids.
  std::string nccl_description;
  std::map<std::thread::id, int> current_devices;
  int pins = 0;
  int last_device_launches = 0;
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

// The card must be locked. It is unlocked until another thread wakes this one.
void sleep_on_card();
void wake_sleepers();

// A copy that lasts as long as the process. The card must be locked.
const char* keep(const std::string& text);

}  // namespace longreach::emulator
