#pragma once

#include <string>
#include <string_view>

#include "models/families/family.h"

namespace longreach::models {

// As in family.h, for the families with vision.
DecoderConfig read_internvl(const ConfigKeys& keys);
DecoderConfig read_converted_internvl(const ConfigKeys& keys);
DecoderConfig read_minicpmv(const ConfigKeys& keys);
DecoderConfig read_smolvlm(const ConfigKeys& keys);

// What they share.

ConfigKeys require_section(const ConfigKeys& keys, std::string_view section);

// The model of text that a section describes. It is of `usual_type` unless it says otherwise.
DecoderConfig read_language_model(const ConfigKeys& keys, std::string_view section,
                                  std::string_view usual_type);

// Puts `body` in place of the "model." that starts the decoder's tensors, and `head` before the output layer.
void move_tensors(DecoderConfig& config, const std::string& body, const std::string& head);

// What a tower's configuration class assumes for a key that is absent.
struct TowerFallbacks {
  std::int64_t hidden_size, heads, intermediate_size, layers, image, patch;
  std::string_view activation;
};

// The sizes of a tower. Its layers have no names yet, and its tiles are of the config's image_size.
VisionConfig read_tower(const ConfigKeys& keys, const TowerFallbacks& fallbacks);

// The same with the names of SigLIP's tensors, under `prefix`.
VisionConfig read_siglip(const ConfigKeys& keys, const TowerFallbacks& fallbacks, const std::string& prefix);

// Sets the side of the cells that `key` asks for.
void set_cell(const ConfigKeys& keys, std::string_view key, double side, VisionConfig& vision);

}  // namespace longreach::models
