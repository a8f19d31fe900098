#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/forecast.h"
#include "engine/options.h"
#include "engine/reader.h"
#include "tools/console.h"
#include "tools/documents/input.h"
#include "tools/eval/tasks.h"
#include "tools/serve/image_url.h"

namespace longreach::tools {

constexpr const char* kDefaultModel = "ibm-granite/granite-3.3-2b-instruct";
// The default under a --ram that leaves that one's 2.6 GiB of weights too little room.
constexpr const char* kSmallModel = "HuggingFaceTB/SmolLM2-360M-Instruct";
constexpr std::int64_t kDefaultModelRam = std::int64_t{4} << 30;

inline const char* default_model(const EngineOptions& options) {
  return options.ram_bytes.value_or(kDefaultModelRam) < kDefaultModelRam ? kSmallModel : kDefaultModel;
}

// The default limit on an answer that has reasoning before it, or that is no use unless it is whole.
constexpr std::int64_t kThinkingTokens = 4096;

struct AskCommand {
  std::vector<std::string> files;
  std::vector<std::string> questions;
  std::optional<std::string> questions_file;
  std::string model = kDefaultModel;
  EngineOptions engine;
  ReaderOptions reader;
  InputOptions input;
  std::optional<std::string> json_schema_file;
  std::optional<std::int64_t> batch;  // The most questions, or sections, that are answered together.
  bool no_store = false;
  bool json = false;
};

struct ChatCommand {
  std::vector<std::string> files;
  std::vector<std::string> followed;
  std::optional<std::string> resume;
  std::string model;  // By default that of the resumed conversation, or else default_model().
  EngineOptions engine;
  ReaderOptions reader{.sampling = {.max_tokens = 1024}};
  InputOptions input;
  std::optional<std::string> json_schema_file;
  bool no_store = false;
  bool json = false;
};

struct ServeCommand {
  std::string model = kDefaultModel;
  std::optional<std::string> served_name;
  std::string host = "127.0.0.1";
  int port = 8000;
  std::optional<std::string> api_key;
  std::set<std::string> allowed_origins;  // "*" is any, as it is of the hosts.
  std::set<std::string> allowed_hosts;
  EngineOptions engine{.batch = 8};
  std::optional<std::int64_t> context_limit;
  std::optional<std::int64_t> reread;
  SamplingOptions sampling{.max_tokens = 4096};
  std::optional<float> temperature;  // By default the checkpoint's, or else that of `sampling`.
  std::optional<bool> think;
  std::int64_t queue = 64;
  std::int64_t max_body = 8 << 20;
  std::int64_t max_upload = 512 << 20;
  InputOptions input;  // Of uploads.
  double keep_alive_seconds = 10;
  double drain_seconds = 25;  // Kubernetes kills at 30.
  std::optional<std::int64_t> max_tiles;
  UrlPolicy image_urls = UrlPolicy::kPublic;
  double image_seconds = 20;
  bool quiet_requests = false;
  bool quiet_stats = false;
  bool no_store = false;
  bool json = false;
};

struct PlanCommand {
  std::string model = kDefaultModel;
  EngineOptions engine;
  ForecastRequest request;
  bool no_store = false;
  bool json = false;
};

struct StoreCommand {
  enum class Action { kList, kRemove, kVerify, kCat };

  Action action = Action::kList;
  std::vector<std::string> targets;
  bool all = false;
  bool saved = false;
  std::filesystem::path store;
  bool json = false;
};

struct ExtractCommand {
  std::vector<std::string> files;
  InputOptions input;
  std::optional<std::int64_t> ram_bytes;
  bool json = false;
};

struct TokenizeCommand {
  std::string file;
  std::string model = kDefaultModel;
  InputOptions input;
  bool ids = false;
  bool json = false;
};

struct BenchCommand {
  std::vector<std::int64_t> prefill = {512};
  std::vector<std::int64_t> decode = {64};
  std::vector<std::int64_t> depths = {0};
  std::int64_t repetitions = 3;
  std::optional<std::string> text_file;
  std::string model = kDefaultModel;
  EngineOptions engine;
  std::optional<std::int64_t> context_limit;
  bool json = false;
};

struct EvalCommand {
  std::vector<std::string> tasks = {"single"};
  std::vector<std::int64_t> lengths = {16 << 10};
  std::optional<std::int64_t> limit;  // Questions for each task and length.
  std::int64_t per_text = kMostProbes;
  std::optional<std::int64_t> short_length;
  std::uint64_t seed = 0;
  std::optional<std::string> data_file;
  std::optional<std::string> prompts_file;
  std::optional<std::filesystem::path> output;
  std::optional<std::filesystem::path> svg;
  std::optional<std::filesystem::path> reference;
  std::string model = kDefaultModel;
  EngineOptions engine;
  // A limit of 0 is the task's own. Scores and timings are of answers as the model gives them, loops and all.
  ReaderOptions reader{.sampling = {.max_tokens = 0}, .allow_loops = true};
  bool no_baselines = false;
  bool no_bm25 = false;
  bool keep = false;
  bool json = false;
};

struct StressCommand {
  std::int64_t length = 200 << 10;
  std::int64_t facts = kMostProbes;
  std::uint64_t seed = 0;
  std::optional<std::string> text_file;
  std::string model = kDefaultModel;
  EngineOptions engine;
  ReaderOptions reader{.sampling = {.max_tokens = 48}, .allow_loops = true};
  bool json = false;
};

struct SelftestCommand {
  DeviceKind device = DeviceKind::kAuto;
  std::vector<int> gpus;
  bool json = false;
};

// Each writes its results to standard output. Wrong usage is std::invalid_argument, and any other
// std::exception is a failure.
void run(const AskCommand& command, Console& console);
void run(const ChatCommand& command, Console& console);
void run(const ServeCommand& command, Console& console);
void run(const PlanCommand& command, Console& console);
void run(const StoreCommand& command, Console& console);
void run(const ExtractCommand& command, Console& console);
void run(const TokenizeCommand& command, Console& console);
void run(const BenchCommand& command, Console& console);
void run(const EvalCommand& command, Console& console);
void run(const StressCommand& command, Console& console);
void run(const SelftestCommand& command, Console& console);

}  // namespace longreach::tools
