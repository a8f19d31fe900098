#pragma once

#include "engine/service.h"
#include "tools/serve/intake.h"
#include "tools/serve/served_models.h"

namespace longreach::tools {

// The routes of the embedder and the reranker. Any thread may use it, and what it refers to must outlive it.
struct PoolingRoutes {
  void embed(InHand& in_hand) const;
  void rerank(InHand& in_hand) const;

  static Json embeddings_schema();
  static Json rerank_schema();

  Service& service;
  const ServedModels& models;
};

}  // namespace longreach::tools
