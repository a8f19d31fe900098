#include "models/families/registry.h"

#include <gmock/gmock.h>

#include <array>
#include <nlohmann/json.hpp>

#include "models/json_file.h"
#include "tests/models/checkpoint/refusal.h"
#include "tests/support/temp_dir.h"

namespace longreach::models {
namespace {

using test::refusal;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

DecoderConfig read_text(const std::string& config, const std::string& generation_config = "") {
  const test::TempDir folder;
  std::optional<std::filesystem::path> generation;
  if (!generation_config.empty()) generation = folder.write("generation_config.json", generation_config);
  return read_config(folder.write("config.json", config), generation);
}

DecoderConfig read_llama(const std::string& keys, const std::string& generation_config = "") {
  return read_text("{" + keys + R"(, "model_type": "llama"})", generation_config);
}

void expect_rope(const std::string& keys, const std::vector<double>& expected) {
  const DecoderConfig config = read_llama(R"("head_dim": 16, "max_position_embeddings": 131072, )" + keys);
  const std::vector<double>& actual = config.layers.back().attention.rope.frequencies;
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) EXPECT_NEAR(actual[i] / expected[i], 1, 1e-6) << keys;
}

TEST(Config, ReadsSmolLM2) {
  const DecoderConfig config = read_llama(R"(
      "architectures": ["LlamaForCausalLM"], "attention_bias": false, "hidden_act": "silu", "hidden_size": 960,
      "intermediate_size": 2560, "max_position_embeddings": 8192, "num_attention_heads": 15,
      "num_hidden_layers": 32, "num_key_value_heads": 5, "rms_norm_eps": 1e-05, "rope_interleaved": false,
      "rope_scaling": null, "tie_word_embeddings": true, "torch_dtype": "bfloat16", "vocab_size": 49152)");
  EXPECT_EQ(config.vocabulary, 49152);
  EXPECT_EQ(config.hidden_size, 960);
  EXPECT_EQ(config.trained_length, 8192);
  EXPECT_EQ(config.norm_epsilon, 1e-5F);
  EXPECT_EQ(config.stored_type, kernels::DType::kBF16);
  EXPECT_EQ(config.head_tensor, "model.embed_tokens.weight");
  ASSERT_EQ(config.layers.size(), 32U);
  const LayerConfig& layer = config.layers[3];
  EXPECT_EQ(layer.attention.heads.query_heads, 15);
  EXPECT_EQ(layer.attention.heads.kv_heads, 5);
  EXPECT_EQ(layer.attention.heads.dim, 64);
  EXPECT_EQ(layer.mlp.intermediate_size, 2560);
  EXPECT_EQ(config.layer_prefix + "3." + layer.mlp.up.weight, "model.layers.3.mlp.up_proj.weight");
}

TEST(Config, AbsentKeysTakeTheDefaultsOfTransformers) {
  const DecoderConfig config = read_text(R"({"architectures": ["LlamaForCausalLM"], "head_dim": null})");
  EXPECT_EQ(config.vocabulary, 32000);
  EXPECT_EQ(config.hidden_size, 4096);
  EXPECT_EQ(config.trained_length, 2048);
  EXPECT_EQ(config.norm_epsilon, 1e-6F);
  EXPECT_EQ(config.stored_type, std::nullopt);
  EXPECT_EQ(config.head_tensor, "lm_head.weight");
  EXPECT_THAT(config.stop_tokens, ElementsAre(2));
  ASSERT_EQ(config.layers.size(), 32U);
  EXPECT_EQ(config.layers[0].attention.heads.kv_width(), 4096);
  EXPECT_EQ(config.layers[0].mlp.intermediate_size, 11008);
  EXPECT_DOUBLE_EQ(config.layers[0].attention.rope.frequencies.at(32), 0.01);
}

TEST(Config, Qwen2HasBiasesAndAnInactiveWindow) {
  const DecoderConfig config = read_text(R"({"model_type": "qwen2", "sliding_window": 32768})");
  EXPECT_EQ(config.vocabulary, 151936);
  EXPECT_EQ(config.trained_length, 32768);
  EXPECT_THAT(config.stop_tokens, IsEmpty());
  EXPECT_EQ(config.layers.at(5).attention.key.bias, "self_attn.k_proj.bias");
  EXPECT_FALSE(config.layers.back().attention.sliding_window);
}

// Those of a model of three layers, with 0 for none.
std::vector<std::int64_t> windows(const std::string& type, const std::string& keys) {
  std::vector<std::int64_t> found;
  const DecoderConfig config =
      read_text(R"({"num_hidden_layers": 3, "model_type": ")" + type + "\", " + keys + "}");
  found.reserve(config.layers.size());
  for (const LayerConfig& layer : config.layers) found.push_back(layer.attention.sliding_window.value_or(0));
  return found;
}

TEST(Config, SlidingWindowsGoToTheLayersThatTransformersGivesThem) {
  EXPECT_THAT(windows("mistral", R"("head_dim": 128)"), Each(4096));
  EXPECT_THAT(windows("mistral", R"("sliding_window": null)"), Each(0));
  const std::string on = R"("use_sliding_window": true, "sliding_window": 9, )";
  const std::string types = R"("layer_types": ["sliding_attention", "full_attention", "sliding_attention"])";
  for (const char* type : {"qwen2", "qwen3"}) {
    EXPECT_THAT(windows(type, on + R"("max_window_layers": 0)"), Each(9));
    EXPECT_THAT(windows(type, on + R"("max_window_layers": 2)"), ElementsAre(0, 0, 9));
    EXPECT_THAT(windows(type, on + R"("max_window_layers": 70)"), Each(0));
    EXPECT_THAT(windows(type, on + types), ElementsAre(9, 0, 9));
    EXPECT_THAT(refusal([&] { windows(type, types); }), HasSubstr("use_sliding_window is not set"));
  }
}

TEST(Config, EachFamilyRefusesByName) {
  const std::array<const char*, 3> cases[] = {
      {"mistral", R"("sliding_window": 0)", "sliding_window is 0"},
      {"mistral", R"("layer_types": ["full_attention"])", "one for each of the 3 layers"},
      {"qwen2", R"("use_sliding_window": true, "max_window_layers": -1)", "max_window_layers is -1"},
      {"qwen3", R"("layer_types": ["full_attention", "full_attention", "linear_attention"])", "only full_"},
      {"qwen3", R"("attention_bias": true)", "attention_bias is true"},
      {"internlm2", R"("head_dim": 128)", "bias is not set"},
      {"internlm2", R"("bias": false, "sliding_window": 9)", "sliding_window is 9"},
      {"granite", R"("attention_bias": true)", "attention_bias is true"},
      {"granitemoehybrid", R"("layer_types": ["mamba"])", "Mamba layers are not supported"},
      {"granite", R"("residual_multiplier": 0)", "residual_multiplier is 0"},
      {"smollm3", R"("mlp_bias": true)", "mlp_bias is true"},
      {"smollm3", R"("no_rope_layers": [1, 0])", "one for each of the 3 layers"},
      {"smollm3", R"("no_rope_layer_interval": 0)", "no_rope_layer_interval is 0"},
  };
  for (const auto& item : cases) EXPECT_THAT(refusal([&] { windows(item[0], item[1]); }), HasSubstr(item[2]));
}

TEST(Config, Qwen3HeadsDoNotFollowFromTheHiddenSize) {
  const DecoderConfig config = read_text(R"({"model_type": "qwen3", "hidden_size": 1000})");
  EXPECT_EQ(config.layers.at(5).attention.heads.dim, 128);
  EXPECT_EQ(config.layers.at(5).attention.key_norm, "self_attn.k_norm.weight");
}

TEST(Config, ALayerWithoutRopeStaysSoUnderAnotherBase) {
  DecoderConfig config = read_text(R"({"model_type": "smollm3"})");
  EXPECT_FALSE(stretches_rope(config));
  change_rope(config, 1e4, 0.5);
  ASSERT_EQ(config.layers.size(), 36U);
  for (std::size_t i = 0; i < config.layers.size(); ++i)
    EXPECT_EQ(config.layers[i].attention.rope.frequencies.front(), i % 4 == 3 ? 0 : 0.5) << i;
}

TEST(Config, ARefusedArchitectureNamesAModelThatWorks) {
  EXPECT_THAT(refusal([] { read_text(R"({"model_type": "mamba"})"); }),
              HasSubstr("Try ibm-granite/granite-3.3-2b-instruct"));
}

TEST(Config, ReadsPublishedConfigs) {
  const std::filesystem::path folder = std::filesystem::path(LONGREACH_SHARED_DATA) / "checkpoints";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "published configs are not at " << folder;
  struct Published {
    const char* name;
    std::int64_t layers, hidden_size, query_heads, kv_heads, intermediate_size, vocabulary, trained_length;
    const char* head_tensor;
  };
  const Published models[] = {
      {"Mistral-7B-Instruct-v0.2", 32, 4096, 32, 8, 14336, 32000, 32768, "lm_head.weight"},
      {"Qwen3", 36, 2560, 32, 8, 9728, 151936, 40960, "model.embed_tokens.weight"},
      {"InternVL2-2B", 24, 2048, 16, 8, 8192, 92553, 32768, "output.weight"},
      {"InternVL-Chat-V1-5", 48, 6144, 48, 8, 16384, 92553, 32768, "output.weight"},
  };
  for (const Published& model : models) {
    SCOPED_TRACE(model.name);
    const nlohmann::json file = read_json(folder / model.name / "config.json");
    const DecoderConfig config = read_text(file.value("llm_config", file).dump());
    ASSERT_EQ(std::ssize(config.layers), model.layers);
    EXPECT_EQ(config.hidden_size, model.hidden_size);
    EXPECT_EQ(config.vocabulary, model.vocabulary);
    EXPECT_EQ(config.trained_length, model.trained_length);
    EXPECT_EQ(config.head_tensor, model.head_tensor);
    const LayerConfig& layer = config.layers.back();
    EXPECT_THAT(layer.attention.heads, FieldsAre(model.query_heads, model.kv_heads, 128));
    EXPECT_EQ(layer.mlp.intermediate_size, model.intermediate_size);
    EXPECT_DOUBLE_EQ(layer.attention.rope.frequencies.at(32), 1e-3);  // All have a theta of a million.
    EXPECT_FALSE(layer.attention.sliding_window);
  }
}

TEST(Config, SamplingDefaultsComeFromTheGenerationConfig) {
  const auto read = [](const char* generation) { return read_llama(R"("top_k": 50)", generation).sampling; };
  EXPECT_THAT(read(""), FieldsAre(1, 0, std::nullopt, 1, 0));
  EXPECT_THAT(
      read(R"({"top_p": 0.75, "top_k": 20, "temperature": 0.5, "repetition_penalty": 1.25, "min_p": 0.125})"),
      FieldsAre(0.75, 20, 0.5F, 1.25, 0.125));
  EXPECT_THAT(read(R"({"top_p": null, "top_k": -1, "do_sample": true, "repetition_penalty": 0})"),
              FieldsAre(1, 0, std::nullopt, 1, 0));
  EXPECT_THAT(read(R"({"do_sample": false, "temperature": 0.5, "repetition_penalty": 2})"),
              FieldsAre(1, 0, 0.0F, 2, 0));
  EXPECT_GT(read(R"({"top_p": 0})").top_p, 0);
  EXPECT_THAT(refusal([&] { read(R"({"top_k": "20"})"); }), HasSubstr("top_k is \"20\""));
}

TEST(Config, StopTokensComeFromBothFiles) {
  EXPECT_THAT(read_llama(R"("eos_token_id": 7)", R"({"eos_token_id": [9, 7, 0]})").stop_tokens,
              ElementsAre(7, 9, 0));
  EXPECT_THAT(read_llama(R"("dtype": "float16")", R"({"eos_token_id": 9})").stop_tokens, ElementsAre(9));
  EXPECT_THAT(read_llama(R"("eos_token_id": null)").stop_tokens, IsEmpty());
}

// The expected frequencies are LlamaRotaryEmbedding's inv_freq in transformers 5.27.
TEST(Rope, DefaultMatchesTransformersInEverySpelling) {
  const std::vector<double> expected = {1,           0.1939228,    0.03760603,   0.007292665,
                                        0.001414213, 0.0002742482, 5.318296e-05, 1.031339e-05};
  expect_rope(R"("rope_theta": 500000)", expected);
  expect_rope(R"("rope_parameters": {"rope_type": "default", "rope_theta": 5e5})", expected);
  expect_rope(R"("rope_theta": 1e4, "rope_scaling": {}, "rope_parameters": {"rope_theta": 5e5})", expected);
}

TEST(Rope, LinearMatchesTransformersInEverySpelling) {
  const std::vector<double> expected = {0.25,         0.04848069,   0.009401508,  0.001823166,
                                        0.0003535534, 6.856205e-05, 1.329574e-05, 2.578346e-06};
  expect_rope(R"("rope_theta": 5e5, "rope_scaling": {"type": "linear", "factor": 4})", expected);
  expect_rope(R"("rope_theta": 5e5, "rope_scaling": {"rope_type": "linear", "factor": 4})", expected);
  expect_rope(R"("rope_parameters": {"rope_type": "linear", "factor": 4, "rope_theta": 5e5})", expected);
}

TEST(Rope, Llama3MatchesTransformersInEverySpelling) {
  const std::vector<double> expected = {1,           0.1939228,    0.03760603,  0.007292665,
                                        0.000524846, 3.428102e-05, 6.64787e-06, 1.289173e-06};
  const std::string scaling = R"("rope_type": "llama3", "factor": 8, "low_freq_factor": 1,
      "high_freq_factor": 4, "original_max_position_embeddings": 8192})";
  expect_rope(R"("rope_theta": 5e5, "rope_scaling": {)" + scaling, expected);
  expect_rope(R"("rope_parameters": {"rope_theta": 5e5, )" + scaling, expected);
}

TEST(Rope, YarnMatchesTransformersInEverySpelling) {
  const std::vector<double> expected = {1,          0.1939228,    0.03760603,   0.007292665,
                                        0.00106066, 0.0001371241, 1.329574e-05, 2.578346e-06};
  const std::string scaling = R"("factor": 4, "original_max_position_embeddings": 32768})";
  expect_rope(R"("rope_theta": 5e5, "rope_scaling": {"type": "yarn", )" + scaling, expected);
  expect_rope(R"("rope_parameters": {"rope_theta": 5e5, "rope_type": "yarn", )" + scaling, expected);

  const DecoderConfig config =
      read_llama(R"("max_position_embeddings": 40960, "rope_scaling": {"type": "yarn", )" + scaling);
  EXPECT_EQ(config.trained_length, 131072);
  EXPECT_NEAR(config.layers[0].attention.rope.scale, 1.1386294, 1e-6);
}

TEST(Rope, DynamicScalesNeitherTheFrequenciesNorTheTrainedLength) {
  const DecoderConfig plain = read_llama(R"("rope_theta": 5e5)");
  for (const char* keys :
       {R"("rope_theta": 5e5, "rope_scaling": {"type": "dynamic", "factor": 2})",
        R"("rope_parameters": {"rope_type": "dynamic", "factor": 2, "rope_theta": 5e5})"}) {
    const DecoderConfig config = read_llama(keys);
    EXPECT_EQ(config.layers[0].attention.rope.frequencies, plain.layers[0].attention.rope.frequencies);
    EXPECT_EQ(config.trained_length, plain.trained_length);
  }
}

TEST(Rope, DualChunkAttentionDoesNotLengthenTheTraining) {
  const auto read = [](const std::string& chunks, const std::string& more = "") {
    return read_llama(more + R"("max_position_embeddings": 900000, "dual_chunk_attention_config": )" + chunks)
        .trained_length;
  };
  EXPECT_EQ(read(R"({"chunk_size": 16384, "original_max_position_embeddings": 32768})"), 32768);
  EXPECT_EQ(read(R"({"chunk_size": 16384, "local_size": 512})"), 16384);
  EXPECT_EQ(read(R"({"chunk_size": 2000000})"), 900000);
  EXPECT_EQ(read("null"), 900000);
  EXPECT_EQ(
      read(R"({"chunk_size": 16384})",
           R"("rope_scaling": {"type": "yarn", "factor": 2, "original_max_position_embeddings": 16384},)"),
      32768);
}

TEST(Config, ReadsOtherSpellingsOfTheSameValues) {
  const DecoderConfig config = read_llama(R"("hidden_act": "swish", "max_position_embeddings": 4096.0,
      "vocab_size": 3e4, "eos_token_id": [7.0], "per_layer_config": {})");
  EXPECT_EQ(config.trained_length, 4096);
  EXPECT_EQ(config.vocabulary, 30000);
  EXPECT_THAT(config.stop_tokens, ElementsAre(7));
}

TEST(Config, RefusesByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("architectures": ["LlamaForSequenceClassification"])", "architectures is [\"LlamaForSequence"},
      {R"("rope_scaling": {"type": "longrope", "factor": 2})", "rope_scaling.long_factor is not set"},
      {R"("rope_scaling": {"type": "axial"})", "rope_scaling.type is \"axial\""},
      {R"("rope_scaling": {"type": "dynamic"})", "rope_scaling.factor is not set"},
      {R"("rope_theta": 1, "rope_scaling": {"type": "yarn", "factor": 2})", "rope_theta is 1"},
      {R"("rope_parameters": {"sliding_attention": {"rope_theta": 1e6}})",
       "rope_parameters.sliding_attention"},
      {R"("rope_parameters": {"rope_type": "yarn"})", "rope_parameters.factor is not set"},
      {R"("rope_parameters": {"rope_type": "linear"})", "rope_parameters.factor is not set"},
      {R"("rope_parameters": {"full_attention": {"rope_theta": 1e6}})", "rope_parameters.full_attention"},
      {R"("rope_parameters": {"partial_rotary_factor": 0.5})", "partial_rotary_factor is 0.5"},
      {R"("partial_rotary_factor": 0.25)", "partial_rotary_factor is 0.25"},
      {R"("rope_scaling": "linear")", "expected an object"},
      {R"("rope_interleaved": true)", "rope_interleaved is true"},
      {R"("rope_theta": 0)", "rope_theta is 0"},
      {R"("attention_bias": true)", "attention_bias is true"},
      {R"("mlp_bias": true)", "mlp_bias is true"},
      {R"("is_causal": false)", "is_causal is false"},
      {R"("hidden_act": "gelu\u001b[2J")", "hidden_act is \"gelu"},
      {R"("quantization_config": {"quant_method": "bitsandbytes"})", "--weights int8"},
      {R"("quantization_config": {"quant_method": "awq", "version": "GEMV"})", "version is \"GEMV\""},
      {R"("quantization_config": {"quant_method": "gptq", "bits": 3})", "bits is 3"},
      {R"("quantization_config": {"quant_method": "gptq", "group_size": 0})", "group_size is 0"},
      {R"("quantization_config": {"quant_method": "gptq", "format": "marlin"})", "format is \"marlin\""},
      {R"("quantization": {"bits": 4})", "only AWQ, GPTQ, FP8 and MXFP4"},
      {R"("sliding_window": 4096)", "sliding_window is 4096"},
      {R"("layer_types": ["full_attention", "sliding_attention"])", "layer_types is"},
      {R"("head_dim": 72)", "head size of 72"},
      {R"("head_dim": 1024)", "head size of 1024"},
      {R"("hidden_size": 3200)", "head size of 100"},
      {R"("hidden_size": 4100)", "hidden_size is 4100"},
      {R"("num_key_value_heads": 5)", "num_key_value_heads is 5"},
      {R"("num_attention_heads": 0)", "num_attention_heads is 0"},
      {R"("num_hidden_layers": -1)", "num_hidden_layers is -1"},
      {R"("num_hidden_layers": 18446744073709551615)", "expected a whole number from 1 to 1024"},
      {R"("vocab_size": "32000")", "vocab_size is \"32000\""},
      {R"("intermediate_size": 1.5)", "intermediate_size is 1.5"},
      {R"("rms_norm_eps": 1e300)", "rms_norm_eps is 1e+300"},
      {R"("rope_theta": NaN)", "rope_theta is NaN"},
      {R"("vocab_size": -Infinity)", "vocab_size is -Infinity"},
      {R"("vocab_size": 1e30)", "vocab_size is 1e+30"},
      {R"("per_layer_config": {"1": {"intermediate_size": 8}})", "per_layer_config is"},
      {R"("tie_word_embeddings": "yes")", "expected true or false"},
      {R"("eos_token_id": [2, 32000])", "eos_token_id is [2,32000]"},
  };
  for (const auto& item : cases)
    EXPECT_THAT(refusal([&] { read_llama(item.first); }), HasSubstr(item.second));
  EXPECT_THAT(refusal([] { read_text(R"({"model_type": "gpt2"})"); }), HasSubstr("model_type is \"gpt2\""));
  EXPECT_THAT(refusal([] { read_text("{}"); }), HasSubstr("model_type is not set"));
}

TEST(Config, IgnoresAWindowThatIsSwitchedOff) {
  EXPECT_EQ(read_llama(R"("sliding_window": 4096, "use_sliding_window": false)").layers.size(), 32U);
}

TEST(JsonFile, ReadsAByteOrderMarkAndCrlf) {
  EXPECT_EQ(read_text("\xEF\xBB\xBF{\r\n\"model_type\": \"llama\",\r\n\"vocab_size\": 9}\r\n").vocabulary, 9);
}

TEST(JsonFile, ReadsTheFloatsThatOnlyPythonWrites) {
  const nlohmann::json read =
      parse_json(R"({"NaN": "\" Infinity", "limits": [-Infinity,Infinity, NaN], "b": -1})", "file");
  EXPECT_EQ(read, nlohmann::json::parse(R"({"NaN": "\" Infinity", "b": -1,
      "limits": [{"__float__": "-Infinity"}, {"__float__": "Infinity"}, {"__float__": "NaN"}]})"));
  EXPECT_EQ(read_llama(R"("time_step_limit": [0.0, Infinity], "vocab_size": 9)").vocabulary, 9);
  EXPECT_THAT(refusal([] { read_text("{\"a\": NaN,\n\"b\": Infinityy}"); }), HasSubstr("at line 2"));
}

TEST(JsonFile, NamesWhatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "config.json is cut off"},
      {R"({"model_type": "lla)", "config.json is cut off"},
      {"{\n\n\x1b[2J}", "config.json is not valid JSON at line 3"},
      {"[1]", "does not hold a JSON object"},
      {R"({"a": 1e999})", "number that is too large"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
  };
  for (const auto& item : cases) EXPECT_THAT(refusal([&] { read_text(item.first); }), HasSubstr(item.second));
}

TEST(JsonFile, LimitsNestingButNotBracketsInStrings) {
  const auto nested = [](int depth) { return "\"a\": " + std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_EQ(read_llama(nested(63)).hidden_size, 4096);
  EXPECT_THAT(refusal([&] { read_llama(nested(64)); }), HasSubstr("limit of 64 levels"));
  EXPECT_EQ(read_llama(R"("a": "\")" + std::string(100, '[') + "\"").hidden_size, 4096);
}

TEST(JsonFile, LimitsSize) {
  const test::TempDir folder;
  const auto file = folder.write("config.json", "{}");
  std::filesystem::resize_file(file, (128 << 20) + 1);
  EXPECT_THAT(refusal([&] { read_config(file, std::nullopt); }), HasSubstr("128 MiB"));
}

}  // namespace
}  // namespace longreach::models
