#include "models/checkpoint/gguf.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include <set>
#include <type_traits>

#include "models/error.h"
#include "models/hub/gguf_names.h"
#include "models/input_file.h"
#include "models/printable.h"
#include "models/utf8.h"

namespace longreach::models {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "only little-endian GGUF files are read");

// Gemma 4's header has 15 MB, nearly all of it the vocabulary. The largest models have some 1,000s of
// tensors.
constexpr std::int64_t kMaxGgufHeaderBytes = 128 << 20;
constexpr std::int64_t kMaxGgufEntries = 1 << 16;
constexpr std::int64_t kMaxGgufNameBytes = 1024;
constexpr std::int64_t kMaxGgufValues = 1 << 20;  // In all the arrays that become JSON.
constexpr std::int64_t kMaxVocabularyItems = 1 << 22;
constexpr std::int64_t kMaxGgufDimensions = 4;

constexpr std::array kVocabularyArrays = {"tokenizer.ggml.tokens", "tokenizer.ggml.merges",
                                          "tokenizer.ggml.scores", "tokenizer.ggml.token_type",
                                          "tokenizer.ggml.precompiled_charsmap"};

// The types of metadata, in the order of their numbers.
enum class GgufValue : std::uint8_t {
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kF32,
  kBool,
  kString,
  kArray,
  kU64,
  kI64,
  kF64
};

struct GgmlType {
  std::uint32_t number;
  std::string_view name;
  std::int64_t block_values, block_bytes;
};

constexpr auto kGgmlTypes = std::to_array<GgmlType>({
    {0, "F32", 1, 4},         {1, "F16", 1, 2},         {2, "Q4_0", 32, 18},      {3, "Q4_1", 32, 20},
    {6, "Q5_0", 32, 22},      {7, "Q5_1", 32, 24},      {8, "Q8_0", 32, 34},      {9, "Q8_1", 32, 36},
    {10, "Q2_K", 256, 84},    {11, "Q3_K", 256, 110},   {12, "Q4_K", 256, 144},   {13, "Q5_K", 256, 176},
    {14, "Q6_K", 256, 210},   {15, "Q8_K", 256, 292},   {16, "IQ2_XXS", 256, 66}, {17, "IQ2_XS", 256, 74},
    {18, "IQ3_XXS", 256, 98}, {19, "IQ1_S", 256, 50},   {20, "IQ4_NL", 32, 18},   {21, "IQ3_S", 256, 110},
    {22, "IQ2_S", 256, 82},   {23, "IQ4_XS", 256, 136}, {24, "I8", 1, 1},         {25, "I16", 1, 2},
    {26, "I32", 1, 4},        {27, "I64", 1, 8},        {28, "F64", 1, 8},        {29, "IQ1_M", 256, 56},
    {30, "BF16", 1, 2},       {34, "TQ1_0", 256, 54},   {35, "TQ2_0", 256, 66},   {39, "MXFP4", 32, 17},
    {40, "NVFP4", 64, 36},    {41, "Q1_0", 128, 18},    {42, "Q2_0", 64, 18},     {43, "F8_E4M3", 1, 1},
});

std::string as_valid_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const utf8::Character character = utf8::first(bytes);
    utf8::append(text, character.code);
    bytes.remove_prefix(character.size);
  }
  return text;
}

// Nothing if the rows are not whole blocks, or if the number of values or of bytes overflows.
std::optional<std::int64_t> bytes_of_blocks(std::span<const std::int64_t> shape, const GgmlType& type) {
  if ((shape.empty() ? 1 : shape.back()) % type.block_values != 0) return std::nullopt;
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count)) return std::nullopt;
  }
  if (__builtin_mul_overflow(count / type.block_values, type.block_bytes, &count)) return std::nullopt;
  return count;
}

void refuse_other_than_model(const GgufFile& file) {
  const auto is = [&](const char* key, const char* value) {
    return file.metadata().value(key, json()) == value;
  };
  const auto refuse = [&](std::string_view what, std::string_view remedy) {
    throw ModelError(fmt::format("{} is {}, not a language model.\n{}", file.path().string(), what, remedy));
  };
  constexpr std::string_view kGiveModel = "Give the GGUF file of the model itself.";
  if (is("general.type", "mmproj") || is("general.architecture", "clip"))
    refuse("a multimodal projector (mmproj)", kGiveModel);
  if (is("general.type", "imatrix")) refuse("an importance matrix", kGiveModel);
  if (is("general.type", "adapter"))
    refuse("a LoRA adapter", "Merge it into its model with llama-export-lora, and give the result.");
}

// `index` counts from 0, as split.no does.
void check_place_of_part(const GgufFile& part, std::size_t index, std::size_t count) {
  const json number = part.metadata().value("split.no", json(0U));
  const json total = part.metadata().value("split.count", json(1U));
  if (!number.is_number_unsigned() || !total.is_number_unsigned())
    throw_damaged(part.path(), "has a malformed split.no or split.count");
  // A file that was merged from parts has a count of 0.
  const auto found = std::max<std::size_t>(total.get<std::size_t>(), 1);
  if (number == index && found == count) return;
  throw ModelError(
      fmt::format("{} holds part {} of {} of a model, but is named as {}.\nKeep all the parts in one folder, "
                  "under their own names: NAME-00001-of-{:05}.gguf and so on.",
                  part.path().string(), number.get<std::size_t>() + 1, found,
                  count == 1 ? "a whole one" : fmt::format("part {} of {}", index + 1, count), found));
}

void check_tensors_of_parts(std::span<const GgufFile> parts) {
  std::set<std::string_view> names;
  for (const GgufFile& part : parts) {
    for (const GgufTensor& tensor : part.tensors()) {
      if (names.insert(tensor.name).second) continue;
      throw_damaged(part.path(), fmt::format("has {}, as an earlier part does", printable(tensor.name)));
    }
  }
  const json expected = parts.front().metadata().value("split.tensors.count", json(names.size()));
  if (expected == names.size()) return;
  throw ModelError(
      fmt::format("the parts of {} have {} tensors, but split.tensors.count is {}.\nDownload all of them "
                  "again, from one place.",
                  parts.front().path().string(), names.size(), printable(expected.dump())));
}

}  // namespace

// Reads the fields of a header one after another, through a buffer.
class GgufFile::Reader {
 public:
  Reader(const std::filesystem::path& path, std::int64_t offset) : file_(path), offset_(offset) {}

  const InputFile& file() const { return file_; }
  std::int64_t offset() const { return offset_; }

  [[noreturn]] void fail(std::string_view fault) const { throw_damaged(file_.path(), fault); }

  // The result lives until the next call.
  std::string_view bytes(std::int64_t count) {
    constexpr std::int64_t kBufferBytes = 1 << 16;
    if (count > file_.size() - offset_) fail("is cut off within its header");
    if (count > kMaxGgufHeaderBytes - offset_)
      fail(fmt::format("has a header of over {} MiB", kMaxGgufHeaderBytes >> 20));
    if (count > std::ssize(unread_)) {
      buffer_ = file_.read(offset_, std::clamp(kBufferBytes, count, file_.size() - offset_));
      unread_ = buffer_;
    }
    const std::string_view result = unread_.substr(0, count);
    unread_.remove_prefix(count);
    offset_ += count;
    return result;
  }

  template <typename T>
  T field() {
    T value{};
    bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  template <typename T = std::uint64_t>
  std::int64_t count(std::string_view of_what, std::int64_t most) {
    const std::uint64_t value = field<T>();
    if (value > static_cast<std::uint64_t>(most))
      fail(fmt::format("claims {} {}; expected at most {}", value, of_what, most));
    return static_cast<std::int64_t>(value);
  }

  std::string_view string() { return bytes(count("bytes in a string", kMaxGgufHeaderBytes)); }
  std::string name() { return as_valid_utf8(bytes(count("bytes in a name", kMaxGgufNameBytes))); }

  GgufValue type() {
    const auto number = field<std::uint32_t>();
    if (number > static_cast<std::uint32_t>(GgufValue::kF64))
      fail(fmt::format("has metadata of the unknown type {}", number));
    return static_cast<GgufValue>(number);
  }

  json scalar(GgufValue type) {
    switch (type) {
      case GgufValue::kU8:
        return integer<std::uint8_t>();
      case GgufValue::kI8:
        return integer<std::int8_t>();
      case GgufValue::kU16:
        return integer<std::uint16_t>();
      case GgufValue::kI16:
        return integer<std::int16_t>();
      case GgufValue::kU32:
        return integer<std::uint32_t>();
      case GgufValue::kI32:
        return integer<std::int32_t>();
      case GgufValue::kU64:
        return integer<std::uint64_t>();
      case GgufValue::kI64:
        return integer<std::int64_t>();
      case GgufValue::kF32:
        return field<float>();
      case GgufValue::kF64:
        return field<double>();
      case GgufValue::kBool:
        return field<std::uint8_t>() != 0;
      case GgufValue::kString:
        return as_valid_utf8(string());
      case GgufValue::kArray:
        break;
    }
    fail("has an array of arrays in its metadata");
  }

  void skip(GgufValue type) {
    if (type == GgufValue::kString) {
      string();
    } else {
      scalar(type);
    }
  }

  void check_version() {
    file_.refuse_lfs_pointer();
    const std::string path = file_.path().string();
    const std::string_view magic = bytes(4);
    if (magic == "lmgg" || magic == "fmgg" || magic == "tjgg") {
      throw ModelError(fmt::format(
          "{} is in the GGML format that came before GGUF.\nUse a GGUF file of the model.", path));
    }
    if (magic != "GGUF") fail("is not a GGUF file");
    const auto version = field<std::uint32_t>();
    if (version == 2 || version == 3) return;
    if (version != 0 && version % (1U << 24) == 0) {
      throw ModelError(fmt::format(
          "{} is a big-endian GGUF file, which is not supported.\nUse the model's little-endian file.",
          path));
    }
    throw ModelError(
        fmt::format("{} has GGUF version {}; expected 2 or 3.\nUse another GGUF file, or the original model.",
                    path, version));
  }

 private:
  template <typename T>
  json integer() {
    const T value = field<T>();
    if constexpr (std::is_signed_v<T>) {
      if (value < 0) return value;
    }
    return static_cast<std::make_unsigned_t<T>>(value);
  }

  InputFile file_;
  std::int64_t offset_;
  std::string buffer_;
  std::string_view unread_;  // The end of the buffer, which starts at offset_.
};

GgufFile::GgufFile(const std::filesystem::path& path) : path_(path) {
  Reader reader(path, 0);
  reader.check_version();
  const std::int64_t tensors = reader.count("tensors", kMaxGgufEntries);
  read_metadata(reader, reader.count("keys", kMaxGgufEntries));
  read_tensors(reader, tensors);
}

void GgufFile::read_metadata(Reader& reader, std::int64_t count) {
  json metadata = json::object();
  std::int64_t values_left = kMaxGgufValues;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::string key = reader.name();
    if (metadata.contains(key) || arrays_.contains(key))
      reader.fail(fmt::format("has the key {} twice", printable(key)));
    if (const GgufValue type = reader.type(); type != GgufValue::kArray) {
      metadata[key] = reader.scalar(type);
      continue;
    }
    const GgufValue type = reader.type();
    const bool stays = std::ranges::find(kVocabularyArrays, key) != kVocabularyArrays.end();
    const std::int64_t size =
        reader.count("items in " + printable(key), stays ? kMaxVocabularyItems : values_left);
    if (stays) {
      arrays_[key] = {static_cast<std::uint32_t>(type), size, reader.offset()};
      for (std::int64_t item = 0; item < size; ++item) reader.skip(type);
    } else {
      values_left -= size;
      json& items = metadata[key] = json::array();
      for (std::int64_t item = 0; item < size; ++item) items.push_back(reader.scalar(type));
    }
  }
  metadata_ = std::make_shared<const json>(std::move(metadata));
}

void GgufFile::read_tensors(Reader& reader, std::int64_t count) {
  // Bounds an offset and a size, so that their sum cannot overflow.
  constexpr std::int64_t kMaxBytes = std::int64_t{1} << 60;
  const json given = metadata_->value("general.alignment", json(32U));
  if (!given.is_number_unsigned() || given > UINT32_MAX || !std::has_single_bit(given.get<std::uint64_t>()))
    reader.fail(fmt::format("has general.alignment {}; expected a power of two", printable(given.dump())));
  const auto alignment = given.get<std::int64_t>();

  std::set<std::string> names;
  for (std::int64_t i = 0; i < count; ++i) {
    GgufTensor& tensor = tensors_.emplace_back(GgufTensor{.name = reader.name()});
    const std::string shown = printable(tensor.name);
    if (!names.insert(tensor.name).second) reader.fail(fmt::format("has the tensor {} twice", shown));
    tensor.shape.resize(reader.count<std::uint32_t>("dimensions for " + shown, kMaxGgufDimensions));
    for (std::int64_t& extent : tensor.shape) extent = reader.count("values in " + shown, kMaxBytes);
    std::ranges::reverse(tensor.shape);

    const auto number = reader.field<std::uint32_t>();
    const auto* type = std::ranges::find(kGgmlTypes, number, &GgmlType::number);
    const bool known = type != kGgmlTypes.end();
    tensor.type = known ? std::string(type->name) : fmt::format("type {}", number);
    const auto bytes = bytes_of_blocks(tensor.shape, known ? *type : GgmlType{.block_values = 1});
    if (!bytes || *bytes > kMaxBytes)
      reader.fail(fmt::format("gives {} a shape that {} cannot have", shown, tensor.type));
    tensor.bytes = *bytes;
    tensor.offset = reader.count("bytes before " + shown, kMaxBytes);
    if (tensor.offset % alignment != 0)
      reader.fail(fmt::format("does not align {} to {} bytes", shown, alignment));
  }

  // The offsets count from the first aligned byte after the header.
  const std::int64_t data_start = (reader.offset() + alignment - 1) / alignment * alignment;
  std::vector<const GgufTensor*> in_file;
  for (GgufTensor& tensor : tensors_) {
    tensor.offset += data_start;
    in_file.push_back(&tensor);
  }
  std::ranges::sort(in_file, {}, [](const GgufTensor* t) { return std::pair(t->offset, t->bytes); });
  std::int64_t end = 0;
  for (const GgufTensor* tensor : in_file) {
    if (tensor->offset < end) reader.fail(fmt::format("has an overlap before {}", printable(tensor->name)));
    end = tensor->offset + tensor->bytes;
  }
  if (end > reader.file().size())
    reader.fail(fmt::format("is cut off: expected {} bytes, found {}", end, reader.file().size()));
}

std::int64_t GgufFile::array_size(std::string_view key) const {
  const auto array = arrays_.find(key);
  return array == arrays_.end() ? 0 : array->second.size;
}

void GgufFile::read_strings(std::string_view key, const std::function<void(std::string_view)>& visit) const {
  if (array_size(key) == 0) return;
  const Array& array = arrays_.find(key)->second;
  Reader reader(path_, array.offset);
  if (static_cast<GgufValue>(array.type) != GgufValue::kString)
    reader.fail(fmt::format("has other than strings in {}", key));
  for (std::int64_t i = 0; i < array.size; ++i) visit(reader.string());
}

std::vector<double> GgufFile::read_numbers(std::string_view key) const {
  if (array_size(key) == 0) return {};
  const Array& array = arrays_.find(key)->second;
  Reader reader(path_, array.offset);
  std::vector<double> numbers(array.size);
  for (double& number : numbers) {
    const json value = reader.scalar(static_cast<GgufValue>(array.type));
    if (!value.is_number()) reader.fail(fmt::format("has other than numbers in {}", key));
    number = value.get<double>();
  }
  return numbers;
}

std::vector<GgufFile> open_gguf_parts(ModelFiles& files, const DownloadProgress& progress) {
  const std::optional<std::string>& first = files.gguf(progress);
  if (!first) throw ModelError(fmt::format("{} is not a GGUF model", files.name()));
  const std::vector<std::string> names = gguf_part_names(*first);
  std::vector<GgufFile> parts;
  for (const std::string& name : names) {
    const GgufFile& part = parts.emplace_back(files.require(name, progress));
    refuse_other_than_model(part);
    check_place_of_part(part, parts.size() - 1, names.size());
  }
  check_tensors_of_parts(parts);
  return parts;
}

}  // namespace longreach::models
