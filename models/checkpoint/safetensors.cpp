#include "models/checkpoint/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <set>
#include <stdexcept>

#include "models/error.h"
#include "models/json_file.h"
#include "models/printable.h"

namespace longreach::models {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr const char* kSingleFile = "model.safetensors";
constexpr const char* kIndexFile = "model.safetensors.index.json";
// Bounds every number in a header, so that sums of two cannot overflow.
constexpr std::uint64_t kMaxNumber = std::uint64_t{1} << 60;

std::optional<kernels::DType> parse_type(std::string_view name) {
  if (name == "BF16") return kernels::DType::kBF16;
  if (name == "F16") return kernels::DType::kF16;
  if (name == "F32") return kernels::DType::kF32;
  return std::nullopt;
}

std::optional<std::vector<std::int64_t>> parse_numbers(const json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) return std::nullopt;
  std::vector<std::int64_t> numbers;
  for (const json& item : *list) {
    if (!item.is_number_unsigned() || item.get<std::uint64_t>() > kMaxNumber) return std::nullopt;
    numbers.push_back(item.get<std::int64_t>());
  }
  return numbers;
}

bool shape_fits_bytes(const TensorInfo& tensor, std::int64_t bytes) {
  for (const std::int64_t extent : tensor.shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) return false;
  }
  return bytes == tensor.bytes;
}

void check_length(const InputFile& file, std::int64_t least) {
  if (file.size() >= least) return;
  throw_damaged(file.path(), fmt::format("is cut off: expected {} bytes, found {}", least, file.size()));
}

// The file starts with the length of its JSON header; the tensors' offsets count from the header's end.
std::int64_t read_data_start(const InputFile& file) {
  file.refuse_lfs_pointer();
  std::uint64_t length = 0;
  check_length(file, sizeof length);
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length == 0 || length > kMaxJsonBytes) throw_damaged(file.path(), "is not a safetensors file");
  const auto start = static_cast<std::int64_t>(sizeof length + length);
  if (file.size() < start) throw_damaged(file.path(), "is cut off within its header");
  return start;
}

[[noreturn]] void throw_no_weights(ModelFiles& files, const DownloadProgress& progress) {
  if (files.has("pytorch_model.bin", progress) || files.has("pytorch_model.bin.index.json", progress)) {
    throw ModelError(fmt::format(
        "{} has its weights only as pytorch_model.bin, a pickle, which is never loaded.\n"
        "Convert it to safetensors with transformers' save_pretrained(), or choose another model.",
        files.name()));
  }
  throw ModelError(fmt::format("{} has neither {} nor {}.\nChoose a model with safetensors weights.",
                               files.name(), kSingleFile, kIndexFile));
}

}  // namespace

TensorFiles::TensorFiles(ModelFiles& files, const DownloadProgress& progress) {
  if (files.gguf(progress)) {
    add_gguf(open_gguf_parts(files, progress));
    return;
  }
  // What is on this machine is tried first, so that a cached model never waits for the hub.
  if (files.is_local(kSingleFile) || (!files.is_local(kIndexFile) && files.has(kSingleFile, progress))) {
    for (const Entry& entry : open_shard(files.require(kSingleFile, progress))) {
      tensors_.emplace(entry.info.name, entry);
    }
  } else if (files.has(kIndexFile, progress)) {
    add_shards(files, progress);
  } else {
    throw_no_weights(files, progress);
  }
}

TensorFiles::TensorFiles(std::span<const GgufFile> parts) { add_gguf(parts); }

void TensorFiles::add_gguf(std::span<const GgufFile> parts) {
  for (const GgufFile& part : parts) {
    for (const auto& [name, type, shape, offset, bytes] : part.tensors())
      tensors_[name] = {
          {name, parse_type(type).value_or(kernels::DType::kF32), shape, shards_.size(), offset, bytes},
          type};
    shards_.emplace_back(part.path());
  }
}

void TensorFiles::add_shards(ModelFiles& files, const DownloadProgress& progress) {
  const std::filesystem::path index_path = files.require(kIndexFile, progress);
  const json index = read_json(index_path);
  const auto weight_map = index.find("weight_map");
  if (weight_map == index.end() || !weight_map->is_object() || weight_map->empty()) {
    throw_damaged(index_path, "has no weight_map");
  }
  std::map<std::string, std::set<std::string>> listed;
  for (const auto& [tensor, shard] : weight_map->get_ref<const json::object_t&>()) {
    if (!shard.is_string()) throw_damaged(index_path, fmt::format("names no file for {}", printable(tensor)));
    listed[shard.get<std::string>()].insert(tensor);
  }

  for (auto& [shard, expected] : listed) {
    const std::filesystem::path path = files.require(shard, progress);
    for (const Entry& entry : open_shard(path)) {
      // Where two shards hold the same name, the index decides.
      const std::string& name = entry.info.name;
      if (expected.erase(name) > 0 || !contains(name)) tensors_.insert_or_assign(name, entry);
    }
    if (!expected.empty()) {
      throw_damaged(path, fmt::format("lacks {}, which the index puts there", printable(*expected.begin())));
    }
  }
}

std::vector<TensorFiles::Entry> TensorFiles::open_shard(const std::filesystem::path& path) {
  const InputFile& file = shards_.emplace_back(path);
  const std::int64_t data_start = read_data_start(file);
  const json header = parse_json(file.read(8, data_start - 8), path);

  std::vector<Entry> entries;
  for (const auto& [name, fields] : header.get_ref<const json::object_t&>()) {
    if (name == "__metadata__") continue;
    const auto dtype = fields.find("dtype");
    const auto shape = parse_numbers(fields, "shape");
    const auto range = parse_numbers(fields, "data_offsets");
    if (dtype == fields.end() || !dtype->is_string() || dtype->get_ref<const std::string&>().empty() ||
        !shape || !range || range->size() != 2 || range->front() > range->back()) {
      throw_damaged(path, fmt::format("has a malformed entry for {}", printable(name)));
    }
    Entry entry{{.name = name,
                 .shape = *shape,
                 .shard = shards_.size() - 1,
                 .offset = data_start + range->front(),
                 .bytes = range->back() - range->front()},
                dtype->get<std::string>()};
    const auto type = parse_type(entry.type);
    entry.info.type = type.value_or(kernels::DType::kF32);
    const bool of_bytes = entry.type == "U8" || entry.type == "F8_E4M3";
    if ((type || of_bytes || entry.type == "I32") &&
        !shape_fits_bytes(entry.info, of_bytes ? 1 : size_of(entry.info.type))) {
      throw_damaged(path, fmt::format("gives {} a shape that does not match its {} bytes", printable(name),
                                      entry.info.bytes));
    }
    entries.push_back(std::move(entry));
  }

  // The format requires the tensors to cover the rest of the file exactly.
  std::ranges::sort(entries, {}, [](const Entry& e) { return std::pair(e.info.offset, e.info.bytes); });
  std::int64_t end = data_start;
  for (const Entry& entry : entries) {
    if (entry.info.offset != end) {
      throw_damaged(path, fmt::format("has a gap or an overlap before {}", printable(entry.info.name)));
    }
    end += entry.info.bytes;
  }
  check_length(file, end);
  if (file.size() > end) {
    throw_damaged(path, fmt::format("is too long: expected {} bytes, found {}", end, file.size()));
  }
  return entries;
}

void TensorFiles::rename(std::string_view prefix, std::string_view replacement) {
  for (const std::string& name : names()) {
    if (!name.starts_with(prefix)) continue;
    auto tensor = tensors_.extract(name);
    tensor.key().replace(0, prefix.size(), replacement);
    tensors_.insert(std::move(tensor));
  }
}

std::vector<std::string> TensorFiles::names() const {
  std::vector<std::string> result;
  result.reserve(tensors_.size());
  for (const auto& [name, entry] : tensors_) result.push_back(name);
  return result;
}

std::string_view TensorFiles::type_of(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found != tensors_.end() ? found->second.type : std::string_view();
}

const TensorInfo& TensorFiles::require_as(std::string_view type, std::string_view name,
                                          std::span<const std::int64_t> shape) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) {
    throw ModelError(fmt::format("{}: expected [{}], but the checkpoint has no such tensor", name,
                                 fmt::join(shape, ", ")));
  }
  const auto& [tensor, stored] = found->second;
  if (type.empty() ? !parse_type(stored) : stored != type) {
    throw ModelError(fmt::format("{}: expected {}, found {}.\nUse the unquantised model.", name,
                                 type.empty() ? "BF16, F16 or F32" : type, printable(stored)));
  }
  const auto long_axes = std::views::filter([](std::int64_t extent) { return extent != 1; });
  if (!std::ranges::equal(tensor.shape | long_axes, shape | long_axes)) {
    throw ModelError(fmt::format("{}: expected [{}], found [{}]", name, fmt::join(shape, ", "),
                                 printable(fmt::format("{}", fmt::join(tensor.shape, ", ")))));
  }
  return tensor;
}

std::string TensorFiles::sample() const {
  constexpr std::int64_t kBytes = 256;
  std::string all;
  for (const auto& [name, entry] : tensors_) {
    std::string some(std::min(kBytes, entry.info.bytes / 2), '\0');
    read(entry.info, entry.info.bytes / 2, std::as_writable_bytes(std::span(some)));
    all += some;
  }
  return all;
}

std::string TensorFiles::identity() const {
  std::string all;
  for (const InputFile& shard : shards_) all += shard.identity();
  return all;
}

void TensorFiles::read_rows(const TensorInfo& tensor, std::int64_t first, std::int64_t stride,
                            std::int64_t cols, std::span<std::byte> out) const {
  const std::int64_t each = size_of(tensor.type);
  const std::size_t run = cols == stride ? out.size() : cols * each;
  for (std::size_t at = 0; at < out.size(); at += run, first += stride)
    read(tensor, first * each, out.subspan(at, run));
}

void TensorFiles::read(const TensorInfo& tensor, std::int64_t byte_offset, std::span<std::byte> out) const {
  if (byte_offset < 0 || std::ssize(out) > tensor.bytes - byte_offset) {
    throw std::out_of_range(fmt::format("{}: cannot read {} bytes at offset {} of {}", tensor.name,
                                        out.size(), byte_offset, tensor.bytes));
  }
  shards_.at(tensor.shard).read(tensor.offset + byte_offset, out);
}

}  // namespace longreach::models
