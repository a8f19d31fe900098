#include "models/text/json_cursor.h"

namespace longreach::models {

std::string scan_tokenizer_json(const std::filesystem::path& path,
                                const std::function<bool(std::string_view, JsonCursor&)>& read_table) {
  const InputFile file(path);
  file.refuse_lfs_pointer();
  if (file.size() > kMaxJsonBytes)
    throw_damaged(file.path(), fmt::format("is larger than {} MiB", kMaxJsonBytes >> 20));
  return tokenizer_errors::in_file(path, [&] {
    JsonCursor cursor(file);
    std::string settings;
    const auto follows = [&](std::string_view key) {
      return settings.ends_with(fmt::format("\"{}\":", key));
    };
    const auto takes_table = [&](std::string_view key) { return follows(key) && read_table(key, cursor); };
    std::int64_t depth = 0;
    bool in_model = false;
    for (int next = cursor.peek(); next != JsonCursor::kEnd; next = cursor.peek()) {
      if (next == '"') {
        settings.append(1, '"').append(cursor.spelling()).append(1, '"');
        continue;
      }
      if (next == '{' || next == '[') {
        if (depth == 1) in_model = follows("model");
        if (depth == 2 && in_model && (takes_table("vocab") || takes_table("merges"))) {
          settings += "null";
          continue;
        }
        if (++depth > kMaxJsonDepth) throw tokenizer_errors::damaged("it is nested too deeply");
      }
      if (next == '\0') throw tokenizer_errors::damaged("it has a zero byte");  // A parser would stop there.
      if (next == '}' || next == ']') --depth;
      settings += cursor.take();
    }
    return settings;
  });
}

}  // namespace longreach::models
