#include "models/encoder/text_encoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "models/error.h"

namespace longreach::models {
namespace {

using kernels::ConstMatrix;
using kernels::DType;
using kernels::kPageTokens;
using kernels::Matrix;

// A pass is as many texts as fit in a page of rows, or else one text.
std::int64_t most_pass_rows(const TextEncoderConfig& config) { return std::max(kPageTokens, config.length); }

// Calls visit(first, count) for the fewest runs of at most a page. They are even, as a short one is slow.
template <class Visit>
void for_each_run(std::int64_t rows, const Visit& visit) {
  const std::int64_t step = kernels::ceil_div(rows, kernels::ceil_div(rows, kPageTokens));
  for (std::int64_t first = 0; first < rows; first += step) visit(first, std::min(step, rows - first));
}

// The tensors that the host reads.
struct HostTensors {
  HostTensors(const TextEncoderConfig& config, const TensorFiles& files) {
    const auto table = [&](const std::string& name, std::int64_t rows) {
      return &files.require(name, std::array{rows, config.hidden_size});
    };
    words = table(config.word_table, config.vocabulary);
    positions = table(config.position_table, config.positions);
    types = table(config.type_table, config.token_types);
    if (!config.reranks()) return;
    classifier = table(config.classifier.weight, 1);
    classifier_bias = &files.require(config.classifier.bias, std::array<std::int64_t, 1>{1});
  }

  const TensorInfo* words = nullptr;
  const TensorInfo* positions = nullptr;
  const TensorInfo* types = nullptr;
  const TensorInfo* classifier = nullptr;
  const TensorInfo* classifier_bias = nullptr;
};

// Fills `out` with the elements from `first` on.
void read_floats(const TensorFiles& files, const TensorInfo& tensor, std::int64_t first,
                 std::span<float> out) {
  const std::span<std::byte> bytes = std::as_writable_bytes(out).first(out.size() * size_of(tensor.type));
  files.read(tensor, first * size_of(tensor.type), bytes);
  if (tensor.type == DType::kF32) return;
  // From the end, so that no element is overwritten before it is widened.
  kernels::with_float_type(tensor.type, [&](auto type) {
    for (std::int64_t i = std::ssize(out) - 1; i >= 0; --i)
      out[i] = kernels::load_element(type, bytes.data(), i);
  });
}

std::int64_t used_token_types(const TextEncoderConfig& config) {
  return std::min<std::int64_t>(config.token_types, 2);
}

// Appends the mean of the rows, scaled to a length of 1.
void append_direction(ConstMatrix rows, std::vector<float>& results) {
  std::vector<float> sums(rows.cols);
  for (std::int64_t row = 0; row < rows.rows; ++row)
    std::transform(sums.begin(), sums.end(), rows.row(row), sums.begin(), std::plus());
  const double norm = std::sqrt(std::inner_product(sums.begin(), sums.end(), sums.begin(), 0.0));
  for (const float sum : sums) results.push_back(static_cast<float>(sum / std::max(norm, 1e-12)));
}

}  // namespace

TextEncoder::Network::Network(const TextEncoderConfig& config, const Placement& placement) {
  const std::int64_t size = config.hidden_size;
  WeightBuilder builder(placement, tensors);
  embedding_norm.emplace(builder, config.embedding_norm, size, config.norm_epsilon);
  if (config.reranks()) {
    pooler = Linear::row_parallel(
        builder, {.names = config.pooler, .size = size, .own = {0, size}, .kind = MatrixKind::kExact}, size);
  }
  while (std::ssize(layers) < config.layers) {
    builder.prefix = config.layer_prefix + std::to_string(layers.size()) + '.';
    layers.emplace_back(builder, config.layer, Layer::Options{size, config.norm_epsilon});
  }
}

TextEncoder::Workspace::Workspace(const TextEncoderConfig& config, kernels::Arena& arena) {
  const kernels::HeadShape heads = padded_heads(config.layer.attention.heads);
  const std::int64_t width = heads.query_width();
  const std::int64_t intermediate_size = config.layer.mlp.intermediate_size;
  limits = {kPageTokens, std::max(width, intermediate_size), std::max(3 * width, intermediate_size), heads};

  const std::int64_t rows = most_pass_rows(config);
  residual = arena.matrix(rows, config.hidden_size);
  projected = arena.skewed_matrix(rows, 3 * width);
  attended = arena.skewed_matrix(rows, width);
  peak = arena.matrix(rows, heads.query_heads);
  total = arena.matrix(rows, heads.query_heads);
  intermediate = arena.skewed_matrix(kPageTokens, intermediate_size);
  page_bytes = kernels::kPageBlocks * heads.kv_heads * kernels::block_bytes(heads.dim);
  blocks = arena.take(kernels::ceil_div(rows, kPageTokens) * page_bytes);
  angles = arena.matrix(kPageTokens + 1, heads.dim);
}

void TextEncoder::check(const TextEncoderConfig& config, const TensorFiles& files) {
  const HostTensors on_host(config, files);
  check_tensors(Network(config, {}).tensors, files);
}

TextEncoder::Bytes TextEncoder::bytes(const TextEncoderConfig& config, const kernels::Footprint& device,
                                      DType type) {
  kernels::Arena counter;
  const Network network(config, {.type = type, .device = &device, .arena = &counter});
  const Workspace space(config, counter);
  const std::int64_t rows = config.length + used_token_types(config) + 1 + most_pass_rows(config);
  // The loader's buffers are gone before the host's rows are read.
  const std::int64_t row_bytes = config.hidden_size * std::int64_t{sizeof(float)};
  return {counter.used(), std::max(rows * row_bytes, load_buffer_bytes(std::nullopt)), space.limits};
}

TextEncoder::TextEncoder(const TextEncoderConfig& config, const TensorFiles& files, kernels::Device& device,
                         DType type)
    : config_(config),
      files_(files),
      words_(*HostTensors(config, files).words),
      heads_(padded_heads(config.layer.attention.heads)),
      device_(device),
      arena_(device, bytes(config, device, type).device),
      network_(config, {.type = type, .device = &device, .arena = &arena_}),
      space_(config, arena_) {
  device.reserve(space_.limits);
  load_tensors(network_.tensors, files, device, [](const Loaded&) {});

  // Angles of zero leave queries and keys as they are. The scale makes up for a head's padding.
  const double padding =
      static_cast<double>(heads_.dim) / static_cast<double>(config.layer.attention.heads.dim);
  const std::vector<float> angles =
      kernels::rope_table(RopeConfig::none(heads_.dim).frequencies, 1, std::pow(padding, 0.25));
  copy_now(device, space_.angles.data, angles.data(), angles.size() * sizeof(float));

  const HostTensors tensors(config, files);
  const auto read_rows = [&](const TensorInfo& tensor, std::int64_t first, std::int64_t count) {
    std::vector<float> values(count * config.hidden_size);
    read_floats(files, tensor, first * config.hidden_size, values);
    return values;
  };
  positions_ = read_rows(*tensors.positions, config.first_position, config.length);
  types_ = read_rows(*tensors.types, 0, used_token_types(config));
  if (tensors.classifier != nullptr) {
    classifier_ = read_rows(*tensors.classifier, 0, 1);
    read_floats(files, *tensors.classifier_bias, 0, {&classifier_bias_, 1});
  }
  staged_.resize(most_pass_rows(config) * config.hidden_size);
}

std::vector<float> TextEncoder::encode(std::span<const EncoderInput> inputs) {
  for (const EncoderInput& input : inputs) check_input(input);
  std::vector<float> results;
  results.reserve(inputs.size() * config_.outputs());
  while (!inputs.empty()) {
    std::size_t count = 1;
    for (std::int64_t rows = std::ssize(inputs[0].tokens); count < inputs.size(); ++count) {
      rows += std::ssize(inputs[count].tokens);
      if (rows > kPageTokens) break;
    }
    const Pass texts = inputs.first(count);
    inputs = inputs.subspan(count);

    const bool pools_first = config_.pooling == TextEncoderConfig::Pooling::kFirstToken;
    Matrix rows = embed(texts);
    for (const Layer& layer : network_.layers)
      rows = run_layer(layer, texts, rows, pools_first && &layer == &network_.layers.back());
    pool(texts, rows, results);
  }
  if (!std::ranges::all_of(results, [](float value) { return std::isfinite(value); })) {
    throw ModelError(
        "The text encoder's result is not finite.\nIts weights may be damaged: download them again.");
  }
  return results;
}

void TextEncoder::check_input(const EncoderInput& input) const {
  if (input.tokens.empty() || std::ssize(input.tokens) > config_.length) {
    throw std::invalid_argument(fmt::format("an encoder's input: expected 1 to {} tokens, found {}",
                                            config_.length, input.tokens.size()));
  }
  for (const Token token : input.tokens) {
    if (token >= 0 && token < config_.vocabulary) continue;
    throw std::invalid_argument(
        fmt::format("an encoder's input: expected ids below {}, found {}", config_.vocabulary, token));
  }
  if (input.second_segment && config_.token_types < 2)
    throw std::invalid_argument("an encoder's input has a second segment, but the model has one token type");
}

Matrix TextEncoder::embed(Pass texts) {
  const std::int64_t size = config_.hidden_size;
  std::int64_t count = 0;
  for (const auto& [tokens, second_segment, cut] : texts) {
    for (std::int64_t i = 0; i < std::ssize(tokens); ++i, ++count) {
      const std::span<float> row = std::span(staged_).subspan(count * size, size);
      read_floats(files_, words_, tokens[i] * size, row);
      const float* type = &types_[second_segment && i >= *second_segment ? size : 0];
      const float* position = &positions_[i * size];
      for (std::int64_t c = 0; c < size; ++c) row[c] = row[c] + type[c] + position[c];
    }
  }
  const Matrix rows = space_.residual.slice_rows(0, count);
  copy_now(device_, rows.data, staged_.data(), rows.extent().size_bytes());
  return network_.embedding_norm->forward(device_, rows, rows);
}

// Where only each text's first token is pooled, the last layer needs no more of the others than their keys
// and values. It then returns a row for each text.
Matrix TextEncoder::run_layer(const Layer& layer, Pass texts, Matrix rows, bool first_tokens_only) {
  const ParallelDevice parallel{device_, alone_};
  for_each_run(rows.rows, [&](std::int64_t first, std::int64_t count) {
    layer.attention.project(parallel, rows.slice_rows(first, count),
                            {space_.projected.slice_rows(first, count)});
  });
  const Matrix attended = attend(texts, first_tokens_only);
  if (first_tokens_only) rows = gather_first_tokens(texts, rows);
  for_each_run(rows.rows, [&](std::int64_t first, std::int64_t count) {
    const Matrix residual = rows.slice_rows(first, count);
    layer.attention.output.add_to(parallel, attended.slice_rows(first, count), residual, {});
    layer.attention_norm.forward(device_, residual, residual);
    layer.mlp.down.add_to(parallel, layer.mlp.activate(device_, residual, space_.intermediate), residual, {});
    layer.mlp_norm.forward(device_, residual, residual);
  });
  return rows;
}

Matrix TextEncoder::attend(Pass texts, bool first_tokens_only) {
  const auto state = [&](std::int64_t first, std::int64_t count) {
    return kernels::PartialAttention{space_.attended.slice_rows(first, count),
                                     space_.peak.slice_rows(first, count),
                                     space_.total.slice_rows(first, count)};
  };
  const auto queries_of = [&](const EncoderInput& text) {
    return first_tokens_only ? 1 : std::ssize(text.tokens);
  };
  const kernels::PartialAttention all =
      state(0, std::transform_reduce(texts.begin(), texts.end(), std::int64_t{0}, std::plus(), queries_of));
  device_.reset(all, nullptr);
  std::int64_t row = 0;
  std::int64_t query = 0;
  for (const EncoderInput& text : texts) {
    attend_within(space_.projected.slice_rows(row, std::ssize(text.tokens)), state(query, queries_of(text)));
    row += std::ssize(text.tokens);
    query += queries_of(text);
  }
  device_.normalize(all, all.values);
  return all.values;
}

// The first tokens of one text, as many as `state` has rows, attend to all of it. The kernels are causal, so
// every query is put at the position of the last key.
void TextEncoder::attend_within(ConstMatrix projected, const kernels::PartialAttention& state) {
  const std::int64_t width = heads_.query_width();
  const kernels::Rope rope{space_.angles.slice_rows(0, kPageTokens),
                           space_.angles.slice_rows(kPageTokens, 1)};
  const auto page_of = [&](std::int64_t token) {
    return space_.blocks + token / kPageTokens * space_.page_bytes;
  };
  for (std::int64_t first = 0; first < projected.rows; first += kPageTokens) {
    const ConstMatrix page = projected.slice_rows(first, std::min(kPageTokens, projected.rows - first));
    device_.store_kv(page.slice_cols(width, width), page.slice_cols(2 * width, width), heads_, rope, 0,
                     page_of(first));
  }
  std::vector<kernels::BlockRef> blocks;
  for (std::int64_t head = 0; head < heads_.kv_heads; ++head) {
    for (std::int64_t token = 0; token < projected.rows; token += kernels::kBlockTokens) {
      blocks.push_back({kernels::block_of(page_of(token), head, token % kPageTokens, heads_.dim),
                        token / kernels::kBlockTokens});
    }
  }
  for_each_run(state.values.rows, [&](std::int64_t first, std::int64_t count) {
    device_.attend({.rows = projected.slice_rows(first, count).slice_cols(0, width),
                    .heads = heads_,
                    .rope = rope,
                    .first_position = projected.rows - 1,
                    .step = 0,
                    .fold = 0},
                   {{blocks.data(), heads_.kv_heads, std::ssize(blocks) / heads_.kv_heads}},
                   {state.values.slice_rows(first, count), state.peak.slice_rows(first, count),
                    state.total.slice_rows(first, count)});
  });
}

// Into the memory of the projections, which attention has done with.
Matrix TextEncoder::gather_first_tokens(Pass texts, ConstMatrix rows) {
  const Matrix gathered{space_.projected.data, std::ssize(texts), rows.cols};
  device_.zero(gathered.extent());
  for (std::int64_t text = 0, row = 0; text < gathered.rows; row += std::ssize(texts[text++].tokens))
    device_.add_scaled(rows.slice_rows(row, 1), nullptr, gathered.slice_rows(text, 1));
  return gathered;
}

// `rows` has no gaps. It has all the tokens for a mean, and else the first of each text.
void TextEncoder::pool(Pass texts, Matrix rows, std::vector<float>& results) {
  if (config_.reranks()) rows = network_.pooler.forward(device_, rows, space_.residual);
  copy_now(device_, staged_.data(), rows.data, rows.extent().size_bytes());
  const float* next = staged_.data();
  for (const EncoderInput& text : texts) {
    const bool mean = config_.pooling == TextEncoderConfig::Pooling::kMean;
    const ConstMatrix own{next, mean ? std::ssize(text.tokens) : 1, rows.cols};
    next = own.row(own.rows);
    if (config_.reranks()) {
      results.push_back(std::inner_product(classifier_.begin(), classifier_.end(), own.data, classifier_bias_,
                                           std::plus(),
                                           [](float weight, float x) { return weight * std::tanh(x); }));
    } else {
      append_direction(own, results);
    }
  }
}

}  // namespace longreach::models
