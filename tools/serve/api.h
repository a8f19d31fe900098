#pragma once

#include <functional>
#include <string>

#include "tools/commands.h"
#include "tools/serve/access.h"
#include "tools/serve/api_error.h"
#include "tools/serve/completions.h"
#include "tools/serve/files.h"
#include "tools/serve/pooling.h"
#include "tools/serve/responses.h"
#include "tools/serve/tokens.h"

namespace longreach::tools {

// Answers HTTP requests from a service, on any number of threads. That and the command must outlive it.
class Api {
 public:
  using Log = std::function<void(LogLevel, std::string_view)>;

  // `reading_ram_bytes` is as for an Extractor.
  Api(Service& service, const ServeCommand& command, AccessPolicy access,
      std::optional<std::int64_t> reading_ram_bytes, Log log);

  // Each request of a connection, in turn.
  void serve(Connection& connection);

 private:
  void answer(Exchange& exchange);
  void dispatch(Exchange& exchange);
  void dispatch(InHand& in_hand);
  void fail(Exchange& exchange, const ApiError& error);
  void record(const Exchange& exchange);
  void require_key(const RequestHead& head) const;

  Service& service_;
  const ServeCommand& command_;
  const AccessPolicy access_;
  const ServedModels models_;
  const Log log_;
  const storage::Warn warn_ = std::bind_front(log_, LogLevel::kWarning);
  Metrics metrics_;
  Intake intake_{command_};
  Extractor extractor_;
  UploadStore upload_store_{command_.engine.store,
                            command_.no_store ? Records::Lifetime::kProcess : Records::Lifetime::kDurable,
                            warn_};
  Uploads uploads_{upload_store_, extractor_, service_, intake_.tokenizing, command_.model, warn_};
  const FileRoutes files_{command_, uploads_};
  const Completions completions_{
      service_, command_, models_, {service_, command_, uploads_, extractor_}, metrics_};
  ResponseStore response_store_{command_, warn_};
  const ResponseRoutes responses_{completions_, response_store_, warn_};
  const PoolingRoutes pooling_{service_, models_};
  const TokenRoutes tokens_{completions_};
};

}  // namespace longreach::tools
