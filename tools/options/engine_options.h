#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/options.h"
#include "tools/options/section.h"

// The options that several commands share. What they fill in must outlive the parsing.
namespace longreach::tools {

inline constexpr const char* kMemoryHeading = "Memory (sizes such as 8G or 512MiB)";
inline constexpr const char* kOtherEnginesHeading = "As in InfLLM, lmdeploy and vLLM";
inline constexpr const char* kConfigOption = "--config";
inline constexpr const char* kRevisionOption = "--revision";

void add_model(CLI::App& app, std::string& model);
void add_store(const Section& section, std::filesystem::path& store);
void add_device(const Section& section, DeviceKind& kind, std::vector<int>& gpus);
// The device, the weights, memory and attention, in our words and in other engines'.
void add_engine(CLI::App& app, EngineOptions& options, std::optional<std::int64_t>& context_limit);

}  // namespace longreach::tools
