#pragma once

#include <map>
#include <memory>

#include "engine/vision/impression.h"

namespace longreach {

// The impressions of the pictures that are in use. Each is formed once, and stored beside the picture's rows.
// The engine and the model must outlive it.
class Album {
 public:
  Album(Engine& engine, const Model::Parts& model) : engine_(engine), model_(model) {}

  // Where the store has one. It follows from all that shapes the engine's pages.
  static storage::RowsShape stored_shape(const Engine::Parts& engine, const Picture& picture);

  // Null if it has yet to be formed.
  const Impression* find(const SharedPicture& picture);
  // It is valid for as long as the picture is kept.
  const Impression& get(const SharedPicture& picture, const Observer& observer);

 private:
  struct Leaf {
    std::weak_ptr<const Picture> picture;
    Impression impression;
  };

  const Impression& add(const SharedPicture& picture, const Impression& impression);

  Engine& engine_;
  const Model::Parts& model_;
  std::map<storage::Digest, Leaf> leaves_;
};

}  // namespace longreach
