#pragma once

#include <xgrammar/compiler.h>

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/grammar.h"
#include "engine/prompt/answer_form.h"

// What XGrammar has made. Only this folder may include it.
namespace longreach {

// One for each model, and any thread may use it. The mask of a grammar's state is found when it is first
// needed. The latest grammars are kept with theirs, and so are the masks of rules that grammars have in
// common.
struct GrammarCompiler {
  static constexpr std::int64_t kCacheBytes = 16 << 20;

  GrammarCompiler(const Model::Impl& source, const AnswerForm& form);

  xgrammar::CompiledGrammar compile(const std::string& ebnf);

  const Model::Impl* const model;  // Only to tell it from others.
  const xgrammar::TokenizerInfo tokens;
  const std::vector<Token> stop_tokens;

 private:
  xgrammar::GrammarCompiler compiler_;
  std::mutex mutex_;
  std::list<std::pair<std::string, xgrammar::CompiledGrammar>> kept_;  // The latest first.
};

struct Grammar::Impl {
  std::shared_ptr<const GrammarCompiler> source;
  xgrammar::CompiledGrammar compiled;
  std::string instruction;
  std::vector<std::string> warnings;
  bool allows_any_text = false;
  bool has_calls = false;
};

}  // namespace longreach
