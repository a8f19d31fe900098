#include "tools/options/infllm_config.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>
#include <optional>
#include <stdexcept>

#include "engine/options.h"
#include "tools/options/option_values.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

// InfLLM's own are under 400 bytes.
constexpr std::size_t kMaxBytes = 64 << 10;

// The file's values by their keys, as in "model.path". Each is taken out as it is used.
class Keys {
 public:
  explicit Keys(const std::string& text) {
    if (text.size() > kMaxBytes) throw std::invalid_argument("it is larger than the limit of 64 KiB");
    try {
      add(YAML::Load(text), "");
    } catch (const YAML::Exception& error) {
      throw std::invalid_argument(fmt::format("line {} is not YAML: {}", error.mark.line + 1, error.msg));
    }
  }

  std::optional<std::string> text(const std::string& key) {
    auto entry = values_.extract(key);
    if (!entry || entry.mapped().IsNull()) return std::nullopt;
    if (!entry.mapped().IsScalar()) throw std::invalid_argument(key + ": expected one value");
    return entry.mapped().Scalar();
  }

  std::optional<std::int64_t> count(const std::string& key, std::int64_t most = kMaxTokens) {
    const std::optional<std::string> value = text(key);
    try {
      return value ? std::optional(count_between(*value, 0, most)) : std::nullopt;
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(fmt::format("{}: {}", key, error.what()));
    }
  }

  std::vector<std::string> unused() const {
    std::vector<std::string> keys;
    keys.reserve(values_.size());
    for (const auto& [key, value] : values_)
      keys.push_back(key.substr(key.starts_with(kModel) ? kModel.size() : 0));
    return keys;
  }

 private:
  static constexpr std::string_view kModel = "model.";

  void add(const YAML::Node& map, std::string_view prefix) {
    if (!map.IsMap())
      throw std::invalid_argument("expected keys and values, with the model's under 'model:'");
    for (const auto& entry : map) {
      const std::string key = fmt::format("{}{}", prefix, lower_ascii(entry.first.Scalar()));
      if (key == "model") {
        add(entry.second, kModel);
      } else if (!values_.emplace(key, entry.second).second) {
        throw std::invalid_argument(key + " is given twice");
      }
    }
  }

  std::map<std::string, YAML::Node> values_;
};

enum class Kind { kRetrieving, kStreaming, kDense };

Kind kind_of(const std::string& type) {
  using enum Kind;
  try {
    return one_of<Kind>(lower_ascii(type), {{"inf-llm", kRetrieving},
                                            {"stream-llm", kStreaming},
                                            {"infinite-lm", kStreaming},
                                            {"origin", kDense}});
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("model.type: {}", error.what()));
  }
}

InfLlmConfig translate(Keys keys) {
  InfLlmConfig config;
  const auto set = [&](const char* option, const auto& value) {
    if (value) config.options.emplace_back(option, fmt::format("{}", *value));
  };
  std::string rounded;
  // Down, since a file may fill the trained length to the token.
  const auto set_length = [&](const char* option, std::optional<std::int64_t> tokens, std::int64_t step) {
    if (tokens && *tokens % step != 0) {
      const std::int64_t given = *std::exchange(tokens, std::max(step, *tokens / step * step));
      rounded += fmt::format("; {} tokens become {} {}", given, option, *tokens);
    }
    set(option, tokens);
  };
  const Kind kind = kind_of(keys.text("model.type").value_or("inf-llm"));
  set("--model", keys.text("model.path"));
  set("--rope-base", keys.text("model.base"));
  set("--rope-scale", keys.text("model.distance_scale"));
  // InfLLM spells no limit as the largest 32-bit number.
  std::optional<std::int64_t> limit = keys.count("max_len", std::int64_t{1} << 62);
  if (limit > kMaxTokens) limit.reset();
  set("--max-model-len", limit);

  if (kind == Kind::kDense) {
    config.options.emplace_back("--attention", "dense");
    set("--trained-length", limit);  // So that no position is folded.
  } else {
    const std::optional<std::int64_t> sinks = keys.count("model.n_init");
    const std::optional<std::int64_t> window = keys.count("model.n_local");
    set_length("--sinks", sinks, kTokensPerBlock);
    set_length("--window", window, kTokensPerPage);
    if (kind == Kind::kStreaming) {
      config.options.insert(config.options.end(), {{"--budget", "0"}, {"--dense-until", "0"}});
    } else {
      const std::optional<std::int64_t> block = keys.count("model.block_size");
      const auto in_tokens = [&](const std::string& key) {
        const std::optional<std::int64_t> blocks = keys.count(key);
        if (blocks && !block) throw std::invalid_argument(key + " needs model.block_size");
        return blocks ? std::optional(*blocks * *block) : std::nullopt;
      };
      set_length("--budget", in_tokens("model.topk"), kTokensPerBlock);
      // InfLLM keeps the sinks and the window on the GPU besides those blocks.
      if (const std::optional<std::int64_t> cached = in_tokens("model.max_cached_block")) {
        const std::int64_t tokens = *cached + sinks.value_or(0) + window.value_or(0) + kTokensPerPage;
        set("--cache-max-entry-count", std::optional((tokens + kCacheEntryTokens - 1) / kCacheEntryTokens));
      }
    }
  }
  const std::vector<std::string> unused = keys.unused();
  config.note = fmt::format(
      "{}{}{}.",
      kind == Kind::kRetrieving
          ? "Blocks are selected by sketches of their keys, not by InfLLM's rule"
          : "The prompt and the reading of long texts are longreach's own, not InfLLM's",
      rounded, unused.empty() ? "" : fmt::format("; these keys have no effect: {}", fmt::join(unused, ", ")));
  return config;
}

}  // namespace

InfLlmConfig read_infllm_config(const Document& file) {
  try {
    return translate(Keys(file.text));
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("{}: {}", file.name, error.what()));
  }
}

}  // namespace longreach::tools
