#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace longreach {

enum class Stage {
  kDownload,  // Bytes of the file that `subject` names.
  kLoad,      // Bytes of weights.
  kIngest,    // Tokens of the context. Those found in the store count from the start.
  kAnswer,    // Tokens of the context that a question, its passages or its answer extend; `total` is 0.
  kRepair,    // Tokens of damaged pages that have been computed again; `total` is 0.
  kVerify,    // Bytes of the store.
  kLook,      // Images that the model has looked at one by one, before its first search among them.
  kIndex,     // Bytes of text that have been embedded.
};

struct Progress {
  Stage stage = Stage::kIngest;
  std::string_view subject;
  std::int64_t done = 0;
  std::int64_t total = 0;
};

// How long work reports to its caller, on the caller's thread. To cancel, throw from `progress`: it is called
// at least once a page or token, the exception passes through, and the objects involved stay usable.
struct Observer {
  std::function<void(const Progress&)> progress = [](const Progress&) {};
  std::function<void(std::string_view)> warn = [](std::string_view) {};
  std::function<void(std::string_view)> note = [](std::string_view) {};  // Of what is no fault.
  // The model's, as it is made.
  std::function<void(std::string_view)> reasoning = [](std::string_view) {};
};

}  // namespace longreach
