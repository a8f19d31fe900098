#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/serve/intake.h"
#include "tools/serve/request.h"
#include "tools/uploads/uploads.h"

namespace longreach::tools {

// Where one of a request's documents is from.
struct DocumentOrigin {
  std::optional<std::string> file_id;  // None, if the message held the file.
  std::int64_t document = 0;           // Among those of its file.
};

// Puts into a conversation the images and the files that its messages link to. Any thread may use it, and
// what it refers to must outlive it.
struct Attacher {
  // Returns the origin of each of the request's documents. It may wait for a file. Throws ApiError.
  std::vector<DocumentOrigin> attach(ApiRequest& request, InHand& in_hand) const;

  const Service& service;
  const ServeCommand& command;
  Uploads& uploads;
  Extractor& extractor;
};

}  // namespace longreach::tools
