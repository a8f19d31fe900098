#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace longreach::models {

// Where the hub and its cache are, by the same environment variables as huggingface_hub.
struct HubSettings {
  std::string endpoint;  // Without a final slash.
  std::filesystem::path cache;
  std::filesystem::path assets;  // For what programs derive from models.
  std::string token;             // Empty if there is none, or if it is withheld.
  bool withholds_token = false;
  bool offline = false;
  std::string certificates;  // Empty for the system's own.
  // How long a server may stay silent.
  std::chrono::seconds lookup_timeout{};
  std::chrono::seconds download_timeout{};

  static HubSettings from_environment();
};

}  // namespace longreach::models
