#include "models/hub/assets.h"

#include <fstream>
#include <random>
#include <sstream>

#include "models/error.h"
#include "models/hub/settings.h"

namespace longreach::models {
namespace {

std::filesystem::path asset_path(const std::string& name) {
  return HubSettings::from_environment().assets / "longreach" / name;
}

}  // namespace

std::string read_asset(const std::string& name) try {
  std::ostringstream bytes;
  bytes << std::ifstream(asset_path(name), std::ios::binary).rdbuf();
  return std::move(bytes).str();
} catch (const ModelError&) {
  return {};  // The user has no home folder.
}

void write_asset(const std::string& name, std::string_view bytes) try {
  const std::filesystem::path path = asset_path(name);
  const std::filesystem::path draft = path.string() + "." + std::to_string(std::random_device()());
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  if (std::ofstream(draft, std::ios::binary) << bytes << std::flush)
    std::filesystem::rename(draft, path, ignored);
  std::filesystem::remove(draft, ignored);
} catch (const ModelError&) {
  return;
}

}  // namespace longreach::models
