#pragma once

#include <functional>
#include <span>
#include <string>

#include "engine/model_parts.h"
#include "engine/search/sentences.h"

namespace longreach {

// What stands over the passages of one document.
struct Heading {
  std::string_view text;
  bool needed = false;  // Even if there is only one document.
};

struct PassageText {
  std::string text;
  bool ends_with_picture = false;
};

// Passages as they are reread, ready for a question to follow. From the first heading that is written, each
// change of heading is. A lone picture gets none, and is shown as the model's authors show one.
PassageText join_passages(const Model::Parts& model, std::string_view text, std::span<const Extent> passages,
                          bool several_documents, const std::function<Heading(const Extent&)>& heading_of);

}  // namespace longreach
