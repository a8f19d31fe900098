#pragma once

#include <string>

#include "tools/serve/intake.h"
#include "tools/uploads/uploads.h"

namespace longreach::tools {

// The routes of /v1/files. Any thread may use it, and what it refers to must outlive it.
struct FileRoutes {
  void upload(Exchange& exchange) const;
  void list(Exchange& exchange) const;
  void describe(Exchange& exchange, const std::string& id) const;
  void remove(Exchange& exchange, const std::string& id) const;
  void send_content(Exchange& exchange, const std::string& id) const;
  void send_text(InHand& in_hand, const std::string& id) const;

  // The JSON Schema of the form that upload() takes.
  static Json form_schema();

  const ServeCommand& command;
  Uploads& uploads;
};

}  // namespace longreach::tools
