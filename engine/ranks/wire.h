#pragma once

#include <string>
#include <string_view>

#include "engine/ranks/orders.h"

// Orders and reports as they pass between processes, which run the same build on the same kind of processor.
namespace longreach::ranks {

// Of an Open, only the options travel that all processes must have alike.
std::string encode_order(const Order& order);
// The others are taken from `own`.
Order decode_order(std::string bytes, const EngineOptions& own);

std::string encode_report(const Report& report);
// A failure keeps its type, and its message says whose it is.
Report decode_report(const std::string& bytes, std::string_view sender);

}  // namespace longreach::ranks
