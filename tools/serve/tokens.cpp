#include "tools/serve/tokens.h"

#include "tools/serve/body_fields.h"
#include "tools/serve/logprobs.h"

namespace longreach::tools {
namespace {

constexpr BodyField kTokenizeFields[] = {
    {"model"},
    {"prompt", R"("string")", "A text, as /v1/completions takes it. Give either this or messages."},
    {"messages"},
    {"add_generation_prompt"},
    {"continue_final_message"},
    {"chat_template_kwargs"},
    {"reasoning_effort"},
    {"tools"},
    {"add_special_tokens", R"("boolean")",
     "If false, a prompt gets no start token. Messages are as their template has them."},
    {"return_token_strs", R"("boolean")", "Give each token's text too."},
};

constexpr BodyField kDetokenizeFields[] = {
    {"model"},
    {"tokens", R"("array")", "The ids.", true},
};

// Without the start token that the service has put before a text. One that the text spells stays.
void drop_start_token(const Service& service, std::string_view text, std::vector<Token>& tokens) {
  if (!tokens.empty() && service.is_control(tokens.front()) &&
      !text.starts_with(service.bytes_of(tokens.front())))
    tokens.erase(tokens.begin());
}

// SentencePiece puts a space before a text, which decoding drops.
bool adds_space(const Service& service) {
  const std::vector<Token> tokens = service.model().tokenize("a");
  return !tokens.empty() && service.bytes_of(tokens.front()).starts_with(' ');
}

}  // namespace

void TokenRoutes::tokenize(InHand& in_hand) const {
  const Service& service = completions.service;
  bool with_texts = false;
  const std::vector<Token> tokens = in_hand.attend([&] {
    std::unique_lock turn = in_hand.parsing_turn();
    BodyFields fields(in_hand.take_body(), kTokenizeFields);
    with_texts = fields.read("return_token_strs", as_bool).value_or(false);
    const bool with_start = fields.read("add_special_tokens", as_bool).value_or(true);
    const std::optional<std::string> prompt = fields.read("prompt", take_string);
    if (prompt.has_value() == (fields.find("messages") != nullptr))
      throw invalid_field("prompt", "give either this or messages");
    JsonValue chat = fields.take_chat_fields();
    if (prompt) chat["prompt"] = *prompt;
    std::string body = std::exchange(chat, {}).dump();
    turn = {};
    const ApiRequest request =
        completions.parse(in_hand, prompt ? Endpoint::kCompletions : Endpoint::kChat, std::move(body));
    if (!request.images.empty() || !request.files.empty())
      throw invalid_field("messages", "only text is tokenized. Leave out the images and the files");
    in_hand.exchange.parsed = true;
    turn = in_hand.tokenizing_turn();
    std::vector<Token> found = service.tokenize(request.requests.front());
    if (prompt && !with_start) drop_start_token(service, *prompt, found);
    return found;
  });
  // The body's share of the budget has room for its tokens.
  in_hand.send(0, [&](const Sink& sink) {
    ObjectWriter object(sink);
    object.add("count", std::ssize(tokens));
    object.add("max_model_len", service.context_limit());
    write_array(object.key("tokens"), tokens, [&](Token token) { sink(std::to_string(token)); });
    object.key("token_strs");
    with_texts
        ? write_array(sink, tokens, [&](Token token) { write_string(sink, token_text(service, token)); })
        : sink("null");
    object.close();
  });
}

void TokenRoutes::detokenize(InHand& in_hand) const {
  const Service& service = completions.service;
  const std::string text = in_hand.attend([&] {
    const std::unique_lock turn = in_hand.parsing_turn();
    BodyFields fields(in_hand.take_body(), kDetokenizeFields);
    completions.models.require(fields.read("model", take_string));
    return *fields.read("tokens", [&](JsonValue& ids) {
      std::string decoded;
      for (const JsonValue& id : as_array(ids)) {
        const std::string_view bytes = service.bytes_of(static_cast<Token>(as_count(id, 0)));
        expect(!bytes.empty(), "the id of a token of this model", id);
        decoded += bytes;
        if (std::ssize(decoded) > completions.command.max_body)
          throw std::invalid_argument("their text is over the server's --max-body. Send fewer");
      }
      return decoded;
    });
  });
  in_hand.send(std::ssize(text), [&](const Sink& sink) {
    ObjectWriter object(sink);
    write_string(object.key("prompt"),
                 std::string_view(text).substr(text.starts_with(' ') && adds_space(service) ? 1 : 0));
    object.close();
  });
}

Json TokenRoutes::tokenize_schema() { return schema_of(kTokenizeFields); }

Json TokenRoutes::detokenize_schema() { return schema_of(kDetokenizeFields); }

}  // namespace longreach::tools
