#pragma once

#include "engine/options.h"
#include "engine/prompt/query.h"

// Shows the model the instruction of a request's grammar, if there is one. It goes at the end of the last
// message, where it changes no stored page and is no part of the question that is searched for.
namespace longreach {

// For a prompt that ends where an answer begins.
Segments instructed(Segments prompt, const SamplingOptions& sampling);

// Of every prompt that the query makes, but for its probe.
void instruct(Query& query, const SamplingOptions& sampling);

}  // namespace longreach
