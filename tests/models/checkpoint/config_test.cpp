#include "models/checkpoint/config.h"

#include <gmock/gmock.h>

#include "tests/models/checkpoint/refusal.h"
#include "tests/support/temp_dir.h"

namespace longreach::models {
namespace {

using test::refusal;
using ::testing::ElementsAre;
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
  const std::vector<double>& actual = config.layers.back().rope_frequencies;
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
  EXPECT_EQ(config.width, 960);
  EXPECT_EQ(config.trained_length, 8192);
  EXPECT_EQ(config.norm_epsilon, 1e-5F);
  EXPECT_EQ(config.stored_type, kernels::DType::kBF16);
  EXPECT_EQ(config.head_tensor, "model.embed_tokens.weight");
  ASSERT_EQ(config.layers.size(), 32U);
  const LayerConfig& layer = config.layers[3];
  EXPECT_EQ(layer.heads.query_heads, 15);
  EXPECT_EQ(layer.heads.kv_heads, 5);
  EXPECT_EQ(layer.heads.dim, 64);
  EXPECT_EQ(layer.mlp_width, 2560);
  EXPECT_EQ(layer.tensors.up, "model.layers.3.mlp.up_proj.weight");
}

TEST(Config, AbsentKeysTakeTheDefaultsOfTransformers) {
  const DecoderConfig config = read_text(R"({"architectures": ["LlamaForCausalLM"], "head_dim": null})");
  EXPECT_EQ(config.vocabulary, 32000);
  EXPECT_EQ(config.width, 4096);
  EXPECT_EQ(config.trained_length, 2048);
  EXPECT_EQ(config.norm_epsilon, 1e-6F);
  EXPECT_EQ(config.stored_type, std::nullopt);
  EXPECT_EQ(config.head_tensor, "lm_head.weight");
  EXPECT_THAT(config.stop_tokens, ElementsAre(2));
  ASSERT_EQ(config.layers.size(), 32U);
  EXPECT_EQ(config.layers[0].heads.kv_width(), 4096);
  EXPECT_EQ(config.layers[0].mlp_width, 11008);
  EXPECT_DOUBLE_EQ(config.layers[0].rope_frequencies.at(32), 0.01);
}

TEST(Config, Qwen2HasBiasesAndAnInactiveWindow) {
  const DecoderConfig config = read_text(R"({"model_type": "qwen2", "sliding_window": 32768})");
  EXPECT_EQ(config.vocabulary, 151936);
  EXPECT_EQ(config.trained_length, 32768);
  EXPECT_THAT(config.stop_tokens, IsEmpty());
  EXPECT_EQ(config.layers.at(5).tensors.key_bias, "model.layers.5.self_attn.k_proj.bias");
  EXPECT_THAT(refusal([] { read_text(R"({"model_type": "qwen2", "use_sliding_window": true})"); }),
              HasSubstr("use_sliding_window is true"));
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

TEST(Config, RefusesByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("architectures": ["LlamaForSequenceClassification"])", "architectures is [\"LlamaForSequence"},
      {R"("rope_scaling": {"type": "dynamic", "factor": 2})", "rope_scaling.type is \"dynamic\""},
      {R"("rope_parameters": {"rope_type": "yarn"})", "rope_parameters.rope_type is \"yarn\""},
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
      {R"("quantization_config": {"quant_method": "awq"})",
       "quantization_config is {\"quant_method\":\"awq\"}"},
      {R"("sliding_window": 4096)", "sliding_window is 4096"},
      {R"("layer_types": ["full_attention", "sliding_attention"])", "layer_types is"},
      {R"("head_dim": 72)", "head size of 72"},
      {R"("head_dim": 512)", "head size of 512"},
      {R"("hidden_size": 3200)", "head size of 100"},
      {R"("hidden_size": 4100)", "hidden_size is 4100"},
      {R"("num_key_value_heads": 5)", "num_key_value_heads is 5"},
      {R"("num_attention_heads": 0)", "num_attention_heads is 0"},
      {R"("num_hidden_layers": -1)", "num_hidden_layers is -1"},
      {R"("num_hidden_layers": 18446744073709551615)", "expected a whole number from 1 to 1024"},
      {R"("vocab_size": "32000")", "vocab_size is \"32000\""},
      {R"("intermediate_size": 1.5)", "intermediate_size is 1.5"},
      {R"("rms_norm_eps": 1e300)", "rms_norm_eps is 1e+300"},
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
  EXPECT_EQ(read_llama(nested(63)).width, 4096);
  EXPECT_THAT(refusal([&] { read_llama(nested(64)); }), HasSubstr("limit of 64 levels"));
  EXPECT_EQ(read_llama(R"("a": "\")" + std::string(100, '[') + "\"").width, 4096);
}

TEST(JsonFile, LimitsSize) {
  const test::TempDir folder;
  const auto file = folder.write("config.json", "{}");
  std::filesystem::resize_file(file, (128 << 20) + 1);
  EXPECT_THAT(refusal([&] { read_config(file, std::nullopt); }), HasSubstr("128 MiB"));
}

}  // namespace
}  // namespace longreach::models
