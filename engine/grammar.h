#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/model.h"

// Constrained decoding. docs/structured-output.md lists what a schema may say.
namespace longreach {

inline constexpr std::int64_t kMostSchemaBytes = 512 << 10;

struct JsonSchema {
  std::string text = R"({"type": "object"})";
  // If so, a keyword that cannot be enforced is an error. If not, it is one of Grammar::warnings().
  bool strict = true;
};

// The whole answer matches it.
struct Regex {
  std::string text;
};

// The answer is one of them.
struct Choices {
  std::vector<std::string> texts;
};

struct Function {
  std::string name;
  std::string description;
  JsonSchema parameters;
};

struct OutputFormat {
  // Of an answer that calls no function. The first is any text.
  std::variant<std::monostate, JsonSchema, Regex, Choices> content;
  // Those that may be called, in the model's own form. A request for them needs Request::mark_calls.
  std::vector<Function> functions;
  bool must_call = false;
  bool parallel_calls = true;
};

// What an answer may be, for SamplingOptions::grammar. It serves the model that it was compiled for, and any
// number of threads at once. An answer that is cut off by a limit is only the start of one.
class Grammar {
 public:
  // Any thread may call it. Throws std::invalid_argument for a format that is malformed, too large, or that
  // nothing satisfies.
  Grammar(const Model& model, const OutputFormat& format);
  ~Grammar();

  const std::vector<std::string>& warnings() const;
  // What the model is told after the question, such as the schema. It may be empty.
  const std::string& instruction() const;
  // Whether it constrains only calls.
  bool allows_any_text() const;
  bool has_calls() const;

  struct Impl;
  const Impl& impl() const { return *impl_; }

 private:
  std::unique_ptr<const Impl> impl_;
};

// For JSON of a strict schema. Without one, for any JSON object.
std::shared_ptr<const Grammar> json_grammar(const Model& model, std::optional<std::string_view> schema = {});

// The RAM that a model keeps once it has compiled grammars: a table of its tokens, and a cache of masks.
std::int64_t grammar_ram_bytes(const Model& model);

}  // namespace longreach
