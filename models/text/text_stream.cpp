#include "models/text/text_stream.h"

#include "models/utf8.h"

namespace longreach::models {

std::string TextStream::push(Token token) {
  if (tokenizer_->is_control(token)) return {};
  held_ += tokenizer_->bytes(token);
  if (!started_ && !held_.empty()) {
    started_ = true;
    if (strips_space_ && held_[0] == ' ') held_.erase(0, 1);
  }

  std::string text;
  std::string_view rest = held_;
  while (!rest.empty()) {
    const utf8::Character character = utf8::first(rest);
    if (character.status == utf8::Status::kUnfinished) break;
    text += character.status == utf8::Status::kValid ? rest.substr(0, character.size) : utf8::kReplacement;
    rest.remove_prefix(character.size);
  }
  held_.erase(0, held_.size() - rest.size());
  return text;
}

std::string TextStream::finish() {
  started_ = false;
  if (held_.empty()) return {};
  held_.clear();
  return std::string(utf8::kReplacement);
}

}  // namespace longreach::models
