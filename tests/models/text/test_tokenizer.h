#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "models/text/tokenizer.h"
#include "tests/support/temp_dir.h"

namespace longreach::test {

// Describes a small tokenizer.json. The id of a byte is its value, each merge's result follows in order, and
// then come the words and the added tokens. Fields that end in _json go into the file as they are.
struct TestTokenizer {
  struct Added {
    std::string content;
    std::string flags_json = R"("special": true)";
  };

  std::vector<std::pair<std::string, std::string>> merges;
  std::vector<std::string> words;  // In the vocabulary, though no merge makes them.
  std::vector<Added> added;
  std::set<int> missing_bytes;
  std::string normalizer_json = "null";
  std::string pre_tokenizer_json = R"({"type": "ByteLevel", "add_prefix_space": false})";
  std::string model_json = R"("type": "BPE")";
  bool merges_as_pairs = false;

  std::string json() const {
    std::map<std::string, int> ids;
    std::string vocab_list, merge_list, added_list;
    int next_id = 0;
    const auto add_piece = [&](const std::string& piece) {
      ids[piece] = next_id;
      append(vocab_list, '"' + spell(piece) + "\": " + std::to_string(next_id++));
    };
    for (int byte = 0; byte < 256; ++byte) {
      next_id = byte;
      if (!missing_bytes.contains(byte)) add_piece(std::string(1, static_cast<char>(byte)));
    }
    for (const auto& [left, right] : merges) {
      add_piece(left + right);
      append(merge_list, merges_as_pairs ? "[\"" + spell(left) + "\", \"" + spell(right) + "\"]"
                                         : '"' + spell(left) + ' ' + spell(right) + '"');
    }
    for (const std::string& word : words) add_piece(word);
    for (const auto& [content, flags] : added) {
      std::string entry = R"({"id": )" + std::to_string(ids.contains(content) ? ids[content] : next_id++);
      append(added_list,
             entry.append(R"(, "content": ")").append(content).append("\", ").append(flags) + '}');
    }
    return R"({"added_tokens": [)" + added_list + R"(], "normalizer": )" + normalizer_json +
           R"(, "pre_tokenizer": )" + pre_tokenizer_json + R"(, "model": {)" + model_json +
           R"(, "merges": [)" + merge_list + R"(], "vocab": {)" + vocab_list + "}}}";
  }

  models::Tokenizer load() const { return models::Tokenizer(TempDir().write("tokenizer.json", json())); }

 private:
  static void append(std::string& list, const std::string& item) {
    list += list.empty() ? item : ", " + item;
  }

  // Bytes in the byte-level alphabet, as JSON escapes.
  static std::string spell(std::string_view bytes) {
    std::string escapes;
    for (const unsigned char byte : bytes) {
      const int code = byte <= 0x20                   ? 0x100 + byte
                       : byte >= 0x7F && byte <= 0xA0 ? 0x121 + (byte - 0x7F)
                       : byte == 0xAD                 ? 0x143
                                                      : byte;
      escapes += "\\u";
      for (int shift = 12; shift >= 0; shift -= 4) escapes += "0123456789abcdef"[code >> shift & 0xF];
    }
    return escapes;
  }
};

}  // namespace longreach::test
