#include "engine/prompt/passage_text.h"

#include "engine/search/unwrap.h"
#include "engine/vision/marks.h"

namespace longreach {

PassageText join_passages(const Model::Parts& model, std::string_view text, std::span<const Extent> passages,
                          bool several_documents, const std::function<Heading(const Extent&)>& heading_of) {
  PassageText joined;
  std::string_view written;
  for (const Extent& passage : passages) {
    const bool picture = is_picture(passage.of(text));
    const auto [heading, needed] = heading_of(passage);
    if (heading != written && (several_documents || needed || !written.empty()) &&
        !(picture && passages.size() == 1))
      joined.text += written = heading;
    joined.text += unwrap(text, passage);
    joined.ends_with_picture = picture && &passage == &passages.back();
    joined.text += joined.ends_with_picture ? model.config.vision->markup.after : "\n\n";
  }
  return joined;
}

}  // namespace longreach
