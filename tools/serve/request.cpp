#include "tools/serve/request.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "tools/serve/body_fields.h"
#include "tools/serve/messages.h"
#include "tools/serve/output_format.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr std::int64_t kMostChoices = 128;
constexpr std::size_t kMostPrompts = 256;
constexpr std::int64_t kMostAlternatives = 20;
constexpr std::size_t kMostBiases = 4096;
constexpr std::size_t kMostStops = 16;
constexpr std::size_t kLongestStop = 256;
constexpr std::size_t kMostStopTokens = 256;
constexpr std::size_t kLongestSalt = 1024;

// What the fields have said so far. They are read in the order of the table.
struct Draft {
  const RequestDefaults& defaults;
  ApiRequest result;
  Request common;
  std::vector<decltype(Request::prompt)> prompts;
  JsonValue variables = JsonValue::object();
  FormatFields format;
  bool ends_with_assistant = false;
  bool asked_to_continue = false;
};

std::vector<Token> to_tokens(const JsonValue& ids) {
  std::vector<Token> tokens;
  tokens.reserve(ids.size());
  for (const JsonValue& id : ids) tokens.push_back(static_cast<Token>(as_count(id, 0)));
  return tokens;
}

void read_prompt(JsonValue& value, Draft& draft) {
  const auto add = [&](JsonValue& prompt) {
    prompt.is_array() ? draft.prompts.emplace_back(to_tokens(prompt))
                      : draft.prompts.emplace_back(take_string(prompt));
  };
  if (!value.is_array() || value.empty() || value.front().is_number()) return add(value);
  expect(value.size() <= kMostPrompts, fmt::format("{} prompts at most", kMostPrompts), value.size());
  std::ranges::for_each(value, add);
}

// As in llama.cpp, an assistant's last message is the start of the answer, unless it has called a tool.
void read_messages(JsonValue& value, Draft& draft) {
  JsonValue* last = value.is_array() && !value.empty() && value.back().is_object() ? &value.back() : nullptr;
  const JsonValue* calls = last != nullptr ? find_member(*last, "tool_calls") : nullptr;
  const bool has_called = calls != nullptr && !calls->empty();
  Chat chat{take_messages(value, draft.defaults.form, draft.result)};
  draft.ends_with_assistant = chat.messages.back().role == "assistant";
  draft.common.continue_final_message = draft.ends_with_assistant && !has_called;
  draft.prompts.emplace_back(std::move(chat));
}

void read_continuation(JsonValue& value, Draft& draft) {
  draft.common.continue_final_message = draft.asked_to_continue = as_bool(value);
  expect(!draft.asked_to_continue || draft.ends_with_assistant,
         "false, as the last message is not the assistant's", value);
}

void read_generation_prompt(JsonValue& value, Draft& draft) {
  if (!as_bool(value))
    return expect(draft.common.continue_final_message,
                  "true, unless an assistant's last message is continued", value);
  expect(!draft.asked_to_continue, "false, as continue_final_message is true", value);
  draft.common.continue_final_message = false;
}

void read_stop_tokens(JsonValue& value, Draft& draft) {
  expect(as_array(value).size() <= kMostStopTokens, fmt::format("{} ids at most", kMostStopTokens),
         value.size());
  draft.common.sampling.stop_tokens = to_tokens(value);
}

void read_repetition_penalty(JsonValue& value, Draft& draft) {
  draft.common.sampling.repetition_penalty = static_cast<float>(as_real(value, 0.01, 100));
}

void read_salt(JsonValue& value, Draft& draft) {
  const std::string& salt = draft.common.cache_salt = take_string(value);
  expect(salt.size() <= kLongestSalt, fmt::format("{} bytes at most", kLongestSalt), salt.size());
}

// What chat_template_kwargs has said stands, since emplace() replaces nothing.
void read_reasoning_effort(JsonValue& value, Draft& draft) {
  draft.variables.emplace("enable_thinking", value != "none");
  // gpt-oss knows no effort below this.
  if (draft.defaults.form.harmony && (value == "none" || value == "minimal")) value = "low";
  draft.variables.emplace("reasoning_effort", take_string(value));
}

void read_stops(JsonValue& value, Draft& draft) {
  if (!value.is_array()) value = JsonValue::array({std::move(value)});
  expect(value.size() <= kMostStops, fmt::format("{} strings at most", kMostStops), value.size());
  for (JsonValue& item : value) {
    std::string stop = take_string(item);
    expect(stop.size() <= kLongestStop, fmt::format("{} bytes at most in each", kLongestStop), stop.size());
    if (!stop.empty()) draft.common.stops.push_back(std::move(stop));
  }
}

void read_bias(JsonValue& value, Draft& draft) {
  expect(value.size() * draft.prompts.size() <= kMostBiases,
         fmt::format("{} entries at most, over all prompts", kMostBiases),
         value.size() * draft.prompts.size());
  for (const auto& [key, bias] : as_object(value).get_ref<JsonValue::object_t&>()) {
    Token token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    expect(error == std::errc() && end == key.data() + key.size(), "the id of a token", key);
    draft.common.sampling.bias[token] = static_cast<float>(as_real(bias, -100, 100));
  }
}

void read_tools(JsonValue& value, Draft& draft) {
  for (JsonValue& tool : as_array(value)) {
    expect(member(tool, "type") == "function", "the type \"function\"", member(tool, "type"));
    JsonValue& function = member(tool, "function");
    draft.format.add_function(function);
    JsonValue name = member(function, "name");
    const JsonValue* schema = find_member(function, "parameters");
    draft.result.reply.tools.emplace(take_string(name),
                                     schema != nullptr ? parameter_types_of(*schema) : ParameterTypes());
    // It is optional in the API, but gpt-oss's template fails without one.
    if (draft.defaults.form.harmony && find_member(function, "description") == nullptr)
      function["description"] = "";
  }
  if (!value.empty()) draft.variables["tools"] = std::move(value);
}

void read_tool_choice(JsonValue& value, Draft& draft) {
  draft.format.read_tool_choice(value, draft.result.reply.tools);
  if (draft.result.reply.tools.empty()) draft.variables.erase("tools");
}

template <void (FormatFields::*kRead)(JsonValue&)>
void read_format(JsonValue& value, Draft& draft) {
  (draft.format.*kRead)(value);
}

void read_variables(JsonValue& value, Draft& draft) {
  for (const char* name : {"messages", "tools", "add_generation_prompt"})
    expect(!as_object(value).contains(name), "only variables that the server does not set", name);
  draft.variables = std::move(value);
}

void read_stream_options(JsonValue& value, Draft& draft) {
  if (const JsonValue* usage = find_member(value, "include_usage"))
    draft.result.reply.stream_usage = as_bool(*usage);
}

void read_max_tokens(JsonValue& value, Draft& draft) {
  const std::int64_t least = draft.result.reply.endpoint == Endpoint::kChat ? 1 : 0;
  draft.common.max_tokens =
      !value.is_number_unsigned() && value == kNoTokenLimit ? kNoTokenLimit : as_count(value, least);
}

struct Field {
  const char* name;
  std::optional<Endpoint> only;
  const char* type;  // In JSON Schema, as JSON.
  const char* meaning;
  void (*read)(JsonValue& value, Draft& draft);
};

constexpr const char* kBoolean = R"("boolean")";
constexpr const char* kInteger = R"("integer")";
constexpr const char* kNumber = R"("number")";
constexpr const char* kString = R"("string")";
constexpr const char* kArray = R"("array")";
constexpr const char* kObject = R"("object")";

const Field kFields[] = {
    {"model",
     {},
     kString,
     "The name that /v1/models gives.",
     [](JsonValue& value, Draft& draft) { draft.result.model = take_string(value); }},
    {"messages", Endpoint::kChat, kArray,
     "Each has a role, and content as a string or as parts of type text, image_url and file.", read_messages},
    {"continue_final_message", Endpoint::kChat, kBoolean,
     "Go on with the assistant's last message, which is the default.", read_continuation},
    {"add_generation_prompt", Endpoint::kChat, kBoolean, "If true, a new turn follows such a message.",
     read_generation_prompt},
    {"prompt", Endpoint::kCompletions, R"(["string", "array"])",
     "A text or its token ids, or up to 256 of either.", read_prompt},
    {"max_tokens", {}, kInteger, "The longest answer; -1 is no limit.", read_max_tokens},
    {"max_completion_tokens", {}, kInteger, "The same, and it has the last word.", read_max_tokens},
    {"temperature",
     {},
     kNumber,
     "From 0, which is greedy, to 100.",
     [](JsonValue& value, Draft& draft) {
       draft.common.sampling.temperature = static_cast<float>(as_real(value, 0, 100));
     }},
    {"top_p",
     {},
     kNumber,
     "The share of the probability to sample from.",
     [](JsonValue& value, Draft& draft) {
       draft.common.sampling.top_p = static_cast<float>(std::max(as_real(value, 0, 1), 1e-9));
     }},
    {"top_k",
     {},
     kInteger,
     "How many tokens to sample from; 0 or -1 is all.",
     [](JsonValue& value, Draft& draft) {
       draft.common.sampling.top_k = std::max<std::int64_t>(as_count(value, -1), 0);
     }},
    {"min_p",
     {},
     kNumber,
     "Sample from tokens with this share of the likeliest one's probability.",
     [](JsonValue& value, Draft& draft) {
       draft.common.sampling.min_p = static_cast<float>(as_real(value, 0, 1));
     }},
    {"repeat_penalty", {}, kNumber, "llama.cpp's name for repetition_penalty.", read_repetition_penalty},
    {"repetition_penalty",
     {},
     kNumber,
     "Above 1, tokens of the prompt and the answer get less likely.",
     read_repetition_penalty},
    {"presence_penalty",
     {},
     kNumber,
     "From -2 to 2, for a token that the answer has already.",
     [](JsonValue& value, Draft& draft) {
       draft.common.sampling.presence_penalty = static_cast<float>(as_real(value, -2, 2));
     }},
    {"frequency_penalty",
     {},
     kNumber,
     "The same, for each of its uses.",
     [](JsonValue& value, Draft& draft) {
       draft.common.sampling.frequency_penalty = static_cast<float>(as_real(value, -2, 2));
     }},
    {"logit_bias", {}, kObject, "From token ids to numbers from -100 to 100.", read_bias},
    {"seed",
     {},
     kInteger,
     "Makes sampling repeatable; -1 is a random one.",
     [](JsonValue& value, Draft& draft) {
       expect(value.is_number_integer(), "a whole number", value);
       if (value.is_number_unsigned() || value != -1) draft.common.sampling.seed = value.get<std::uint64_t>();
     }},
    {"stop",
     {},
     R"(["string", "array"])",
     "Up to 16 strings, before any of which the answer ends.",
     read_stops},
    {"stop_token_ids", {}, kArray, "Up to 256 tokens that end the answer.", read_stop_tokens},
    {"ignore_eos",
     {},
     kBoolean,
     "Go on to the token limit.",
     [](JsonValue& value, Draft& draft) { draft.common.sampling.endless = as_bool(value); }},
    {"end_loops",
     {},
     kBoolean,
     "End an answer that repeats itself, with the finish_reason repetition.",
     [](JsonValue& value, Draft& draft) { draft.common.ends_loops = as_bool(value); }},
    {"n",
     {},
     kInteger,
     "Up to 128 answers to each prompt.",
     [](JsonValue& value, Draft& draft) { draft.common.choices = as_count(value, 1, kMostChoices); }},
    {"best_of", Endpoint::kCompletions, kInteger, "It must equal n.",
     [](JsonValue& value, Draft& draft) { expect(value == draft.common.choices, "the same as n", value); }},
    {"logprobs", Endpoint::kChat, kBoolean, "Give each token's log-probability.",
     [](JsonValue& value, Draft& draft) {
       if (as_bool(value)) draft.common.alternatives = 0;
     }},
    {"top_logprobs", Endpoint::kChat, kInteger, "With logprobs, give up to 20 of the likeliest tokens too.",
     [](JsonValue& value, Draft& draft) {
       expect(draft.common.alternatives || value == 0, "0, unless logprobs is true", value);
       if (draft.common.alternatives) draft.common.alternatives = as_count(value, 0, kMostAlternatives);
     }},
    {"logprobs", Endpoint::kCompletions, kInteger,
     "Give each token's log-probability, and up to 20 of the likeliest tokens.",
     [](JsonValue& value, Draft& draft) {
       if (value != false) draft.common.alternatives = as_count(value, 0, kMostAlternatives);
     }},
    {"echo", Endpoint::kCompletions, kBoolean, "Repeat the prompt, and with logprobs score it.",
     [](JsonValue& value, Draft& draft) { draft.common.echo = as_bool(value); }},
    {"stream",
     {},
     kBoolean,
     "Send server-sent events.",
     [](JsonValue& value, Draft& draft) { draft.result.reply.stream = as_bool(value); }},
    {"stream_options", {}, kObject, "With include_usage, a last event has the usage.", read_stream_options},
    {"chat_template_kwargs", Endpoint::kChat, kObject, "Variables for the template, such as enable_thinking.",
     read_variables},
    {"reasoning_effort", Endpoint::kChat, kString,
     "A variable for the template. With none, enable_thinking is false, and otherwise true.",
     read_reasoning_effort},
    {"verbosity", Endpoint::kChat, kString, "A variable for the template.",
     [](JsonValue& value, Draft& draft) { draft.variables.emplace("verbosity", take_string(value)); }},
    {"tools", Endpoint::kChat, kArray,
     "Functions that the model may call. A strict one gets arguments that keep to its schema.", read_tools},
    {"tool_choice", Endpoint::kChat, R"(["string", "object"])",
     "auto, none, required, a function, or allowed_tools.", read_tool_choice},
    {"parallel_tool_calls", Endpoint::kChat, kBoolean, "If false, there is one call at most.",
     [](JsonValue& value, Draft& draft) { draft.result.reply.parallel_calls = as_bool(value); }},
    {"response_format",
     {},
     kObject,
     "Of type text, json_object or json_schema.",
     read_format<&FormatFields::read_response_format>},
    {"structured_outputs",
     {},
     kObject,
     "vLLM's, with json, json_object, regex or choice.",
     read_format<&FormatFields::read_structured_outputs>},
    {"guided_json",
     {},
     R"(["object", "string"])",
     "A JSON Schema for the answer.",
     read_format<&FormatFields::read_guided_json>},
    {"guided_regex",
     {},
     kString,
     "A regular expression for all of it.",
     read_format<&FormatFields::read_guided_regex>},
    {"guided_choice",
     {},
     kArray,
     "Strings, of which it is one.",
     read_format<&FormatFields::read_guided_choice>},
    {"cache_salt", {}, kString, "Only requests with the same salt share cached pages.", read_salt},
    {"store",
     {},
     kBoolean,
     "If false, nothing of the prompt is stored.",
     [](JsonValue& value, Draft& draft) { draft.common.store = as_bool(value); }},
    {"reread",
     {},
     R"(["integer", "boolean"])",
     "Tokens of a long prompt to read again for the answer; 0 is none.",
     [](JsonValue& value, Draft& draft) {
       draft.common.reread = value == true ? draft.defaults.reread : value == false ? 0 : as_count(value, 0);
     }},
    {"whole",
     {},
     kBoolean,
     "Whether to go through every section. By default, for a summary, list, count or translation of a prompt "
     "that is reread.",
     [](JsonValue& value, Draft& draft) { draft.common.whole = as_bool(value); }},
};

// They do not change an answer. The last two are for templates, which /v1/completions has none of.
const std::set<std::string_view> kIdleFields = {"user",
                                                "metadata",
                                                "service_tier",
                                                "safety_identifier",
                                                "prompt_cache_key",
                                                "prompt_cache_retention",
                                                "prompt_cache_options",
                                                "cache_prompt",
                                                "keep_alive",
                                                "prediction",
                                                "reasoning_effort",
                                                "verbosity"};

// They would, but for the value with which they do nothing.
const JsonValue kNeutralValues = JsonValue::parse(R"({
    "modalities": ["text"], "suffix": "", "functions": [], "echo": false,
    "length_penalty": 1, "min_tokens": 0, "best_of": 1, "use_beam_search": false,
    "include_stop_str_in_output": false, "skip_special_tokens": true,
    "add_generation_prompt": true, "continue_final_message": false})");

bool applies(const Field& field, Endpoint endpoint) { return field.only.value_or(endpoint) == endpoint; }

void require_harmless(const std::string& name, const JsonValue& value) {
  const auto neutral = kNeutralValues.find(name);
  if (value.is_null() || kIdleFields.contains(name) || (neutral != kNeutralValues.end() && *neutral == value))
    return;
  throw unsupported_field(name, neutral != kNeutralValues.end() ? &*neutral : nullptr);
}

// Templates have two names for it, and get both.
std::optional<bool> take_think(JsonValue& variables) {
  std::optional<bool> think;
  for (const char* name : {"enable_thinking", "thinking"}) {
    const JsonValue* value = find_member(variables, name);
    if (value == nullptr || !value->is_boolean()) continue;
    think = value->get<bool>();
    variables.erase(name);
  }
  return think;
}

const char* prompt_field(Endpoint endpoint) { return endpoint == Endpoint::kChat ? "messages" : "prompt"; }

}  // namespace

ApiRequest parse_request(Endpoint endpoint, std::string_view body, const RequestDefaults& defaults) {
  JsonValue fields = parse_body(body);
  Draft draft{defaults,
              {.reply = {endpoint}},
              {.sampling = defaults.sampling, .parse_special = true, .split_reasoning = true}};
  for (const Field& field : kFields) {
    JsonValue* value = applies(field, endpoint) ? find_member(fields, field.name) : nullptr;
    if (value == nullptr) continue;
    try {
      field.read(*value, draft);
    } catch (const std::invalid_argument& error) {
      throw invalid_field(field.name, error.what());
    }
    *value = nullptr;
  }
  if (draft.prompts.empty()) throw missing_field(prompt_field(endpoint));
  for (const auto& [name, value] : fields.get_ref<JsonValue::object_t&>()) require_harmless(name, value);

  ApiRequest& result = draft.result;
  draft.common.mark_calls = !result.reply.tools.empty();
  // A grammar tells the model itself of functions that it must call, if the template does not.
  result.needs_tools |= draft.common.mark_calls && !draft.format.must_call();
  if (defaults.model != nullptr) {
    std::shared_ptr<const Grammar>& grammar = draft.common.sampling.grammar;
    grammar =
        std::move(draft.format).compile(*defaults.model, result.reply, draft.common.continue_final_message);
    if (grammar) result.reply.warnings = grammar->warnings();
  }
  result.reply.calls_in_text = defaults.form.calls_in_text;
  result.reply.logprobs = draft.common.alternatives.has_value();
  result.reply.choices = draft.common.choices;
  for (auto& prompt : draft.prompts) {
    if (auto* chat = std::get_if<Chat>(&prompt)) {
      chat->think = take_think(draft.variables);
      chat->variables = draft.variables.dump();
    }
    result.requests.emplace_back(draft.common).prompt = std::move(prompt);
  }
  return std::move(result);
}

Json request_schema(Endpoint endpoint) {
  Json::Members properties;
  for (const Field& field : kFields) {
    if (applies(field, endpoint))
      properties.emplace_back(
          field.name, Json::object({{"type", Json::literal(field.type)}, {"description", field.meaning}}));
  }
  return Json::object({{"type", "object"},
                       {"required", Json::array(std::vector<Json>{prompt_field(endpoint)})},
                       {"properties", Json::object(properties)}});
}

}  // namespace longreach::tools
