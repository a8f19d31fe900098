#include "models/text/chat_template.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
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
                  file.string(), one_line(error.what())));
}

json read_object(const std::optional<fs::path>& file) { return file ? read_json(*file) : json::object(); }

const std::string* string_at(const json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() ? found->get_ptr<const std::string*>() : nullptr;
}

std::optional<std::string> template_in(const json& object, const fs::path& file) {
  const auto found = object.find("chat_template");
  if (found == object.end() || found->is_null()) return std::nullopt;
  if (found->is_string()) return found->get<std::string>();
  if (const std::string* source = string_at(*found, "default")) return *source;
  for (const json& named : *found) {
    const std::string* name = string_at(named, "name");
    const std::string* source = string_at(named, "template");
    if (name != nullptr && *name == "default" && source != nullptr) return *source;
  }
  throw_damaged(file,
                "has a chat_template that is neither a string nor a list with a template named \"default\"");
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

Value to_value(std::span<const Message> messages, const TemplateCustoms& customs) {
  jinja::Collection list;
  const auto add = [&](const std::string& role, Value content, std::string_view fields) {
    jinja::Collection message = jinja::dict_from_json(fields);
    // Some templates build a control token around the role, as in '<|' + role + '|>'.
    const bool standard = role == "system" || role == "user" || role == "assistant" || role == "tool";
    message.set(Value::markup("role"), Value(jinja::Text(role, standard)));
    message.set(Value::markup("content"), std::move(content));
    list.push({jinja::Kind::kDict, std::move(message)});
  };
  if (!customs.default_system.empty() && (messages.empty() || messages.front().role != "system"))
    add("system", Value::markup(customs.default_system), {});
  for (const auto& [role, content, fields] : messages)
    add(role, content_of(content, customs.content_as_parts), fields);
  return {jinja::Kind::kList, std::move(list)};
}

}  // namespace

struct ChatTemplate::Contents {
  std::vector<Segment> render(std::span<const Message> messages, std::string_view more,
                              bool add_generation_prompt, std::time_t now) const;

  TemplateCustoms customs;
  SpecialTokens tokens;
  std::optional<bool> adds_bos;
  fs::path file;
  std::string source;
  std::optional<jinja::Block> program;
};

ChatTemplate::ChatTemplate(const TemplateFiles& files, TemplateCustoms customs) {
  const json config = read_object(files.tokenizer_config);
  auto contents = std::make_unique<Contents>();
  contents->tokens = special_tokens(config, read_object(files.special_tokens_map));

  if (const auto adds = config.find("add_bos_token"); adds != config.end() && adds->is_boolean())
    contents->adds_bos = adds->get<bool>();

  std::optional<std::string> source;
  if (!customs.source.empty()) source = customs.source;
  contents->customs = std::move(customs);
  if (!source && files.template_jinja) {
    contents->file = *files.template_jinja;
    source = read_small_file(contents->file);
  }
  if (!source && files.tokenizer_config) {
    contents->file = *files.tokenizer_config;
    source = template_in(config, contents->file);
  }
  if (!source && files.template_json) {
    contents->file = *files.template_json;
    source = template_in(read_object(contents->file), contents->file);
  }
  try {
    if (source) contents->program = jinja::parse(*source);
    if (contents->program && contents->program->empty()) throw jinja::Error("it is empty");
  } catch (const jinja::Error& error) {
    unusable(contents->file, error);
  }
  contents->source = source.value_or("");
  contents_ = std::move(contents);
}

ChatTemplate::ChatTemplate(ChatTemplate&&) noexcept = default;
ChatTemplate& ChatTemplate::operator=(ChatTemplate&&) noexcept = default;
ChatTemplate::~ChatTemplate() = default;

bool ChatTemplate::present() const { return contents_->program.has_value(); }

std::vector<Segment> ChatTemplate::Contents::render(std::span<const Message> messages, std::string_view more,
                                                    bool add_generation_prompt, std::time_t now) const {
  if (!program) {
    throw ModelError(
        "This model has no chat template, so it is probably a base model.\n"
        "Use its instruct or chat version, or put a chat_template.jinja in its folder.");
  }
  try {
    jinja::Collection variables = jinja::dict_from_json(more);
    for (const char* name : {"tools", "documents"}) {
      if (variables.find(Value::markup(name)) == nullptr) variables.set(Value::markup(name), Value::none());
    }
    variables.set(Value::markup("messages"), to_value(messages, customs));
    variables.set(Value::markup("add_generation_prompt"), Value::boolean(add_generation_prompt));
    for (const auto& [name, text] : tokens) variables.set(Value::markup(name), Value::markup(text));
    return jinja::render(*program, variables, now);
  } catch (const jinja::Refusal& refusal) {
    throw ModelError(
        fmt::format("The model's chat template refuses these messages: {}\nChange their roles or their "
                    "order, or use another model.",
                    one_line(refusal.what())));
  } catch (const jinja::Error& error) {
    unusable(file, error);
  }
}

std::vector<Segment> ChatTemplate::render(std::span<const Message> messages, bool add_generation_prompt,
                                          std::time_t now) const {
  return contents_->render(messages, {}, add_generation_prompt, now);
}

std::vector<Segment> ChatTemplate::render(const Chat& chat, std::time_t now) const {
  return contents_->render(chat.messages, chat.variables, true, now);
}

bool ChatTemplate::mentions(std::string_view word) const {
  return contents_->source.find(word) != std::string::npos;
}

std::string ChatTemplate::plain_opening() const {
  return contents_->adds_bos.value_or(!present() || mentions("bos_token")) ? bos_token().value_or("") : "";
}

std::optional<std::string> ChatTemplate::bos_token() const {
  return token_named(contents_->tokens, "bos_token");
}
std::optional<std::string> ChatTemplate::eos_token() const {
  return token_named(contents_->tokens, "eos_token");
}

}  // namespace longreach::models
