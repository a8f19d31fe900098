#include "engine/grammar.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "engine/grammar/compiled.h"
#include "engine/grammar/schema.h"
#include "engine/grammar/turn.h"

namespace longreach {
namespace {

constexpr std::int64_t kMaskCacheBytes = 16 << 20;
// XGrammar has each token's text twice, and ours while it starts.
constexpr std::int64_t kTableBytesPerToken = 160;

// A token without text is never allowed: a control token that is no marker, or a row that only pads the
// table.
std::vector<std::string> token_texts(const Model::Impl& model, const AnswerForm& form) {
  std::vector<std::string> texts(model.config.vocabulary);
  for (Token token = 0; token < std::ssize(texts); ++token) {
    const std::string_view bytes = model.tokenizer.bytes(token);
    if (const auto marker = form.markers.find(token); marker != form.markers.end()) {
      texts[token] = grammar::stand_in_for(marker->second);
    } else if (!model.tokenizer.is_control(token) && std::ranges::none_of(bytes, grammar::is_stand_in)) {
      texts[token] = bytes;
    }
  }
  return texts;
}

std::shared_ptr<GrammarCompiler> compiler_of(const Model::Impl& model, const AnswerForm& form) {
  std::call_once(model.grammars_started, [&] {
    // The matcher here decides on stop tokens, since a request may add some.
    const xgrammar::TokenizerInfo tokens(token_texts(model, form), xgrammar::VocabType::RAW, std::nullopt,
                                         std::vector<std::int32_t>());
    // A third of its limit is for masks. Where it finds those on demand, it keeps nothing else.
    model.grammars = std::make_shared<GrammarCompiler>(
        GrammarCompiler{&model, tokens, xgrammar::GrammarCompiler(tokens, 1, true, 3 * kMaskCacheBytes, true),
                        form.stop_tokens});
  });
  return model.grammars;
}

// A grammar says what may come next, but not what it is for.
std::string instruction_for(const Model& model, const OutputFormat& format) {
  const auto compact = [](const JsonSchema& schema) { return grammar::parse_schema(schema.text).dump(); };
  if (format.must_call) {
    if (model.takes_tools()) return "";
    std::string text = R"(Answer by calling a function, as {"name": ..., "arguments": ...}. The functions:)";
    for (const auto& [name, description, parameters] : format.functions)
      text += fmt::format("\n- {}: {}\n  Arguments: {}", name, description, compact(parameters));
    return text;
  }
  const auto* schema = std::get_if<JsonSchema>(&format.content);
  if (schema == nullptr) return "";
  const char* start = format.functions.empty() ? "Answer" : "Unless you call a tool, answer";
  return schema->text == JsonSchema().text
             ? fmt::format("{} with a JSON object.", start)
             : fmt::format("{} in JSON that follows this schema:\n{}", start, compact(*schema));
}

}  // namespace

Grammar::Grammar(const Model& model, const OutputFormat& format) {
  const AnswerForm form = answer_form_of(model.impl());
  auto [ebnf, warnings] = grammar::write_turn(form, format);
  const std::shared_ptr<GrammarCompiler> source = compiler_of(model.impl(), form);
  impl_ = std::make_unique<const Impl>(Impl{source, source->compiler.CompileGrammar(ebnf),
                                            instruction_for(model, format), std::move(warnings),
                                            grammar::allows_any_text(format), !format.functions.empty()});
}

Grammar::~Grammar() = default;

const std::vector<std::string>& Grammar::warnings() const { return impl_->warnings; }

const std::string& Grammar::instruction() const { return impl_->instruction; }

bool Grammar::allows_any_text() const { return impl_->allows_any_text; }

bool Grammar::has_calls() const { return impl_->has_calls; }

std::shared_ptr<const Grammar> json_grammar(const Model& model, std::optional<std::string_view> schema) {
  return std::make_shared<const Grammar>(
      model, OutputFormat{schema ? JsonSchema{std::string(*schema)} : JsonSchema()});
}

std::int64_t grammar_ram_bytes(const Model& model) {
  return kTableBytesPerToken * model.impl().config.vocabulary + kMaskCacheBytes;
}

}  // namespace longreach
