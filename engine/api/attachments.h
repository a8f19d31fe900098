#pragma once

#include <vector>

#include "engine/prompt/placeholders.h"
#include "engine/service.h"

namespace longreach {

// Checks the request's images, and moves them into its messages as placeholders. One thread at a time
// decodes. Throws std::invalid_argument, and its ContextTooLong if they alone have more than `most_tokens`.
std::vector<SharedPicture> attach_images(const Model::Impl& model, const ServiceOptions& options,
                                         std::int64_t most_tokens, Request& request);

}  // namespace longreach
