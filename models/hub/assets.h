#pragma once

#include <string>
#include <string_view>

// Files that are derived from a model, in huggingface_hub's folder for those. They only save time, so neither
// function fails, and the caller checks what it reads. Any number of processes may share them.
namespace longreach::models {

// Empty, if there is none.
std::string read_asset(const std::string& name);
void write_asset(const std::string& name, std::string_view bytes);

}  // namespace longreach::models
