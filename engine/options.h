#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace longreach {

enum class AttentionMode { kSparse, kDense };
// How questions and answers choose far blocks. kExact reads every key at every token: it is slower than dense
// attention, and serves to measure what the sketches cost in accuracy.
enum class Selection { kSketch, kExact };
enum class WeightFormat { kAuto, kOriginal, kInt8, kF16, kBF16, kF32, kInt4 };
// Of full pages. kAuto is the fastest for the device where the weights are quantised, and otherwise kF16.
enum class KvFormat { kAuto, kF16, kInt8, kInt4 };
enum class DeviceKind { kAuto, kCpu, kCuda };

// Lengths are in tokens. One that is not set follows from the model.
struct AttentionOptions {
  AttentionMode mode = AttentionMode::kSparse;
  std::optional<std::int64_t> sinks;   // A multiple of 32.
  std::optional<std::int64_t> window;  // A multiple of 256.
  std::optional<std::int64_t> budget;  // A multiple of 32.
  std::optional<std::int64_t> dense_until;
  std::optional<std::int64_t> trained_length;
  Selection selection = Selection::kSketch;
  std::optional<std::int64_t> selection_life;  // How many decoded tokens one selection serves.

  bool operator==(const AttentionOptions&) const = default;
};

// Changes to the checkpoint's rotation of positions.
struct RopeOptions {
  std::optional<double> base;  // Replaces its frequencies, scaled or not, by the plain ones of this base.
  double scale = 1;            // Multiplies every distance.
};

// For Context::search_by().
struct HeadGroups {
  static constexpr std::int32_t kNone = -1;

  std::int32_t count = 1;
  // For each layer, the group of each KV head. If it is empty, all are in the first.
  std::vector<std::vector<std::int32_t>> of;
};

// Of the attention that a KV head's queries would pay to all keys, the shares that fall on some.
struct HeadMass {
  double near = 0;      // On the sinks and the window.
  double attended = 0;  // On those and the selected blocks.
};

// Summed over `tokens`, for each layer and KV head.
struct AttentionMass {
  std::int64_t tokens = 0;
  std::vector<std::vector<HeadMass>> heads;
};

// The units of the KV cache. `sinks` and `budget` are whole blocks, and `window` is whole pages.
inline constexpr std::int64_t kTokensPerBlock = 32;
inline constexpr std::int64_t kTokensPerPage = 256;
// The unit in which lmdeploy counts its cache.
inline constexpr std::int64_t kCacheEntryTokens = 64;

// Each limit that is set applies. With none, the caches take up to nine tenths of what is free.
struct GpuOptions {
  std::vector<int> indices;                  // The cards that may be used. By default, all.
  std::optional<std::int64_t> memory_bytes;  // A cap on all that the process takes of a card.
  std::optional<double> total_share;         // The same, as a share of the card's whole memory.
  std::optional<double> cache_share;  // A cap on the cache, as a share of what is free after the weights.
  std::optional<std::int64_t> cache_tokens;  // The same, in tokens.

  bool limits_memory() const { return memory_bytes || total_share || cache_share || cache_tokens; }
};

// A batch is one pass of the decoder, whose workspace holds a page.
inline constexpr std::int64_t kLargestBatch = 256;

inline constexpr int kMostRanks = 256;

// For EngineOptions::keep_weights_from. Smaller weights are converted in about a tenth of a second.
inline constexpr std::int64_t kLeastKeptWeights = 256 << 20;

inline constexpr const char* kDefaultEmbedder = "ibm-granite/granite-embedding-107m-multilingual";
inline constexpr const char* kDefaultReranker = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1";
inline constexpr const char* kNoEncoder = "none";

class Cluster;
class Grammar;
class Runtime;
struct Encoders;

struct EngineOptions {
  std::string instruction_set = "auto";  // Any other also chooses the CPU, unless `device` says otherwise.
  std::optional<int> threads;  // For all its ranks. By default, the cores that this process may use.
  WeightFormat weights = WeightFormat::kAuto;
  std::optional<std::int64_t> ram_bytes;   // A cap on the whole process. By default, a share of what is free.
  std::optional<std::int64_t> disk_bytes;  // A cap on the store. By default, a share of what is free.
  // A cap on the RAM of the tiers alone. It may be too small to keep the window, which is right but slow.
  std::optional<std::int64_t> cache_bytes;
  std::filesystem::path store;  // The folder for kept contexts, and for what overflows RAM.
  AttentionOptions attention;
  // Of the tokens that the engine is planned for, those of the context that Context::keep() leaves in the
  // store. With 0, no page is reused and none is left behind.
  std::int64_t kept_tokens = 0;
  DeviceKind device = DeviceKind::kAuto;  // As many GPUs as the model needs, else the CPU.
  GpuOptions gpu;
  RopeOptions rope;
  KvFormat kv = KvFormat::kAuto;
  // A hint that the kept context will be searched once and then reread, so its sketches need not stay in RAM.
  bool one_search = false;
  // RAM that the caller will take after the plan is made, and which so counts against the cap.
  std::int64_t later_ram_bytes = 0;
  // How many contexts should decode together, up to kLargestBatch. Where memory is short, the plan takes
  // fewer.
  std::int64_t batch = 1;
  // Room for each of them but the first, on top of the tokens that the engine is planned for.
  std::int64_t batch_tokens = 0;
  // Whether the tokens are only room for many contexts, which come and go.
  bool shared = false;
  // Of the largest image, which takes RAM while it is decoded. The default is above 6000 x 4000.
  std::int64_t image_pixels = 24 << 20;
  // How many GPUs, or groups of the CPU's threads, the model is split among.
  std::optional<int> ranks;
  // Their shares of it, in proportion. By default these follow each GPU's free memory, in coarse steps.
  std::vector<std::int64_t> split;
  // If set, the ranks are its processes. It serves one engine at a time, and must outlive that.
  Cluster* cluster = nullptr;
  // If set, the engine shares devices, threads and the memory caps with the runtime's other engines.
  Runtime* runtime = nullptr;
  // For load_encoders(). Each is a Hugging Face name, a folder, or kNoEncoder.
  std::optional<std::string> embedder;
  std::optional<std::string> reranker;
  // What that has loaded. Without it, a search has BM25 and the model's attention, and every request is taken
  // for a lookup.
  std::shared_ptr<const Encoders> encoders;
  // The tokens between two states that the store keeps of a hybrid model, or of one with rolling buffers. A
  // multiple of 256. It changes no result.
  std::int64_t state_interval = 8192;
  // Speculative decoding: a pass also checks a draft of the next tokens, which is looked up in the prompt. On
  // the CPU it changes no result.
  bool speculate = true;
  // A small model with the same tokenizer, named as a Model is. It drafts where the prompt has nothing.
  std::optional<std::string> draft_model;
  // On the CPU, quantised weights of at least so many bytes are kept in the store, whatever `kept_tokens` is,
  // so that the next engine need not convert them. By default none are.
  std::optional<std::int64_t> keep_weights_from;
  // On the CPU, the most pages that stay in RAM unquantised, so that a request can reuse a part of one. A
  // service, a conversation and a corpus ask for what they need. It changes no result.
  std::int64_t recent_pages = 0;
};

// Room for the answer is planned, so a generous `max_tokens` must not be taken at its word.
inline constexpr std::int64_t kLongestAnswer = 32 << 10;

struct SamplingOptions {
  std::int64_t max_tokens = 256;
  float temperature = 0;              // 0 is greedy.
  std::optional<float> top_p;         // By default the checkpoint's, as is top_k.
  std::optional<std::int64_t> top_k;  // 0 is no limit.
  std::uint64_t seed = 0;
  // Taken from the logit of a token that the answer has already: once, and once for each use.
  float presence_penalty = 0;
  float frequency_penalty = 0;
  std::map<std::int32_t, float> bias;  // Added to the logits of these tokens.
  bool endless = false;                // Whether the answer goes on past a token that would end it.
  // As in transformers, for tokens of the prompt and of the answer. 1 is none. By default the checkpoint's,
  // but none for a Reader or a Conversation.
  std::optional<float> repetition_penalty;
  std::optional<float> min_p;  // Of the likeliest token's probability. By default the checkpoint's.
  std::vector<std::int32_t> stop_tokens;   // They end an answer, beside the model's own.
  std::shared_ptr<const Grammar> grammar;  // If set, the answer keeps to it, after any reasoning.
};

// What bounds the length of an answer.
enum class AnswerLimit : std::uint8_t {
  kMaxTokens,  // That of ReaderOptions::sampling.
  kContext,    // ReaderOptions::context_limit.
  kLongest,    // kLongestAnswer or kLongestSummary, which no option raises.
  kLoop,       // It was repeating itself, so no higher limit would help.
};

// How much of a text the model reads. kFull prefills all of it, and kRetrieve only the best passages for each
// question. kAuto is the first where that takes about a minute or less: see choose_mode().
enum class Mode : std::uint8_t { kAuto, kFull, kRetrieve };

struct ReaderOptions {
  std::optional<std::string> system;
  // Tokens of passages for an answer; 0 is none. If it is set, the answer comes from those alone. By default
  // that is so beyond the trained length, and within it they are said again after the whole text.
  std::optional<std::int64_t> reread;
  SamplingOptions sampling;  // A repetition penalty that is not set is none, whatever the checkpoint's.
  // A limit on the documents, a question and its answer together. The answer ends there.
  std::optional<std::int64_t> context_limit;
  std::optional<AttentionMode> attention;  // Overrides the engine's.
  // Whether an answer that rereads nothing favours the hits of a search of the text. Otherwise it favours
  // what its question attended to.
  bool focus = true;
  // Of each image's grid, from 1 to 40. By default, what the model's authors use.
  std::optional<std::int64_t> max_tiles;
  bool allow_loops = false;  // Whether an answer that repeats itself goes on to its limit.
  bool think = false;  // Whether the model reasons before it answers. Its chat template must allow that.
  Mode mode = Mode::kAuto;
  // Whether to answer section by section, from all of the text. By default that is for the requests that the
  // embedder takes for a summary, a comparison, a list, a count or a translation.
  std::optional<bool> whole;
  // The limit on such an answer. By default it is that of `sampling`.
  std::optional<std::int64_t> whole_max_tokens;
};

inline constexpr std::int64_t kLeastReread = 64;
inline constexpr std::int64_t kLargestDefaultReread = 2048;

}  // namespace longreach
