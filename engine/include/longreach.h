#pragma once

// longreach answers questions on texts far longer than a model's context or the RAM. To start, make a Model
// and a Conversation. docs/library.md says what the other classes are for.

#include <string_view>

#include "engine/agreement.h"
#include "engine/benchmark.h"
#include "engine/cluster.h"
#include "engine/context.h"
#include "engine/conversation.h"
#include "engine/error.h"
#include "engine/forecast.h"
#include "engine/grammar.h"
#include "engine/log_softmax.h"
#include "engine/selftest.h"
#include "engine/service.h"
#include "engine/survey.h"

namespace longreach {

// Of the library that was loaded, such as "1.2.3".
std::string_view version();

}  // namespace longreach
