// The emulated runtime's calls, and those that control it.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "tests/emulator/card.h"

namespace longreach::emulator {
namespace {

using Kind = Memory::Kind;

constexpr std::size_t kMostSharedBytes = 48 << 10;  // More takes an opt-in for each kernel.
constexpr std::size_t kMostArgumentBytes = 4 << 10;
constexpr unsigned kPinFlags = cudaHostAllocPortable | cudaHostAllocMapped;

struct Process {
  Process() {
    Settings settings;
    if (const char* list = std::getenv("LONGREACH_EMULATOR_MEMORY")) {
      std::istringstream items(list);
      for (std::string bytes; std::getline(items, bytes, ',');)
        settings.memory_bytes_of.push_back(std::stoll(bytes));
      settings.device_count = static_cast<int>(settings.memory_bytes_of.size());
    }
    if (const char* seed = std::getenv("LONGREACH_EMULATOR_SEED")) settings.seed = std::stoul(seed);
    card = std::make_unique<Card>(settings);
  }

  std::mutex mutex;
  std::condition_variable_any sleepers;
  std::unique_ptr<Card> card;
  std::set<std::string> texts;
};

// Never destroyed, since other destructors may still free memory at exit.
Process& process() {
  static auto* const instance = new Process;
  return *instance;
}

// Runs the body of a call, and turns what it throws into the result.
template <class Body>
cudaError_t answer(const Body& body) {
  const LockedCard locked;
  Card& card = *locked.card;
  try {
    body(card);
    return cudaSuccess;
  } catch (const Error& error) {
    card.descriptions[error.code] = error.description;
    return card.last_errors[std::this_thread::get_id()] = error.code;
  }
}

// For a call that needs a working card.
template <class Body>
cudaError_t call(const Body& body) {
  return answer([&](Card& card) {
    card.require_working();
    body(card);
    card.require_working();
  });
}

// For a call that releases something. It does so even after a sticky error, so that a test can go on.
template <class Body>
cudaError_t release(const Body& body) {
  return answer([&](Card& card) {
    card.require_device();
    body(card);
    card.require_working();
  });
}

template <class T>
T& result(T* pointer) {
  require(pointer != nullptr, cudaErrorInvalidValue, "the pointer for the result is null");
  return *pointer;
}

void require_flags(unsigned flags, unsigned emulated) {
  require(flags == emulated, cudaErrorInvalidValue, "expected flags {:#x}, found {:#x}", emulated, flags);
}

std::int64_t total_bytes(const Card& card, int device) {
  const Settings& settings = card.settings;
  require(device >= 0 && device < settings.device_count, cudaErrorInvalidDevice, "there is no device {}",
          device);
  return device < std::ssize(settings.memory_bytes_of) ? settings.memory_bytes_of[device]
                                                       : settings.memory_bytes;
}

std::int64_t free_bytes(Card& card) {
  const int device = card.current();
  return std::max<std::int64_t>(
      total_bytes(card, device) - card.settings.taken_bytes - card.memory.bytes_of(device), 0);
}

void wait_on_host(Card& card, Streams::Point point) {
  ++card.counts.host_waits;
  for (;; sleep_on_card()) {
    card.run([&] { card.streams.run_until(point); });
    if (card.sticky || card.streams.reached(point)) return wake_sleepers();
  }
}

void require_pinnable(Card& card, std::size_t size) {
  card.require_no_lone_sum("pinning");
  require(std::cmp_less_equal(size, card.settings.pinnable_bytes - card.memory.pinned_bytes()),
          cudaErrorMemoryAllocation, "out of memory: {} more bytes cannot be pinned", size);
}

// For a call that a graph of the back end must not hold.
int uncaptured(Card& card, cudaStream_t stream) {
  const int number = card.stream_numbers[stream];
  require(!card.captures.contains(number), cudaErrorStreamCaptureUnsupported, "the stream is being captured");
  return number;
}

// The most threads of a block: the no-ops that __launch_bounds__ put ahead of the kernel. Fewer than a warp's
// worth are the linker's padding.
unsigned launch_bound(const Card& card, const void* kernel) {
  require(card.settings.has_kernel_image, cudaErrorNoKernelImageForDevice,
          "no kernel image is available for the emulated device");
  require(kernel != nullptr, cudaErrorInvalidValue, "the kernel is null");
  constexpr unsigned char kNoOp = 0x90;
  unsigned count = 0;
  for (const auto* code = static_cast<const unsigned char*>(kernel);
       count < kMostThreads && *--code == kNoOp;)
    ++count;
  return count < kWarpSize ? kMostThreads : count;
}

void require_within(const char* what, dim3 size, dim3 most) {
  require(size.x - 1 < most.x && size.y - 1 < most.y && size.z - 1 < most.z, cudaErrorInvalidConfiguration,
          "expected a {} from (1, 1, 1) to ({}, {}, {}), found ({}, {}, {})", what, most.x, most.y, most.z,
          size.x, size.y, size.z);
}

// One end of a copy, as it was when the copy was queued.
struct CopyEnd {
  std::byte* open(Memory& memory) const {
    if (kind == Kind::kPageable) {
      require(is_mapped(bytes) && memory.kind_of(bytes) != Kind::kDevice, cudaErrorIllegalAddress,
              "a copy of {} bytes at {:#x}, which are freed", bytes.size(), bytes.begin);
    } else {
      memory.open(bytes, queued);
    }
    return bytes.data();
  }

  Range bytes;
  Kind kind;
  Memory::Time queued;
};

CopyEnd copy_end(Memory& memory, const void* data, std::size_t size) {
  const Range bytes = Range::of(data, size);
  require(data != nullptr, cudaErrorInvalidValue, "a copy of {} bytes has a null pointer", size);
  return {bytes, memory.kind_of(bytes), memory.now()};
}

}  // namespace

LockedCard::LockedCard() : lock(process().mutex), card(process().card) {}

void sleep_on_card() { process().sleepers.wait(process().mutex); }

void wake_sleepers() { process().sleepers.notify_all(); }

const char* keep(const std::string& text) { return process().texts.insert(text).first->c_str(); }

void Card::require_device() const {
  // A runtime works with any driver of its own major version, or a later one.
  require(settings.driver_version / 1000 >= CUDART_VERSION / 1000, cudaErrorInsufficientDriver,
          "the emulated driver is missing, or older than the runtime");
  require(settings.device_count > 0, cudaErrorNoDevice, "there is no emulated device");
}

void Card::require_working() const {
  require_device();
  if (sticky) throw Error(*sticky);
}

int Card::own_stream(cudaStream_t stream) {
  const int number = stream_numbers[stream];
  require(stream_devices[number] == current(), cudaErrorInvalidResourceHandle,
          "the stream is device {}'s, but the current device is {}", stream_devices[number], current());
  return number;
}

void Card::enqueue(int stream, std::function<void()> work) {
  if (captures.contains(stream)) return captures[stream].work.push_back(std::move(work));
  streams.enqueue(stream, [this, device = stream_devices[stream], work = std::move(work)] {
    memory.run_on(device);
    work();
  });
}

void reset(const Settings& settings) {
  const LockedCard locked;
  const Memory& memory = locked.card->memory;
  if (memory.device_bytes() > 0 || memory.pinned_bytes() > 0)
    throw std::logic_error(fmt::format("the emulated GPU still holds {} device bytes and {} pinned bytes",
                                       memory.device_bytes(), memory.pinned_bytes()));
  locked.card = std::make_unique<Card>(settings);
}

Counts counts() {
  const LockedCard locked;
  Counts all = locked.card->counts;
  all.device_bytes = locked.card->memory.device_bytes();
  all.pinned_bytes = locked.card->memory.pinned_bytes();
  return all;
}

void forget_peaks() {
  const LockedCard locked;
  Card& card = *locked.card;
  card.counts.peak_device_bytes = card.memory.device_bytes();
  for (int device = 0; std::int64_t & peak : card.counts.peak_bytes_of) peak = card.memory.bytes_of(device++);
}

std::vector<std::string> barriers_seen() {
  const LockedCard locked;
  const std::set<std::string>& seen = locked.card->processor.barriers_seen();
  return {seen.begin(), seen.end()};
}

std::string finish() {
  const LockedCard locked;
  Card& card = *locked.card;
  card.run([&] { card.streams.run_all(); });
  return card.sticky ? card.sticky->description : "";
}

cudaError_t launch(const cudaLaunchConfig_t* config, const KernelCall& kernel) {
  return call([&](Card& card) {
    require(config != nullptr && config->numAttrs == 0, cudaErrorInvalidValue,
            "expected a configuration without attributes");
    const int stream = card.own_stream(config->stream);
    if (card.current() + 1 == card.settings.device_count)
      require(++card.last_device_launches != card.settings.failing_launch, cudaErrorLaunchFailure,
              "an injected fault");
    require_within("grid", config->gridDim, {INT_MAX, 65535, 65535});
    require_within("block", config->blockDim, {kMostThreads, kMostThreads, 64});
    const unsigned threads = config->blockDim.x * config->blockDim.y * config->blockDim.z;
    const unsigned bound = launch_bound(card, kernel.kernel);
    require(threads <= bound,
            threads > kMostThreads ? cudaErrorInvalidConfiguration : cudaErrorLaunchOutOfResources,
            "expected at most {} threads a block, found {}", bound, threads);
    require(config->dynamicSmemBytes <= kMostSharedBytes, cudaErrorInvalidValue,
            "expected at most {} bytes of shared memory, found {}", kMostSharedBytes,
            config->dynamicSmemBytes);
    require(kernel.argument_bytes <= kMostArgumentBytes, cudaErrorInvalidValue,
            "expected at most {} bytes of arguments, found {}", kMostArgumentBytes, kernel.argument_bytes);

    if (card.loaded_kernels.emplace(card.current(), kernel.kernel).second)
      card.require_no_lone_sum("loading a kernel");

    Launch work{*config, kernel.kernel, kernel.invoke, {}, card.memory.now()};
    work.closure.resize(kernel.closure_bytes / sizeof(uint4) + 1);
    std::memcpy(work.closure.data(), kernel.closure, kernel.closure_bytes);
    card.enqueue(stream, [&card, work = std::move(work)] {
      if (card.settings.computes) card.processor.run(work);
    });
    if (card.captures.contains(stream)) {
      ++card.captures[stream].launches;
      return;
    }
    ++card.counts.launches;
    ++card.counts.streams[stream].launches;
  });
}

}  // namespace longreach::emulator

using namespace longreach::emulator;

cudaError_t cudaDriverGetVersion(int* version) {
  return answer([&](Card& card) { result(version) = card.settings.driver_version; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return answer([&](Card& card) {
    card.require_device();
    result(count) = card.settings.device_count;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return call([&](Card& card) {
    result(properties) = {.name = "Emulated GPU",
                          .totalGlobalMem = static_cast<std::size_t>(total_bytes(card, device)),
                          .major = card.settings.major,
                          .minor = card.settings.minor,
                          .multiProcessorCount = 4,
                          .canMapHostMemory = 1,
                          .unifiedAddressing = 1};
  });
}

cudaError_t cudaSetDevice(int device) {
  return call([&](Card& card) {
    total_bytes(card, device);
    card.current() = device;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return call([&](Card& card) { result(attributes) = {static_cast<int>(launch_bound(card, kernel))}; });
}

cudaError_t cudaFuncGetName(const char** name, const void* kernel) {
  return call([&](Card&) { result(name) = keep(fmt::format("kernel at {}", kernel)); });
}

cudaError_t cudaGetLastError() {
  const LockedCard locked;
  const cudaError_t last = std::exchange(locked.card->last_errors[std::this_thread::get_id()], cudaSuccess);
  return locked.card->sticky ? locked.card->sticky->code : last;
}

const char* cudaGetErrorString(cudaError_t error) {
  const LockedCard locked;
  const Card& card = *locked.card;
  if (card.sticky && card.sticky->code == error) return keep(card.sticky->description);
  if (card.descriptions.contains(error)) return keep(card.descriptions.at(error));
  return error == cudaSuccess ? "no error" : keep(fmt::format("emulated error {}", static_cast<int>(error)));
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return call([&](Card& card) {
    result(free) = free_bytes(card);
    result(total) = total_bytes(card, card.current());
  });
}

cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  return call([&](Card& card) {
    void*& data = result(pointer);
    card.require_no_lone_sum("cudaMalloc");
    require(card.captures.empty(), cudaErrorStreamCaptureUnsupported, "a stream is being captured");
    const std::int64_t free = free_bytes(card);
    require(std::cmp_less_equal(size, free) && Memory::charge(size) <= free, cudaErrorMemoryAllocation,
            "out of memory: {} bytes asked, {} free", size, free);
    data = size == 0 ? nullptr : card.memory.allocate(Kind::kDevice, size, card.current());
    std::int64_t& peak = card.counts.peak_bytes_of[card.current()];
    peak = std::max(peak, card.memory.bytes_of(card.current()));
    card.counts.peak_device_bytes = std::max(card.counts.peak_device_bytes, card.memory.device_bytes());
  });
}

// A real one may wait for queued work, but does not promise to.
cudaError_t cudaFree(void* pointer) {
  return release([&](Card& card) {
    if (pointer != nullptr) card.memory.release(Kind::kDevice, pointer);
  });
}

cudaError_t cudaHostAlloc(void** pointer, std::size_t size, unsigned flags) {
  return call([&](Card& card) {
    void*& data = result(pointer);
    require_flags(flags, kPinFlags);
    require_pinnable(card, size);
    data = size == 0 ? nullptr : card.memory.allocate(Kind::kHostAllocated, size);
  });
}

cudaError_t cudaFreeHost(void* pointer) {
  return release([&](Card& card) {
    if (pointer != nullptr) card.memory.release(Kind::kHostAllocated, pointer);
  });
}

cudaError_t cudaHostRegister(void* pointer, std::size_t size, unsigned flags) {
  return call([&](Card& card) {
    require_flags(flags, kPinFlags);
    require(++card.pins != card.settings.failing_pin, cudaErrorMemoryAllocation,
            "out of memory: {} bytes cannot be pinned", size);
    require_pinnable(card, size);
    card.memory.pin(Range::of(pointer, size));
  });
}

cudaError_t cudaHostUnregister(void* pointer) {
  return release([&](Card& card) { card.memory.release(Kind::kRegistered, pointer); });
}

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned flags) {
  return call([&](Card& card) {
    require_flags(flags, 0);
    const Kind kind = card.memory.kind_of(Range::of(host, 1));
    require(kind == Kind::kHostAllocated || kind == Kind::kRegistered, cudaErrorInvalidValue,
            "{} is not pinned", host);
    result(device) = host;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return call([&](Card& card) {
    const int number = uncaptured(card, stream);
    require(kind == cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection, "only cudaMemcpyDefault is emulated");
    if (size == 0) return;
    const CopyEnd target = copy_end(card.memory, to, size);
    const CopyEnd source = copy_end(card.memory, from, size);
    require(!target.bytes.meets(source.bytes), cudaErrorInvalidValue, "the two ends of a copy overlap");
    if (target.kind == Kind::kPageable || source.kind == Kind::kPageable) {
      card.require_no_lone_sum("a copy of pageable memory");
      ++card.counts.pageable_copies;
    }
    card.enqueue(number, [&memory = card.memory, target, source, size] {
      std::memcpy(target.open(memory), source.open(memory), size);
    });
    ++card.counts.streams[number].memcpys;
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t size, cudaStream_t stream) {
  return call([&](Card& card) {
    const int number = card.stream_numbers[stream];
    if (size == 0) return;
    const CopyEnd target = copy_end(card.memory, to, size);
    require(target.kind == Kind::kDevice, cudaErrorInvalidValue, "{} is not device memory", to);
    card.enqueue(number, [&memory = card.memory, target, value, size] {
      std::memset(target.open(memory), value, size);
    });
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return call([&](Card& card) {
    cudaStream_t& handle = result(stream);
    require_flags(flags, cudaStreamNonBlocking);
    handle = card.stream_numbers.add(card.streams.create());
    card.stream_devices.push_back(card.current());
    card.counts.streams.emplace_back();
  });
}

// Its work stays queued.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return release([&](Card& card) { card.stream_numbers.remove(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&](Card& card) { wait_on_host(card, card.streams.end_of(uncaptured(card, stream))); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return call([&](Card& card) {
    require_flags(flags, 0);
    const int number = card.stream_numbers[stream];
    const Streams::Point point = card.events[event].point;
    if (number + 1 != card.settings.ignored_waits_stream) card.streams.enqueue_wait(number, point);
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return call([&](Card& card) {
    cudaEvent_t& handle = result(event);
    require_flags(flags | cudaEventDisableTiming, cudaEventDisableTiming);
    handle = card.events.add({card.current()});
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&](Card& card) {
    const int number = uncaptured(card, stream);
    require(card.events[event].device == card.stream_devices[number], cudaErrorInvalidResourceHandle,
            "the event and the stream are of different devices");
    card.events[event].point = card.streams.end_of(number);
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  bool done = false;
  const cudaError_t error = call([&](Card& card) {
    const Streams::Point point = card.events[event].point;
    card.run([&] { done = card.streams.poll(point); });
  });
  return error != cudaSuccess || done ? error : cudaErrorNotReady;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call([&](Card& card) { wait_on_host(card, card.events[event].point); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return release([&](Card& card) { card.events.remove(event); });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call([&](Card& card) {
    require(card.streams.reached(card.events[end].point), cudaErrorNotReady,
            "the event has not been reached");
    result(milliseconds) =
        static_cast<float>(card.events[end].point.position - card.events[start].point.position);
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  return call([&](Card& card) { card.captures[uncaptured(card, stream)] = {}; });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return release([&](Card& card) {
    const auto capture = card.captures.extract(card.stream_numbers[stream]);
    require(!capture.empty(), cudaErrorInvalidValue, "the stream is not being captured");
    result(graph) = card.graphs.add(capture.mapped());
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return call([&](Card& card) {
    require_flags(flags, 0);
    result(executable) = card.executables.add(card.graphs[graph]);
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call([&](Card& card) {
    const int number = card.own_stream(stream);
    const Graph& graph = card.executables[executable];
    for (const std::function<void()>& work : graph.work) card.enqueue(number, work);
    card.counts.launches += graph.launches;
    card.counts.streams[number].launches += graph.launches;
    ++card.counts.graph_launches;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return release([&](Card& card) { card.graphs.remove(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return release([&](Card& card) { card.executables.remove(executable); });
}
