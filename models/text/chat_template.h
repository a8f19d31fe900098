#pragma once

#include <ctime>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/text/segment.h"

namespace longreach::models {

struct Message {
  std::string role;
  std::string content;
  std::string fields;  // Any others, such as tool_calls, as a JSON object.
};

// All that a template is given.
struct Chat {
  std::vector<Message> messages;
  std::string variables;  // Such as tools or enable_thinking, as a JSON object. It may be empty.
  // Whether the model is to reason first. It sets enable_thinking and thinking, unless `variables` does.
  std::optional<bool> think;
};

// The files in which a checkpoint may keep its chat template and special tokens.
struct TemplateFiles {
  std::optional<std::filesystem::path> tokenizer_config;    // tokenizer_config.json
  std::optional<std::filesystem::path> template_jinja;      // chat_template.jinja
  std::optional<std::filesystem::path> template_json;       // chat_template.json
  std::optional<std::filesystem::path> special_tokens_map;  // special_tokens_map.json
  std::optional<std::filesystem::path> tool_use_jinja;      // additional_chat_templates/tool_use.jinja
};

// What a family or a tokenizer knows better than those files.
struct TemplateCustoms {
  std::string source;          // If not empty, it takes the place of their template.
  std::string default_system;  // For a conversation that starts without one.
  bool content_as_parts = false;
  std::optional<std::string> plain_opening;   // If set, it overrules add_bos_token.
  std::map<std::string, std::string> tokens;  // Such as bos_token, for a checkpoint without those files.
};

// A checkpoint's own way of laying out a conversation. It is immutable, so any number of threads may use
// one at once.
class ChatTemplate {
 public:
  // Throws ModelError if a file is damaged, or the template does not parse.
  explicit ChatTemplate(const TemplateFiles& files, TemplateCustoms customs = {});
  ChatTemplate(ChatTemplate&&) noexcept;
  ChatTemplate& operator=(ChatTemplate&&) noexcept;
  ~ChatTemplate();

  // False for a checkpoint without a template, such as a base model.
  bool present() const;

  // What the template wrote is markup. What came from a message is not, whatever the template did to it,
  // except for the roles system, user, assistant and tool. Segments alternate in kind, and none is empty.
  // `now` is for templates that print the date. Throws ModelError if there is no template, or if it fails or
  // refuses these messages.
  std::vector<Segment> render(std::span<const Message> messages, bool add_generation_prompt,
                              std::time_t now = std::time(nullptr)) const;
  // The same, with a generation prompt. No string of the JSON is markup. With tools, a template named
  // tool_use takes the place of the default one, and only then is a fault in it an error. A template that
  // looks for tools in the system message, as Phi-4-mini's does, finds them there.
  std::vector<Segment> render(const Chat& chat, std::time_t now) const;

  // Whether either template's source has this word, as one that takes "tools" does.
  bool mentions(std::string_view word) const;

  // The markup that follows an assistant's last message. It is empty if the template refuses to write one.
  const std::string& end_of_turn() const;

  // What comes before a text that is no conversation: the start token, if the model expects one.
  std::string plain_opening() const;
  std::optional<std::string> bos_token() const;
  std::optional<std::string> eos_token() const;

 private:
  struct Contents;
  std::unique_ptr<const Contents> contents_;
};

}  // namespace longreach::models
