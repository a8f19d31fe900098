#pragma once

#include <cereal/archives/binary.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>
#include <string>

#include "engine/document.h"

// Documents and plain values as bytes, for the store and between processes.
namespace cereal {

template <class Archive>
void serialize(Archive& archive, longreach::Landmark& landmark) {
  archive(landmark.byte, landmark.line, landmark.page);
}

template <class Archive>
void serialize(Archive& archive, longreach::Document& document) {
  archive(document.name, document.text, document.landmarks);
}

}  // namespace cereal

namespace longreach::tools {

template <class Value>
std::string encode(const Value& value) {
  std::ostringstream bytes;
  cereal::BinaryOutputArchive{bytes}(value);
  return std::move(bytes).str();
}

// Throws cereal::Exception if the bytes end early.
template <class Value>
Value decode(std::string bytes) {
  std::istringstream stream(std::move(bytes));
  Value value{};
  cereal::BinaryInputArchive{stream}(value);
  return value;
}

}  // namespace longreach::tools
