#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "engine/prompt/model_impl.h"
#include "engine/request.h"

// How a model writes its reasoning, its tool calls and the end of its turn. It is all chosen here, from the
// chat template and the tokenizer.
namespace longreach {

enum class ReasoningSyntax : std::uint8_t {
  kNone,
  kThinkTags,       // <think>...</think>
  kThinkBrackets,   // Mistral's [THINK]...[/THINK]
  kThoughtChannel,  // Gemma 4's <|channel>thought\n...<channel|>
  kHarmony,         // gpt-oss's <|start|>assistant<|channel|>analysis<|message|>...<|end|>
};

ReasoningSyntax reasoning_syntax_of(const models::ChatTemplate& chat);

enum class CallSyntax : std::uint8_t {
  kList,     // [{"name": "f", "arguments": {...}}], after a token if the model has one
  kBlocks,   // <tool_call>{"name": "f", "arguments": {...}}</tool_call>
  kXml,      // <tool_call><function=f><parameter=a>1</parameter></function></tool_call>
  kNamed,    // Mistral's [TOOL_CALLS]f[ARGS]{...}
  kGemma,    // <|tool_call>call:f{a:1}<tool_call|>
  kHarmony,  // A message to=functions.f
};

// Where an answer starts: where no block of reasoning can come, where one may, within one, or within the
// content of a message whose reasoning has markers.
enum class Reasoning : std::uint8_t { kNever, kPossible, kBegun, kOver };

// Like the markers of calls in request.h, but none of these leaves the engine.
inline constexpr char kThinkMarker = '\xF9';
inline constexpr char kThinkEndMarker = '\xFA';
inline constexpr char kHeaderMarker = '\xFB';
inline constexpr char kChannelMarker = '\xFC';
inline constexpr char kBodyMarker = '\xFD';
inline constexpr char kBodyEndMarker = '\xFE';

struct AnswerForm {
  ReasoningSyntax reasoning = ReasoningSyntax::kNone;
  bool marks_reasoning = false;   // Whether markers delimit reasoning, and not text.
  std::map<Token, char> markers;  // The byte that stands for each such token in an answer.
  std::vector<Token> stop_tokens;
  ToolForm tools;
  CallSyntax calls = CallSyntax::kList;  // The one that a grammar asks for.
};

// Any thread may call it.
AnswerForm answer_form_of(const Model::Impl& model);

}  // namespace longreach
