#include "engine/search/pictures.h"

#include <algorithm>

#include "engine/vision/marks.h"
#include "kernels/blocks.h"

namespace longreach {

std::vector<Extent> pictures_of(const PromptMap& prompt) {
  std::vector<Extent> pictures;
  std::ranges::copy_if(prompt.documents, std::back_inserter(pictures),
                       [&](const Extent& document) { return is_picture(document.of(prompt.text)); });
  return pictures;
}

std::vector<Extent> rank_pictures(const PromptMap& prompt, std::span<const Extent> pictures,
                                  const Leads& leads) {
  const auto heat_of = [&](const Extent& picture) {
    float most = -1e9F;
    for (std::int64_t block =
             std::max<std::int64_t>(prompt.token_at(picture.begin) / kernels::kBlockTokens, 1);
         block < std::min(prompt.token_at(picture.end) / kernels::kBlockTokens + 1, std::ssize(leads.heat));
         ++block)
      most = std::max(most, leads.heat[block]);
    return most;
  };
  std::vector<Extent> ranked(pictures.begin(), pictures.end());
  std::ranges::stable_sort(ranked, std::greater(), heat_of);
  return ranked;
}

}  // namespace longreach
