#pragma once

#include <optional>
#include <string>
#include <utility>

#include "engine/model.h"

namespace longreach::tools {

// A model that is opened when it is first needed. Files are read before it, so that a wrong one is refused
// without a download, unless it is an image, which only the model can say yes to.
class LazyModel {
 public:
  LazyModel(std::string name, Observer observer) : name_(std::move(name)), observer_(std::move(observer)) {}

  const Model& get() { return model_ ? *model_ : model_.emplace(name_, observer_); }

 private:
  std::string name_;
  Observer observer_;
  std::optional<Model> model_;
};

}  // namespace longreach::tools
