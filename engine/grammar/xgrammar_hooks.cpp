#include <json_schema_converter.h>
#include <lark_converter.h>
#include <structural_tag.h>
#include <support/logging.h>

#include <stdexcept>

// What XGrammar's sources call, and cmake/grammar.cmake leaves to us. It is compiled with them, as C++17.
namespace xgrammar {

void LogFatalImpl(const std::string& /*file*/, int /*lineno*/, const std::string& message) {
  throw std::runtime_error("XGrammar failed: " + message);
}

// It warns of tokens that it refuses, which is no fault here.
void LogMessageImpl(const std::string& /*file*/, int /*lineno*/, int /*level*/,
                    const std::string& /*message*/) {}

Grammar JSONSchemaToGrammar(const std::string&, bool, std::optional<int>,
                            std::optional<std::pair<std::string, std::string>>, bool, std::optional<int>,
                            bool, JSONFormat, std::vector<std::string>) {
  throw std::logic_error("XGrammar is built without its converter of schemas.");
}

Grammar LarkToGrammar(const std::string&, const std::optional<TokenizerInfo>&,
                      const std::vector<NamedGrammar>&) {
  throw std::logic_error("XGrammar is built without Lark.");
}

Result<Grammar, StructuralTagError> StructuralTagToGrammar(const std::string&,
                                                           const std::optional<TokenizerInfo>&) {
  throw std::logic_error("XGrammar is built without structural tags.");
}

}  // namespace xgrammar
