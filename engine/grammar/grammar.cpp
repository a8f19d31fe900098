#include "engine/grammar.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "engine/grammar/compiled.h"
#include "engine/grammar/schema.h"
#include "engine/grammar/turn.h"

namespace longreach {
namespace {

constexpr std::size_t kMostKeptGrammars = 64;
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

// GrammarMatcher decides on stop tokens, since a request may add some. XGrammar gives a third of its limit to
// the masks of rules, and where it finds those on demand it keeps nothing else.
GrammarCompiler::GrammarCompiler(const Model::Impl& source, const AnswerForm& form)
    : model(&source),
      tokens(token_texts(source, form), xgrammar::VocabType::RAW, std::nullopt, std::vector<std::int32_t>()),
      stop_tokens(form.stop_tokens),
      compiler_(tokens, 1, true, 3 * kCacheBytes / 2, true) {}

xgrammar::CompiledGrammar GrammarCompiler::compile(const std::string& ebnf) {
  std::unique_lock lock(mutex_);
  if (const auto found = std::ranges::find_if(kept_, [&](const auto& entry) { return entry.first == ebnf; });
      found != kept_.end()) {
    kept_.splice(kept_.begin(), kept_, found);
  } else {
    lock.unlock();
    xgrammar::CompiledGrammar compiled = compiler_.CompileGrammar(ebnf);
    lock.lock();
    kept_.emplace_front(ebnf, std::move(compiled));
  }
  xgrammar::CompiledGrammar latest = kept_.front().second;
  // A grammar grows as it is used, so each is measured anew.
  std::size_t bytes = 0;
  std::size_t count = 0;
  std::erase_if(kept_, [&](const auto& entry) {
    bytes += entry.first.size() + entry.second.MemorySizeBytes();
    return ++count > kMostKeptGrammars || bytes > kCacheBytes / 2;
  });
  return latest;
}

Grammar::Grammar(const Model& model, const OutputFormat& format) {
  const AnswerForm form = answer_form_of(model.impl());
  auto [ebnf, warnings] = grammar::write_turn(form, format);
  std::shared_ptr<GrammarCompiler>& source = model.impl().grammars;
  std::call_once(model.impl().grammars_started,
                 [&] { source = std::make_shared<GrammarCompiler>(model.impl(), form); });
  impl_ = std::make_unique<const Impl>(Impl{source, source->compile(ebnf), instruction_for(model, format),
                                            std::move(warnings), grammar::allows_any_text(format),
                                            !format.functions.empty()});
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
  return kTableBytesPerToken * model.impl().config.vocabulary + GrammarCompiler::kCacheBytes;
}

}  // namespace longreach
