#include "tools/serve/pooling.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "tools/base64.h"
#include "tools/quantity.h"
#include "tools/random_id.h"
#include "tools/serve/body_fields.h"
#include "tools/serve/json_stream.h"

namespace longreach::tools {
namespace {

constexpr BodyField kUserField{"user", R"("string")", "It changes nothing."};
constexpr BodyField kTruncateField{"truncate_prompt_tokens", R"("integer")",
                                   "With -1, a text that is too long for the encoder loses its end. "
                                   "Otherwise all of it is read, in windows."};

constexpr BodyField kEmbeddingFields[] = {
    {"input", R"(["string", "array"])", "A text, or up to 2,048.", true},
    {"model", R"("string")", "The embedder's name, the model's, or one that starts with text-embedding-."},
    {"encoding_format", R"("string")", "float, which is the default, or base64."},
    {"dimensions", R"("integer")", "It must be the embedder's own."},
    kTruncateField,
    kUserField,
};

constexpr BodyField kRerankFields[] = {
    {"query", R"("string")", "What the documents are scored for.", true},
    {"documents", R"("array")", "Up to 2,048 strings, or objects with a text.", true},
    {"model", R"("string")", "The reranker's name, the model's, or one that starts with rerank-."},
    {"top_n", R"("integer")", "How many of the best to give; 0 is all."},
    {"return_documents", R"("boolean")", "If false, results come without their texts."},
    kTruncateField,
    kUserField,
};

bool read_truncation(JsonValue& value) {
  expect(!value.is_number_unsigned() && value == -1, "-1, which cuts a text at the encoder's own length",
         value);
  return true;
}

std::vector<std::string> take_texts(JsonValue& value) {
  if (!value.is_array()) return {take_string(value)};
  std::vector<std::string> texts;
  for (JsonValue& item : value) {
    if (item.is_number() || item.is_array())
      throw std::invalid_argument(
          "token ids are not accepted, as the encoder has a tokenizer of its own. Send text: in LangChain, "
          "set "
          "check_embedding_ctx_length=False");
    texts.push_back(take_string(item.is_object() ? member(item, "text") : item));
  }
  return texts;
}

Json pooling_usage(Exchange& exchange, std::int64_t tokens) {
  exchange.remark = format_counted(tokens, "token");
  return Json::object({{"prompt_tokens", tokens}, {"total_tokens", tokens}});
}

Json vector_as_json(const std::vector<float>& vector, bool base64) {
  static_assert(std::endian::native == std::endian::little);
  if (base64) return to_base64({reinterpret_cast<const char*>(vector.data()), vector.size() * sizeof(float)});
  return Json::array(std::vector<Json>(vector.begin(), vector.end()));
}

}  // namespace

void PoolingRoutes::embed(InHand& in_hand) const {
  std::string model;
  bool base64 = false;
  const Embeddings embeddings = in_hand.attend([&] {
    std::unique_lock turn = in_hand.parsing_turn();
    BodyFields fields(in_hand.take_body(), kEmbeddingFields);
    model = models.require_embedder(fields.read("model", take_string));
    const auto format = fields.read("encoding_format", [](JsonValue& value) {
      expect(value == "float" || value == "base64", "\"float\" or \"base64\"", value);
      return take_string(value);
    });
    base64 = format == "base64";
    const bool truncate = fields.read("truncate_prompt_tokens", read_truncation).has_value();
    const auto dimensions = fields.read("dimensions", [](JsonValue& value) { return as_count(value, 1); });
    const std::vector<std::string> texts = *fields.read("input", take_texts);
    if (texts.empty()) throw invalid_field("input", "there is no text");
    turn = {};
    in_hand.exchange.parsed = true;
    if (dimensions) {
      const std::int64_t own = std::ssize(service.embed({"a"}, true, in_hand.observer()).vectors.front());
      if (dimensions != own)
        throw invalid_field(
            "dimensions",
            fmt::format("this embedder's vectors have {}, and cannot be cut. Leave it out", own));
    }
    return service.embed(texts, truncate, in_hand.observer());
  });
  const std::vector<std::vector<float>>& vectors = embeddings.vectors;
  in_hand.send(std::ssize(vectors) * std::ssize(std::as_bytes(std::span(vectors.front()))),
               [&](const Sink& sink) {
                 ObjectWriter object(sink);
                 object.add("object", "list");
                 write_array(object.key("data"), vectors, [&](const std::vector<float>& vector) {
                   sink(Json::object({{"object", "embedding"},
                                      {"index", &vector - vectors.data()},
                                      {"embedding", vector_as_json(vector, base64)}})
                            .text());
                 });
                 object.add("model", model);
                 object.add("usage", pooling_usage(in_hand.exchange, embeddings.tokens));
                 object.close();
               });
}

void PoolingRoutes::rerank(InHand& in_hand) const {
  std::string model;
  std::vector<std::string> texts;
  std::int64_t top_n = 0;
  bool with_texts = true;
  const Relevance relevance = in_hand.attend([&] {
    std::unique_lock turn = in_hand.parsing_turn();
    BodyFields fields(in_hand.take_body(), kRerankFields);
    model = models.require_reranker(fields.read("model", take_string));
    top_n = fields.read("top_n", [](JsonValue& value) { return as_count(value, 0); }).value_or(0);
    with_texts = fields.read("return_documents", as_bool).value_or(true);
    const bool truncate = fields.read("truncate_prompt_tokens", read_truncation).has_value();
    const std::string query = *fields.read("query", take_string);
    texts = *fields.read("documents", take_texts);
    turn = {};
    in_hand.exchange.parsed = true;
    return texts.empty() ? Relevance() : service.rerank(query, texts, truncate, in_hand.observer());
  });
  std::vector<std::int64_t> order(texts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::int64_t index) { return relevance.scores[index]; });
  if (top_n > 0 && top_n < std::ssize(order)) order.resize(top_n);
  in_hand.send(0, [&](const Sink& sink) {
    ObjectWriter object(sink);
    object.add("id", "rerank-" + random_id());
    object.add("model", model);
    object.add("usage", pooling_usage(in_hand.exchange, relevance.tokens));
    write_array(object.key("results"), order, [&](std::int64_t index) {
      ObjectWriter result(sink);
      result.add("index", index);
      if (with_texts) {
        ObjectWriter document(result.key("document"));
        write_string(document.key("text"), texts[index]);
        document.close();
      }
      result.add("relevance_score", double{relevance.scores[index]});
      result.close();
    });
    object.close();
  });
}

Json PoolingRoutes::embeddings_schema() { return schema_of(kEmbeddingFields); }

Json PoolingRoutes::rerank_schema() { return schema_of(kRerankFields); }

}  // namespace longreach::tools
