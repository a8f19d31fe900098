#include "engine/prompt/answer_form.h"

#include <string_view>

#include "engine/text.h"

namespace longreach {
namespace {

using enum ReasoningSyntax;

struct Delimiter {
  std::string_view token;
  char marker;
  ReasoningSyntax only = kNone;  // Those of calls count in any tokenizer, as a template need not write them.
  bool may_be_text = false;      // Unless it is a control token, it is found by its spelling.
};

constexpr Delimiter kDelimiters[] = {
    {"<think>", kThinkMarker, kThinkTags, true},
    {"</think>", kThinkEndMarker, kThinkTags, true},
    {"<tool_call>", kCallMarker, kNone, true},
    {"</tool_call>", kCallEndMarker, kNone, true},
    // Granite 3 and Phi-4-mini.
    {"<|tool_call|>", kCallMarker},
    {"<|/tool_call|>", kCallEndMarker},
    // Mistral.
    {"[THINK]", kThinkMarker, kThinkBrackets},
    {"[/THINK]", kThinkEndMarker, kThinkBrackets},
    {"[TOOL_CALLS]", kCallMarker},
    {"[CALL_ID]", kQuoteMarker},
    {"[ARGS]", kArgumentsMarker},
    // Gemma 4.
    {"<|channel>", kThinkMarker, kThoughtChannel},
    {"<channel|>", kThinkEndMarker, kThoughtChannel},
    {"<|tool_call>", kCallMarker},
    {"<tool_call|>", kCallEndMarker},
    {"<|\"|>", kQuoteMarker},
    // Harmony. The type of a body follows <|constrain|>, which so only parts the words of a header.
    {"<|start|>", kHeaderMarker, kHarmony},
    {"<|channel|>", kChannelMarker, kHarmony},
    {"<|constrain|>", ' ', kHarmony},
    {"<|message|>", kBodyMarker, kHarmony},
    {"<|end|>", kBodyEndMarker, kHarmony},
};

// A GGUF file names one end token, where generation_config.json would list them all.
std::vector<Token> stop_tokens_of(const Model::Impl& model, ReasoningSyntax syntax) {
  std::vector<Token> stops = model.stop_tokens;
  const auto add = [&](std::string_view text) {
    if (const auto token = model.tokenizer.find(text)) stops.push_back(*token);
  };
  const models::Segment ending{std::string(trimmed(model.chat.end_of_turn())), true};
  const std::vector<Token> tokens = model.tokenizer.encode({&ending, 1}).tokens;
  if (!tokens.empty() && model.tokenizer.is_control(tokens.front())) stops.push_back(tokens.front());
  if (syntax == kThoughtChannel) {
    add("<turn|>");
    add("<|tool_response>");  // It waits for the results of its calls.
  }
  if (syntax == kHarmony) {
    add("<|return|>");
    add("<|call|>");
    if (const auto end = model.tokenizer.find("<|end|>")) std::erase(stops, *end);
  }
  return stops;
}

CallSyntax call_syntax_of(const models::ChatTemplate& chat, ReasoningSyntax reasoning) {
  if (reasoning == kHarmony) return CallSyntax::kHarmony;
  if (reasoning == kThoughtChannel) return CallSyntax::kGemma;
  if (chat.mentions("[ARGS]")) return CallSyntax::kNamed;
  if (!chat.mentions("<tool_call>")) return CallSyntax::kList;
  return chat.mentions("<parameter=") ? CallSyntax::kXml : CallSyntax::kBlocks;
}

}  // namespace

ReasoningSyntax reasoning_syntax_of(const models::ChatTemplate& chat) {
  if (chat.mentions("<|channel|>") && chat.mentions("<|message|>")) return kHarmony;
  if (chat.mentions("<|channel>")) return kThoughtChannel;
  if (chat.mentions("think>")) return kThinkTags;
  return chat.mentions("[THINK]") ? kThinkBrackets : kNone;
}

AnswerForm answer_form_of(const Model::Impl& model) {
  const ReasoningSyntax syntax = reasoning_syntax_of(model.chat);
  AnswerForm form{.reasoning = syntax,
                  .stop_tokens = stop_tokens_of(model, syntax),
                  .tools = {.calls_in_text = syntax != kHarmony && syntax != kThoughtChannel,
                            .harmony = syntax == kHarmony},
                  .calls = call_syntax_of(model.chat, syntax)};
  for (const auto& [text, marker, only, may_be_text] : kDelimiters) {
    const auto token = only == kNone || only == syntax ? model.tokenizer.find(text) : std::nullopt;
    if (!token || (may_be_text && !model.tokenizer.is_control(*token))) continue;
    form.markers.emplace(*token, marker);
    form.marks_reasoning |= only != kNone;
    if (may_be_text && marker == kCallMarker) form.tools.calls_in_text = false;
  }
  if (!model.chat.mentions("tool_calls"))
    form.tools.past_calls = model.chat.mentions("<tool_call>") ? PastCalls::kBlocks : PastCalls::kList;
  return form;
}

}  // namespace longreach
