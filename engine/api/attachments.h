#pragma once

#include <vector>

#include "engine/prompt/prompt.h"
#include "engine/prompt/text_cache.h"
#include "engine/service.h"

namespace longreach {

// Checks the request's images, and moves them into its messages as placeholders. One thread at a time
// decodes. Throws std::invalid_argument, and its ContextTooLong if they alone have more than `most_tokens`.
std::vector<SharedPicture> attach_images(const Model::Impl& model, const ServiceOptions& options,
                                         std::int64_t most_tokens, Request& request);

// Throws std::invalid_argument unless each document of the request has text, and lies in a message.
void require_sound_documents(const Request& request);

// For both of these, a document that is named twice counts where it is named last. The first moves the
// request's documents to the start of their messages.
void inline_documents(Request& request);
// The second puts them before the prompt's text, each with a span, to be searched and never prefilled.
void prepend_documents(const Model::Impl& model, const Request& request, CacheAccess recent, Prompt& prompt);

// What that puts there: the text and the spans, but no tokens.
Prompt lay_out_documents(std::span<const NamedDocument> documents);

}  // namespace longreach
