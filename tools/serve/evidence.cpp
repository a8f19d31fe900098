#include "tools/serve/evidence.h"

#include "tools/answers.h"

namespace longreach::tools {
namespace {

void write_source(const Sink& sink, const Excerpt& excerpt, std::optional<std::int64_t> prompt,
                  std::span<const DocumentOrigin> origins) {
  ObjectWriter source(sink);
  source.add(prompt ? "prompt" : "message", prompt.value_or(excerpt.message));
  if (excerpt.document) {
    const DocumentOrigin& origin = origins[*excerpt.document];
    source.add("file_id", origin.file_id);
    source.add("file", excerpt.file);
    source.add("document", origin.document);
    source.add("byte", excerpt.byte);
    source.add("page", excerpt.page);
    source.add("last_page", excerpt.last_page);
  }
  source.add("line", excerpt.line);
  source.add("last_line", excerpt.last_line);
  write_string(source.key("text"), excerpt.text);
  source.add("image", excerpt.image);
  source.add("score", excerpt.score);
  source.add("used", excerpt.used);
  source.close();
}

}  // namespace

void write_evidence(const Sink& sink, ObjectWriter& object, std::span<const Evidence> evidence,
                    std::span<const DocumentOrigin> origins) {
  if (evidence.empty()) return;
  std::vector<std::pair<const Excerpt*, std::optional<std::int64_t>>> sources;
  std::optional<double> support;  // Of several prompts, the least.
  bool doubtful = false;
  for (const auto& [update, prompt] : evidence) {
    if (update->support) support = std::min(*update->support, support.value_or(1));
    doubtful |= update->doubtful;
    for (const Excerpt& excerpt : *update->sources) sources.emplace_back(&excerpt, prompt);
  }
  write_array(object.key("sources"), sources,
              [&](const auto& source) { write_source(sink, *source.first, source.second, origins); });
  object.add("support", support);
  object.add("doubtful", doubtful);
  object.add("coverage", coverage_as_json(evidence.front().update->coverage));
  object.add("heat", heat_as_json(evidence.front().update->heat));
}

}  // namespace longreach::tools
