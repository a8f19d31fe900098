#include "models/text/chat_template.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <string_view>
#include <utility>

#include "models/error.h"
#include "models/input_file.h"
#include "models/json_file.h"
#include "models/printable.h"
#include "models/text/jinja/error.h"
#include "models/text/jinja/from_json.h"
#include "models/text/jinja/interpreter.h"
#include "models/text/jinja/printing.h"

namespace longreach::models {
namespace {

namespace fs = std::filesystem;
using jinja::Value;
using nlohmann::json;
using SpecialTokens = std::map<std::string, std::string>;

// A cause may quote a template or a message, which can be of any length and hold terminal codes.
std::string one_line(std::string_view cause) {
  constexpr std::size_t kMaxBytes = 240;
  std::string spaced(cause);
  std::ranges::replace(spaced, '\n', ' ');
  const std::string line = printable(spaced, kMaxBytes);
  return line.ends_with('.') || line.ends_with('!') ? line : line + '.';
}

[[noreturn]] void unusable(const fs::path& file, const jinja::Error& error) {
  throw ModelError(
      fmt::format("{}: cannot use the chat template: {}\nPut a corrected or simpler chat_template.jinja in "
                  "the model's folder.",
                  file.empty() ? "The model" : file.string(), one_line(error.what())));
}

json read_object(const std::optional<fs::path>& file) { return file ? read_json(*file) : json::object(); }

const std::string* string_at(const json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() ? found->get_ptr<const std::string*>() : nullptr;
}

// The text of a template, and where it is from.
struct TemplateSource {
  fs::path file;
  std::string text;
};

struct TemplateSources {
  std::optional<TemplateSource> usual;
  std::optional<TemplateSource> tool_use;
};

std::optional<TemplateSource> template_named(const json& templates, const char* wanted,
                                             const fs::path& file) {
  if (const std::string* text = string_at(templates, wanted)) return TemplateSource{file, *text};
  for (const json& named : templates) {
    const std::string* name = string_at(named, "name");
    const std::string* text = string_at(named, "template");
    if (name != nullptr && *name == wanted && text != nullptr) return TemplateSource{file, *text};
  }
  return std::nullopt;
}

TemplateSources templates_in(const json& object, const std::optional<fs::path>& file) {
  const auto found = object.find("chat_template");
  if (found == object.end() || found->is_null()) return {};
  if (found->is_string()) return {TemplateSource{*file, found->get<std::string>()}};
  TemplateSources sources{template_named(*found, "default", *file),
                          template_named(*found, "tool_use", *file)};
  if (sources.usual) return sources;
  throw_damaged(*file,
                "has a chat_template that is neither a string nor a list with a template named \"default\"");
}

TemplateSources find_templates(const TemplateFiles& files, const json& config) {
  const auto read = [](const std::optional<fs::path>& file) {
    return file ? std::optional(TemplateSource{*file, read_small_file(*file)}) : std::nullopt;
  };
  if (files.template_jinja) return {read(files.template_jinja), read(files.tool_use_jinja)};
  TemplateSources sources = templates_in(config, files.tokenizer_config);
  if (sources.usual) return sources;
  return templates_in(read_object(files.template_json), files.template_json);
}

jinja::Block parse_template(const TemplateSource& source) try {
  jinja::Block program = jinja::parse(source.text);
  if (program.empty()) throw jinja::Error("it is empty");
  return program;
} catch (const jinja::Error& error) {
  unusable(source.file, error);
}

// For a tokenizer whose own file does not say. The byte-level classes add no start token unless told to.
bool adds_start_token(const json& config, const std::optional<TemplateSource>& usual) {
  if (const auto adds = config.find("add_bos_token"); adds != config.end() && adds->is_boolean())
    return adds->get<bool>();
  const std::string* name = string_at(config, "tokenizer_class");
  if (name != nullptr && (name->starts_with("GPT2") || name->starts_with("Qwen2"))) return false;
  return !usual || usual->text.find("bos_token") != std::string::npos;
}

// Keeps the tokens that are already there. Keys such as add_bos_token hold no token, and are passed over.
void add_tokens(const json& object, SpecialTokens& tokens) {
  for (auto entry = object.begin(); entry != object.end(); ++entry) {
    if (!entry.key().ends_with("_token")) continue;
    const std::string* text =
        entry->is_string() ? entry->get_ptr<const std::string*>() : string_at(*entry, "content");
    if (text != nullptr) tokens.emplace(entry.key(), *text);
  }
}

SpecialTokens special_tokens(const json& config, const json& legacy_map) {
  // As in transformers, special_tokens_map.json wins only over a configuration of its own age.
  SpecialTokens tokens;
  if (!config.contains("added_tokens_decoder")) add_tokens(legacy_map, tokens);
  add_tokens(config, tokens);
  if (const auto extra = config.find("extra_special_tokens"); extra != config.end() && extra->is_object()) {
    add_tokens(*extra, tokens);
  }
  add_tokens(legacy_map, tokens);
  return tokens;
}

std::optional<std::string> token_named(const SpecialTokens& tokens, const std::string& name) {
  const auto found = tokens.find(name);
  return found != tokens.end() ? std::optional(found->second) : std::nullopt;
}

Value list_of(jinja::Collection dict) {
  jinja::Collection list;
  list.push({jinja::Kind::kDict, std::move(dict)});
  return {jinja::Kind::kList, std::move(list)};
}

Value content_of(const std::string& text, bool as_parts) {
  Value content(jinja::Text(text, false));
  if (!as_parts) return content;
  jinja::Collection part;
  part.set(Value::markup("type"), Value::markup("text"));
  part.set(Value::markup("text"), std::move(content));
  return list_of(std::move(part));
}

// Phi-4-mini's template ignores the variable, and prints a field of the system message.
bool takes_tools_in_system(const TemplateSource& source) {
  return source.text.find("'<|tool|>' + message['tools']") != std::string::npos;
}

// The text of that field: a JSON list of the functions.
Value functions_of(const Value& tools) {
  jinja::Collection functions;
  for (const Value& tool : tools.elements()) {
    const Value* function =
        tool.is(jinja::Kind::kDict) ? tool.collection().find(Value::markup("function")) : nullptr;
    functions.push(function != nullptr ? *function : tool);
  }
  return jinja::to_json({jinja::Kind::kList, std::move(functions)}, {});
}

// Any `functions` go into a system message, which comes first.
Value to_value(std::span<const Message> messages, const TemplateCustoms& customs, const Value& functions) {
  jinja::Collection list;
  const auto add = [&](const std::string& role, Value content, std::string_view fields) {
    jinja::Collection message = jinja::dict_from_json(fields);
    // Some templates build a control token around the role, as in '<|' + role + '|>'.
    const bool standard = role == "system" || role == "user" || role == "assistant" || role == "tool";
    message.set(Value::markup("role"), Value(jinja::Text(role, standard)));
    message.set(Value::markup("content"), std::move(content));
    if (functions.defined() && list.items().empty()) message.set(Value::markup("tools"), functions);
    list.push({jinja::Kind::kDict, std::move(message)});
  };
  if ((!customs.default_system.empty() || functions.defined()) &&
      (messages.empty() || messages.front().role != "system"))
    add("system", Value::markup(customs.default_system), {});
  for (const auto& [role, content, fields] : messages)
    add(role, content_of(content, customs.content_as_parts), fields);
  return {jinja::Kind::kList, std::move(list)};
}

}  // namespace

struct ChatTemplate::Contents {
  std::vector<Segment> render(std::span<const Message> messages, std::string_view more,
                              std::optional<bool> think, bool add_generation_prompt, std::time_t now) const;

  TemplateCustoms customs;
  SpecialTokens tokens;
  TemplateSources sources;
  std::optional<jinja::Block> program;  // Of the usual template.
  mutable std::once_flag end_found;
  mutable std::string end_of_turn;
};

ChatTemplate::ChatTemplate(const TemplateFiles& files, TemplateCustoms customs) {
  const json config = read_object(files.tokenizer_config);
  auto contents = std::make_unique<Contents>();
  contents->tokens = special_tokens(config, read_object(files.special_tokens_map));
  contents->tokens.merge(customs.tokens);
  contents->sources = customs.source.empty() ? find_templates(files, config)
                                             : TemplateSources{TemplateSource{{}, customs.source}};
  const std::optional<TemplateSource>& usual = contents->sources.usual;
  if (usual) contents->program = parse_template(*usual);
  if (!customs.plain_opening && adds_start_token(config, usual))
    customs.plain_opening = token_named(contents->tokens, "bos_token");
  contents->customs = std::move(customs);
  contents_ = std::move(contents);
}

ChatTemplate::ChatTemplate(ChatTemplate&&) noexcept = default;
ChatTemplate& ChatTemplate::operator=(ChatTemplate&&) noexcept = default;
ChatTemplate::~ChatTemplate() = default;

bool ChatTemplate::present() const { return contents_->program.has_value(); }

std::vector<Segment> ChatTemplate::Contents::render(std::span<const Message> messages, std::string_view more,
                                                    std::optional<bool> think, bool add_generation_prompt,
                                                    std::time_t now) const {
  if (!program) {
    throw ModelError(
        "This model has no chat template, so it is probably a base model.\n"
        "Use its instruct or chat version, or put a chat_template.jinja in its folder.");
  }
  bool for_tools = false;
  try {
    jinja::Collection variables = jinja::dict_from_json(more);
    for (const char* name : {"tools", "documents"}) {
      if (variables.find(Value::markup(name)) == nullptr) variables.set(Value::markup(name), Value::none());
    }
    for (const char* name : {"enable_thinking", "thinking"}) {
      if (think && variables.find(Value::markup(name)) == nullptr)
        variables.set(Value::markup(name), Value::boolean(*think));
    }
    const Value tools = *variables.find(Value::markup("tools"));
    const bool in_system = tools.truthy() && takes_tools_in_system(*sources.usual);
    variables.set(Value::markup("messages"),
                  to_value(messages, customs, in_system ? functions_of(tools) : Value()));
    variables.set(Value::markup("add_generation_prompt"), Value::boolean(add_generation_prompt));
    for (const auto& [name, text] : tokens) variables.set(Value::markup(name), Value::markup(text));
    for_tools = sources.tool_use && tools.truthy();
    // Parsed at each use, so that a fault in it costs the model only its tools.
    if (for_tools) return jinja::render(parse_template(*sources.tool_use), variables, now);
    return jinja::render(*program, variables, now);
  } catch (const jinja::Refusal& refusal) {
    throw ModelError(
        fmt::format("The model's chat template refuses these messages: {}\nChange their roles or their "
                    "order, or use another model.",
                    one_line(refusal.what())));
  } catch (const jinja::Error& error) {
    unusable((for_tools ? sources.tool_use : sources.usual)->file, error);
  }
}

std::vector<Segment> ChatTemplate::render(std::span<const Message> messages, bool add_generation_prompt,
                                          std::time_t now) const {
  return contents_->render(messages, {}, {}, add_generation_prompt, now);
}

std::vector<Segment> ChatTemplate::render(const Chat& chat, std::time_t now) const {
  return contents_->render(chat.messages, chat.variables, chat.think, true, now);
}

bool ChatTemplate::mentions(std::string_view word) const {
  const auto has_it = [&](const std::optional<TemplateSource>& source) {
    return source && source->text.find(word) != std::string::npos;
  };
  return has_it(contents_->sources.usual) || has_it(contents_->sources.tool_use);
}

const std::string& ChatTemplate::end_of_turn() const {
  std::call_once(contents_->end_found, [&] {
    try {
      const std::vector<Segment> segments =
          render(std::vector<Message>{{"user", "Q"}, {"assistant", "A"}}, false);
      if (segments.size() > 1 && segments.end()[-2] == Segment{"A"})
        contents_->end_of_turn = segments.back().text;
    } catch (const ModelError&) {
      contents_->end_of_turn.clear();
    }
  });
  return contents_->end_of_turn;
}

std::string ChatTemplate::plain_opening() const { return contents_->customs.plain_opening.value_or(""); }

std::optional<std::string> ChatTemplate::bos_token() const {
  return token_named(contents_->tokens, "bos_token");
}
std::optional<std::string> ChatTemplate::eos_token() const {
  return token_named(contents_->tokens, "eos_token");
}

}  // namespace longreach::models
