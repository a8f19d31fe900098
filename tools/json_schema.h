#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

#include "engine/model.h"
#include "tools/documents/input.h"

namespace longreach::tools {

// The file of --json-schema, if there is one. It is read before the model is opened.
class JsonSchemaFile {
 public:
  JsonSchemaFile(const std::optional<std::string>& path, InputReader& input);

  // Constrains the answers, and plans the RAM for that. Throws std::invalid_argument, which names the file.
  void apply(const Model& model, ReaderOptions& reader, EngineOptions& engine) const;

 private:
  std::optional<Document> file_;
};

// The failure of a command of whose answers so many were cut off.
std::runtime_error cut_json(std::int64_t answers);

}  // namespace longreach::tools
