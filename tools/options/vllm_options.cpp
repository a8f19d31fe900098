#include "tools/options/vllm_options.h"

#include <fmt/core.h>

#include <stdexcept>

#include "tools/options/option_values.h"

namespace longreach::tools {
namespace {

struct VllmRefusal {
  std::string_view options;  // With spaces between them.
  std::string_view reason;
};

constexpr VllmRefusal kVllmRefusals[] = {
    {"--quantization -q", "a checkpoint's own format is read as it is. To convert one, use --weights"},
    {"--enable-lora --lora-modules --max-loras --max-lora-rank",
     "there is no LoRA. Merge the adapter into the checkpoint"},
    {"--chat-template", "the template is the checkpoint's. Put yours in its folder as chat_template.jinja"},
    {"--tokenizer --hf-overrides --rope-scaling",
     "all comes from the checkpoint. Change its files in a copy of its folder"},
    {"--ssl-keyfile --ssl-certfile --ssl-ca-certs --root-path --uds", "put a proxy in front for that"},
    {"--allowed-origins", "use --allow-origin, once for each"},
    {"--swap-space --cpu-offload-gb", "the KV cache spills by itself. Cap it with --ram and --disk"},
    {"--max-num-batched-tokens --block-size --no-enable-chunked-prefill",
     "a prompt is always read in pages of 256 tokens. Leave it out"},
    {"--speculative-config", "drafts come from the prompt, and from any --draft-model"},
    {"--distributed-executor-backend --enable-expert-parallel", "use --tp, and mpirun for several machines"},
    {"--limit-mm-per-prompt --mm-processor-kwargs", "bound images with --max-tiles and --max-body"},
    {"--download-dir", "set HF_HUB_CACHE instead"},
    {"--uvicorn-log-level", "use --log-level"},
    {"--seed", "send a seed in each request"},
};

bool is_among(std::string_view word, std::string_view words, char separator) {
  return fmt::format("{0}{1}{0}", separator, words).find(fmt::format("{0}{1}{0}", separator, word)) !=
         std::string::npos;
}

}  // namespace

void add_vllm_options(const Section& section, ServeCommand& command) {
  section.idle_flag("--enable-prefix-caching", "Accepted; it is on unless --no-store is given");
  section.flag("--no-enable-prefix-caching", "As --no-store", [&] {
    command.no_store = true;
    command.engine.keep_weights_from.reset();
  });
  section.idle_flag("--enable-chunked-prefill", "Accepted; it is always on");
  section.idle_flag("--enable-auto-tool-choice", "The same");
  section.idle_flag("--enable-prompt-tokens-details", "The same");
  section.idle_flag("--enable-log-requests", "Accepted; it is the default");
  section.flag("--no-enable-log-requests,--disable-uvicorn-access-log", "As --disable-log-requests",
               command.quiet_requests);
  section.idle_flag("--enforce-eager", "Accepted; nothing is compiled at the start");
  section.value("--tool-call-parser", "NAME", "Accepted; the form follows from the chat template", not_empty);
  section.value("--reasoning-parser", "NAME", "The same", not_empty);

  const auto only = [&](Text names, Text values, Text otherwise) {
    section.value(names, values, "Accepted", [=](Text text) {
      if (!is_among(text, values, '|'))
        throw std::invalid_argument(fmt::format("expected {}, found '{}'. {}", values, text, otherwise));
    });
  };
  only("--guided-decoding-backend,--structured-outputs-config.backend", "auto|xgrammar", "There is no other");
  only("--kv-cache-dtype", "auto", "Use --kv int8 for a smaller cache");
  only("--load-format", "auto|safetensors|gguf", "No other is read");
  only("--tokenizer-mode", "auto", "The tokenizer follows from the checkpoint's files");
  only("--generation-config", "auto", "Use --temperature, --top-p and the like for other defaults");
  only("--runner,--task", "auto|generate", "Use --embedder and --reranker for such models");
  only("--pipeline-parallel-size", "1", "Use --tp to split a model");
  only("--data-parallel-size", "1", "Start a server for each replica");
}

std::optional<std::string_view> vllm_refusal(std::string_view option) {
  for (const auto& [options, reason] : kVllmRefusals) {
    if (is_among(option, options, ' ')) return reason;
  }
  return std::nullopt;
}

}  // namespace longreach::tools
