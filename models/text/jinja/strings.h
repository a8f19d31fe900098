#pragma once

#include <cstdint>

#include "models/text/jinja/value.h"

// Python's string methods. Every byte of a result keeps the origin that it had in an argument.
namespace longreach::models::jinja {

enum class Ends : std::uint8_t { kLeft, kRight, kBoth };
enum class Case : std::uint8_t { kLower, kUpper, kCapital, kTitle };

// Given no characters or separator, these go by white space. A negative count is no limit.
Value strip(const Text& text, const Value& characters, Ends ends);
Value split(const Text& text, const Value& separator, std::int64_t count);
Value replace(const Text& text, const Text& old, const Text& with, std::int64_t count);

// Maps one character to one, so "ß" does not become "SS".
Value change_case(const Text& text, Case to);

// Fills each "{}" or "{0}" of the pattern.
Value fill(const Text& pattern, std::span<const Value> values);

}  // namespace longreach::models::jinja
