#include "tools/options/engine_options.h"

#include <fmt/core.h>

#include <cmath>
#include <stdexcept>

#include "engine/store.h"
#include "tools/commands.h"
#include "tools/options/option_values.h"
#include "tools/quantity.h"

namespace longreach::tools {
namespace {

double share_of(Text text) {
  const double share = parse_real(text);
  if (share > 0 && share <= 1) return share;
  throw std::invalid_argument("expected a share above 0 and at most 1, such as 0.9, found '" + text + "'");
}

// As lmdeploy reads it: a share below 1, and a count of entries from there on.
void set_cache_entries(Text text, GpuOptions& gpu) {
  const double value = parse_real(text);
  if (value > 0 && value < 1) {
    gpu.cache_share = value;
  } else if (value >= 1 && value <= kMaxTokens && value == std::floor(value)) {
    gpu.cache_tokens = static_cast<std::int64_t>(value) * kCacheEntryTokens;
  } else {
    throw std::invalid_argument("expected a share such as 0.8, or a whole count of entries, found '" + text +
                                "'");
  }
}

void add_rope(const Section& section, RopeOptions& rope) {
  section.value("--rope-base", "X", "In place of the checkpoint's rope",
                [&](Text text) { rope.base = real_between(text, 1, 1e30); });
  section.value("--rope-scale", "X", "Multiplies every distance",
                [&](Text text) { rope.scale = real_between(text, 1e-6, 1e6); });
}

void add_other_engines(CLI::App& app, EngineOptions& options, std::optional<std::int64_t>& context_limit) {
  using enum WeightFormat;
  const Section others{app, kOtherEnginesHeading};
  // It is read once all else is parsed, since the command line has the last word.
  others.value(kConfigOption, "FILE", "One of InfLLM's YAML files", not_empty);
  others.value(
      "--cache-max-entry-count", "X",
      "The GPU's cache, as a share of what is free after the\nweights, or from 1 on, in entries of 64 tokens",
      [&](Text text) { set_cache_entries(text, options.gpu); });
  others.value("--gpu-memory-utilization", "X", "A cap, as a share of the GPU's whole memory",
               [&](Text text) { options.gpu.total_share = share_of(text); });
  others.value("--session-len,--max-model-len", "TOKENS", "A limit on the context; it reserves nothing",
               [&](Text text) { context_limit = count_between(text, 1); });
  others.value("--dtype", "auto|float16|bfloat16|float32", "Of the weights", [&](Text text) {
    options.weights = one_of<WeightFormat>(text, {{"auto", kAuto},
                                                  {"float16", kF16},
                                                  {"half", kF16},
                                                  {"bfloat16", kBF16},
                                                  {"float32", kF32},
                                                  {"float", kF32}});
  });
  others.value("--quant-policy", "0|8|4", "As --kv f16, int8 or int4", [&](Text text) {
    options.kv =
        one_of<KvFormat>(text, {{"0", KvFormat::kF16}, {"4", KvFormat::kInt4}, {"8", KvFormat::kInt8}});
  });
  others.idle_flag("--trust-remote-code", "Accepted; no checkpoint's code is ever run");
}

void add_attention(CLI::App& app, AttentionOptions& options) {
  const Section attention{app, "Attention (token counts such as 4096 or 4K; defaults follow the model)"};
  attention.value("--attention", "sparse|dense", "Default: sparse. dense is exact", [&](Text text) {
    options.mode =
        one_of<AttentionMode>(text, {{"sparse", AttentionMode::kSparse}, {"dense", AttentionMode::kDense}});
  });
  const auto length = [&](Text name, Text help, std::optional<std::int64_t>& target) {
    attention.value(name, "TOKENS", help, [&target](Text text) { target = count_between(text, 0); });
  };
  length("--sinks", "First tokens, always attended; a multiple of 32", options.sinks);
  length("--window", "Last tokens, always attended; a multiple of 256", options.window);
  length("--budget", "Far tokens attended a step; a multiple of 32", options.budget);
  length("--dense-until", "Where pruning starts", options.dense_until);
  length("--trained-length", "Where folding of positions starts", options.trained_length);
  attention.value(
      "--selection", "sketch|exact", "Default: sketch. exact is slow, and for measuring", [&](Text text) {
        options.selection =
            one_of<Selection>(text, {{"sketch", Selection::kSketch}, {"exact", Selection::kExact}});
      });
  length("--selection-life", "Tokens of an answer that one selection serves", options.selection_life);
}

}  // namespace

void add_model(CLI::App& app, std::string& model) {
  const Section section{app, "Model"};
  section.value(
      "-m,--model", "NAME|PATH",
      fmt::format("A Hugging Face name, a folder or a GGUF file\nNAME:Q4_K_M chooses a GGUF file on the hub\n"
                  "Default: {}\nWith --ram below 4G: {}",
                  kDefaultModel, kSmallModel),
      [&](Text text) { model = not_empty(text); });
  // It joins the model's name once that is settled.
  section.value(kRevisionOption, "REV", "A branch, a tag or a commit on the hub\nDefault: main", not_empty);
}

void add_store(const Section& section, std::filesystem::path& store) {
  store = default_store();
  section.value("--store", "DIR",
                "The store's folder\nDefault: $XDG_CACHE_HOME/longreach, else ~/.cache/longreach",
                [&](Text text) {
                  store = not_empty(text);
                  if (store == default_store())
                    store /= "";  // One that is named holds its own conversations.
                });
}

void add_device(const Section& section, DeviceKind& kind, std::vector<int>& gpus) {
  section.value("--device", "LONGREACH_DEVICE", "DEVICE", "auto, cpu, cuda, or some GPUs, as in cuda:0,2",
                [&](Text text) {
                  constexpr std::string_view kSome = "cuda:";
                  if (text.starts_with(kSome)) {
                    for (Text item : split_list(text.substr(kSome.size())))
                      gpus.push_back(static_cast<int>(count_between(item, 0, 1023)));
                  }
                  using enum DeviceKind;
                  kind = gpus.empty()
                             ? one_of<DeviceKind>(text, {{"auto", kAuto}, {"cpu", kCpu}, {"cuda", kCuda}})
                             : kCuda;
                });
}

void add_engine(CLI::App& app, EngineOptions& options, std::optional<std::int64_t>& context_limit) {
  const Section model{app, "Model"};
  add_device(model, options.device, options.gpu.indices);
  model.value("--tp,--tensor-parallel-size", "N",
              "Split the model among N GPUs, or N ranks on the CPU\nDefault: as many GPUs as it needs",
              [&](Text text) { options.ranks = static_cast<int>(count_between(text, 1, kMostRanks)); });
  model.value("--tensor-split", "SHARES",
              "Each rank's share, such as 3,3,1\nDefault: by each GPU's free memory",
              [&](Text text) { options.split = count_list(text, 1); });
  model.value("--threads", "N",
              "For the CPU, over all ranks of a process\nDefault: the cores that it may use",
              [&](Text text) { options.threads = static_cast<int>(count_between(text, 1, 1024)); });
  model.value("--isa", "LONGREACH_ISA", "auto|reference|avx2|avx512|avx512-bf16", "The CPU's kernels",
              [&](Text text) { options.instruction_set = text; });

  model.value(
      "--speculate", "on|off",
      "A pass also checks tokens drafted from the prompt\nDefault: on. It changes no answer on the CPU",
      [&](Text text) {
        options.speculate = one_of<bool>(text, {{"on", true}, {"off", false}});
      });
  model.value("--draft-model,--model-draft,--speculative-model", "NAME|PATH",
              "A small model with the same tokenizer, to draft\nwhere the prompt has nothing",
              [&](Text text) { options.draft_model = not_empty(text); });

  const Section memory{app, kMemoryHeading};
  memory.value("--gpu-memory", "SIZE", "Cap on all that is taken of each GPU",
               [&](Text text) { options.gpu.memory_bytes = size_cap(text); });
  memory.value("--ram", "SIZE", "Cap on the whole process, weights included",
               [&](Text text) { options.ram_bytes = size_cap(text); });
  memory.value("--disk", "SIZE", "Cap on the store", [&](Text text) { options.disk_bytes = size_cap(text); });
  add_store(memory, options.store);
  memory.value("--state-interval", "N",
               "Tokens between the stored states of Qwen3.5, Gemma or gpt-oss\nDefault: 8192",
               [&](Text text) { options.state_interval = count_between(text, 1, std::int64_t{1} << 30); });
  add_rope(model, options.rope);
  add_attention(app, options.attention);
  add_other_engines(app, options, context_limit);

  // After --dtype and --quant-policy, so that these have the last word.
  model.value(
      "--weights", "auto|original|f16|int8|int4",
      "The type to convert the weights to\nDefault: auto, which is int8 on the CPU, and on a GPU\nthe first "
      "that fits of f16, int8 and int4",
      [&](Text text) {
        using enum WeightFormat;
        options.weights = one_of<WeightFormat>(
            text,
            {{"auto", kAuto}, {"original", kOriginal}, {"f16", kF16}, {"int8", kInt8}, {"int4", kInt4}});
      });
  model.value("--kv", "auto|f16|int8|int4",
              "The type of the keys and values\nDefault: auto, which is int8 on the CPU beside\nquantised "
              "weights, else f16",
              [&](Text text) {
                using enum KvFormat;
                options.kv = one_of<KvFormat>(
                    text, {{"auto", kAuto}, {"f16", kF16}, {"int8", kInt8}, {"int4", kInt4}});
              });
}

}  // namespace longreach::tools
