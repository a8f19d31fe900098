#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "tools/commands.h"
#include "tools/json.h"
#include "tools/process.h"
#include "tools/progress.h"
#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

constexpr int kBarCells = 40;

// What is in use, in '#', then the rest of the limit in '-', then what passes the limit in '!'.
std::string bar(std::int64_t bytes, std::int64_t limit, std::int64_t scale, bool whole) {
  const auto cells = [&](std::int64_t size) {
    if (size <= 0) return 0;
    return std::max(1, static_cast<int>(kBarCells * static_cast<double>(size) / static_cast<double>(scale)));
  };
  std::string drawn(cells(std::min(bytes, limit)), '#');
  if (whole) drawn.resize(std::min<std::size_t>(drawn.size(), kBarCells - (bytes > limit ? 1 : 0)));
  if (whole) drawn.resize(kBarCells, bytes > limit ? '!' : '-');
  return drawn;
}

void print_row(std::string_view label, std::int64_t bytes, std::string_view picture = {}) {
  print(fmt::format("  {:<32}{:>10}{}{}\n", label, format_size(bytes), picture.empty() ? "" : "  ", picture));
}

void print_total(std::int64_t bytes, std::int64_t limit) {
  print_row("total", bytes, bar(bytes, limit, std::max(bytes, limit), true));
}

void print_shares(const Shares& shares, std::int64_t limit, std::string_view overhead) {
  const std::int64_t scale = std::max(shares.total(), limit);
  const std::pair<std::string_view, std::int64_t> rows[] = {{overhead, shares.overhead},
                                                            {"weights", shares.weights},
                                                            {"vision tower", shares.vision},
                                                            {"workspace", shares.workspace},
                                                            {"sinks, window and selection", shares.attended},
                                                            {"sketches", shares.sketches},
                                                            {"other blocks", shares.far_blocks}};
  for (const auto& [label, bytes] : rows) {
    if (bytes > 0) print_row(label, bytes, bar(bytes, scale, scale, false));
  }
  print_total(shares.total(), limit);
}

void print_table(const PlanCommand& command, const Forecast& plan) {
  print(fmt::format("{}, {} tokens\nOn {}: {}.\n", printable_line(command.model),
                    format_count(plan.context_tokens), plan.device, plan.reason));
  if (plan.split.size() > 1)
    print(fmt::format("The ranks share it as --tensor-split {}.\n", fmt::join(plan.split, ",")));
  for (const Forecast::Gpu& gpu : plan.gpus) {
    if (gpu.shares.total() == 0) continue;
    print(fmt::format("\n{}: {} free{}\n", gpu.name, format_size(gpu.free_bytes),
                      gpu.limit_bytes < gpu.free_bytes ? ", capped at " + format_size(gpu.limit_bytes) : ""));
    print_shares(gpu.shares, gpu.limit_bytes,
                 plan.split.size() > 1 ? "CUDA, cuBLAS and NCCL" : "CUDA and cuBLAS");
  }
  print(fmt::format("\nRAM: up to {}\n", format_size(plan.ram_limit_bytes)));
  print_shares(plan.ram, plan.ram_limit_bytes, "program, libraries and text");
  print(fmt::format("\nDisk: up to {}\n", format_size(plan.disk_limit_bytes)));
  print_total(plan.disk_bytes, plan.disk_limit_bytes);

  print(fmt::format("\nMoved per token with {} KV, about\n", plan.kv_type));
  print_row(plan.gpus.empty() ? "decode: read in RAM" : "decode: read on the GPU", plan.per_token.computed);
  if (!plan.gpus.empty()) print_row("decode: from RAM to the GPU", plan.per_token.uploaded);
  print_row("decode: from the disk", plan.per_token.read);
  print_row("ingest: to the disk", plan.per_token.written);
  if (plan.split.size() > 1) print_row("from each rank to the others", plan.per_token.exchanged);

  print(fmt::format("\nIt {}. {}\n", plan.refusal.empty() ? "fits" : "does not fit",
                    plan.max_context_tokens > 0 ? fmt::format("The longest context that does is {} tokens.",
                                                              format_count(plan.max_context_tokens))
                                                : "No context does."));
}

Json to_json(const Forecast& plan) {
  std::vector<Json> gpus;
  gpus.reserve(plan.gpus.size());
  for (const auto& [name, free_bytes, limit_bytes, shares] : plan.gpus) {
    gpus.push_back(Json::object({{"name", name},
                                 {"free_bytes", free_bytes},
                                 {"limit_bytes", limit_bytes},
                                 {"overhead_bytes", shares.overhead},
                                 {"weights_bytes", shares.weights},
                                 {"vision_bytes", shares.vision},
                                 {"workspace_bytes", shares.workspace},
                                 {"cache_bytes", shares.cache()},
                                 {"total_bytes", shares.total()}}));
  }
  const Forecast::Traffic& moved = plan.per_token;
  return Json::object({{"fits", plan.refusal.empty()},
                       {"refusal", plan.refusal.empty() ? Json(nullptr) : Json(plan.refusal)},
                       {"backend", plan.device},
                       {"kv", plan.kv_type},
                       {"context_tokens", plan.context_tokens},
                       {"max_context_tokens", plan.max_context_tokens},
                       {"ram_bytes", plan.ram.total()},
                       {"ram_limit_bytes", plan.ram_limit_bytes},
                       {"disk_bytes", plan.disk_bytes},
                       {"disk_limit_bytes", plan.disk_limit_bytes},
                       {"split", Json::array(std::vector<Json>(plan.split.begin(), plan.split.end()))},
                       {"gpus", Json::array(gpus)},
                       {"per_token", Json::object({{"computed_bytes", moved.computed},
                                                   {"uploaded_bytes", moved.uploaded},
                                                   {"disk_read_bytes", moved.read},
                                                   {"disk_written_bytes", moved.written},
                                                   {"exchanged_bytes", moved.exchanged}})}});
}

}  // namespace

void run(const PlanCommand& command, Console& console) {
  ProgressMeter meter(console);
  ForecastRequest request = command.request;
  request.keep = !command.no_store;
  const Forecast plan = forecast(command.model, command.engine, request, meter.observer());
  console.clear_status();
  if (command.json) {
    print(to_json(plan).line());
  } else {
    print_table(command, plan);
  }
  if (!plan.refusal.empty()) throw std::runtime_error(plan.refusal);
}

}  // namespace longreach::tools
