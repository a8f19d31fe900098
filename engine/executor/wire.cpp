#include <fmt/core.h>
#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/vector.hpp>

#include <sstream>

#include "engine/executor/commands.h"
#include "engine/executor/worker_group.h"
#include "memory/error.h"
#include "models/error.h"

// Each struct is taken apart by a binding, so that a new field stops the build until it travels too.
#define LONGREACH_FIELDS(Type, ...)                                                        \
  template <class Archive>                                                                 \
  void serialize(Archive& archive, Type& value) { /* NOLINT(bugprone-macro-parentheses) */ \
    auto& [__VA_ARGS__] = value;                                                           \
    archive(__VA_ARGS__);                                                                  \
  }

namespace cereal {

using namespace longreach;
using namespace longreach::executor;

// Those that have only numbers travel as their bytes.
template <class Archive, class Type>
requires std::is_class_v<Type> && std::is_aggregate_v<Type> && std::is_trivially_copyable_v<Type> &&
    (!std::ranges::range<Type>)void serialize(Archive& archive, Type& value) {
  archive(binary_data(&value, sizeof value));
}

LONGREACH_FIELDS(kernels::Card, name, total_bytes, free_bytes)
LONGREACH_FIELDS(storage::InputPart, role, file, line, text)
LONGREACH_FIELDS(models::Pixels, size, bytes)
LONGREACH_FIELDS(Open, model, options, tokens)
LONGREACH_FIELDS(Resize, options, tokens)
LONGREACH_FIELDS(Settle, cards, fetch)
LONGREACH_FIELDS(Keep, id, input, fingerprint, tokens, images, predecessor, growth)
LONGREACH_FIELDS(Grow, id, pages, first, tokens, images, text_bytes)
LONGREACH_FIELDS(Forward::Chunk, id, position, count, reach, reuse_selection, focus, pages, state_before,
                 state_after)
LONGREACH_FIELDS(HeadGroups, count, of)
LONGREACH_FIELDS(Forward, chunks, tokens, until, picture_rows, score_weights, score_groups, measures_mass,
                 opens_pages)
LONGREACH_FIELDS(Encode, tile)
LONGREACH_FIELDS(WorkerInfo, device, arithmetic, card, batch, weights, model)
LONGREACH_FIELDS(LikeliestPart, tokens, floor, all_finite)
LONGREACH_FIELDS(StoredPages, context, known, found, states)

// Only rank 0's store has images, and the names of saved conversations.
void save(BinaryOutputArchive& archive, const storage::Input& input) {
  std::vector<storage::InputPart> texts;
  for (const storage::InputPart& part : input.parts) {
    if (part.role != storage::kImageRole) texts.push_back(part);
  }
  archive(input.model, texts, input.salt, input.transient);
}

void load(BinaryInputArchive& archive, storage::Input& input) {
  archive(input.model, input.parts, input.salt, input.transient);
}

template <class Archive>
void serialize(Archive& archive, EngineOptions& options) {
  auto& [instruction_set, threads, weights, ram_bytes, disk_bytes, cache_bytes, store, attention, kept_tokens,
         device, gpu, rope, kv, one_search, later_ram_bytes, batch, batch_tokens, shared, image_pixels,
         rank_count, split, cluster, runtime, embedder, reranker, encoders, state_interval, speculate,
         draft_model, keep_weights_from, recent_pages] = options;
  auto& [indices, memory_bytes, total_share, cache_share, cache_tokens] = gpu;
  archive(weights, attention, kept_tokens, rope, kv, one_search, batch, batch_tokens, shared, split,
          memory_bytes, total_share, cache_share, cache_tokens, state_interval, speculate, keep_weights_from);
}

}  // namespace cereal

namespace longreach::executor {
namespace {

// The types of failure that callers tell apart. The most derived come first, and the last takes any.
using Failures =
    std::tuple<storage::DamageError, storage::StoreError, memory::CapacityError, models::ModelError,
               kernels::RankError, kernels::DeviceError, std::invalid_argument, std::runtime_error>;
constexpr std::size_t kNoFailure = std::tuple_size_v<Failures>;

template <std::size_t Kind = 0>
std::size_t kind_of(const std::exception_ptr& failure) try {
  std::rethrow_exception(failure);
} catch (const std::tuple_element_t<Kind, Failures>&) {
  return Kind;
} catch (...) {
  if constexpr (Kind + 1 < kNoFailure) return kind_of<Kind + 1>(failure);
  return Kind;
}

template <std::size_t Kind = 0>
std::exception_ptr make_failure(std::size_t kind, const std::string& message) {
  if (kind == Kind) return std::make_exception_ptr(std::tuple_element_t<Kind, Failures>(message));
  if constexpr (Kind + 1 < kNoFailure) return make_failure<Kind + 1>(kind, message);
  return nullptr;
}

template <std::size_t Kind = 0>
Command make_command(std::size_t kind) {
  if (kind == Kind) return Command(std::in_place_index<Kind>);
  if constexpr (Kind + 1 < std::variant_size_v<Command>) return make_command<Kind + 1>(kind);
  throw kernels::RankError("Rank 0 has sent an unknown command.\nInstall the same build on every machine.");
}

template <class... Values>
std::string encode(const Values&... values) {
  std::ostringstream stream;
  cereal::BinaryOutputArchive{stream}(values...);
  return std::move(stream).str();
}

}  // namespace

std::string encode_command(const Command& command) {
  return std::visit([&](const auto& one) { return encode(command.index(), one); }, command);
}

Command decode_command(std::string bytes, const EngineOptions& own) {
  std::istringstream stream(std::move(bytes));
  cereal::BinaryInputArchive archive(stream);
  std::size_t kind = 0;
  archive(kind);
  Command command = make_command(kind);
  if (auto* open = std::get_if<Open>(&command)) open->options = own;
  if (auto* resize = std::get_if<Resize>(&command)) resize->options = own;
  std::visit([&](auto& one) { archive(one); }, command);
  return command;
}

std::string encode_report(const Report& report) {
  const auto& [worker, stored, values, likeliest, damaged, recalled, tiers, failure] = report;
  return encode(worker, stored, values, likeliest, damaged, recalled, tiers,
                failure ? kind_of(failure) : kNoFailure, failure ? message_of(failure) : "");
}

Report decode_report(const std::string& bytes, std::string_view sender) {
  Report report;
  auto& [worker, stored, values, likeliest, damaged, recalled, tiers, failure] = report;
  std::size_t kind = 0;
  std::string message;
  std::istringstream stream(bytes);
  cereal::BinaryInputArchive{stream}(worker, stored, values, likeliest, damaged, recalled, tiers, kind,
                                     message);
  if (kind != kNoFailure) failure = make_failure(kind, fmt::format("{} failed: {}", sender, message));
  return report;
}

}  // namespace longreach::executor
