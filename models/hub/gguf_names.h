#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What the names of GGUF files tell, by llama.cpp's conventions. A name is a path within a model's folder.
namespace longreach::models {

bool is_gguf_name(std::string_view file);
// In any case, as the names of most GGUF repositories do.
bool mentions_gguf(std::string_view name);

// All the parts of NAME-0000K-of-0000N.gguf, in order. Any other file is its own only part.
std::vector<std::string> gguf_part_names(const std::string& file);

// The first part of each language model among `files`, sorted. Projectors, importance matrices and draft
// heads are left out.
std::vector<std::string> gguf_models(std::span<const std::string> files);

// The one of `models` that has `tag`, such as "q4_k_m", in its name. Without a tag it is Q4_K_M, else Q8_0,
// else the first.
std::optional<std::string> choose_gguf(std::span<const std::string> models, std::string_view tag);

// For each of `models`, a short tag that chooses it.
std::vector<std::string> gguf_tags(std::span<const std::string> models);

}  // namespace longreach::models
