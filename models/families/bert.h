#pragma once

#include <string>

#include "models/checkpoint/config_keys.h"
#include "models/encoder/text_encoder.h"

namespace longreach::models {

struct BertConfig {
  // With all the length that its positions allow, and an embedder's pooling still to be read.
  TextEncoderConfig encoder;
  // A checkpoint with a head has this before the names of the encoder's tensors.
  std::string tensor_prefix;
};

// Reads the config.json of a BERT or an XLM-R. Throws ModelError for another family, or a key that changes
// the arithmetic and is not implemented.
BertConfig read_bert(const ConfigKeys& keys);

}  // namespace longreach::models
