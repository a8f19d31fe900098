#pragma once

#include <xgrammar/compiler.h>

#include <memory>
#include <string>
#include <vector>

#include "engine/grammar.h"

// What XGrammar has made. Only this folder may include it.
namespace longreach {

// One for each model. It finds the mask of a grammar's state when that is first needed, and keeps the latest
// for all grammars.
struct GrammarCompiler {
  const Model::Impl* model;  // Only to tell it from others.
  xgrammar::TokenizerInfo tokens;
  xgrammar::GrammarCompiler compiler;
  std::vector<Token> stop_tokens;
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
