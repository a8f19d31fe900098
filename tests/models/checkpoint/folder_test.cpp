#include <gmock/gmock.h>

#include "models/checkpoint/safetensors.h"
#include "models/hub/files.h"
#include "models/printable.h"
#include "tests/models/checkpoint/refusal.h"
#include "tests/support/safetensors_writer.h"
#include "tests/support/temp_dir.h"

namespace longreach::models {
namespace {

namespace fs = std::filesystem;
using test::refusal;
using test::safetensors_header;
using test::SafetensorsWriter;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Shape = std::vector<std::int64_t>;

std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

std::string read(const TensorFiles& tensors, const TensorInfo& tensor, std::int64_t offset,
                 std::size_t size) {
  std::string text(size, '?');
  tensors.read(tensor, offset, std::as_writable_bytes(std::span(text)));
  return text;
}

class Folder : public ::testing::Test {
 protected:
  Folder() { folder_.write("config.json", "{}"); }

  TensorFiles open() const {
    ModelFiles files(folder_.path());
    return {files, {}};
  }
  std::string refusal_to_open() const {
    return refusal([&] { open(); });
  }
  void write_index(const std::string& weight_map) const {
    folder_.write("model.safetensors.index.json", R"({"weight_map": )" + weight_map + "}");
  }

  test::TempDir folder_;
  const std::string weights_ = SafetensorsWriter()
                                   .add("up", "BF16", {2, 3}, bytes_of("aabbccddeeff"))
                                   .add("ids", "I64", {1}, bytes_of("12345678"))
                                   .add("norm", "F32", {2}, bytes_of("AAAABBBB"))
                                   .bytes();
};

TEST_F(Folder, FindsItsFiles) {
  ModelFiles files(folder_.path());
  EXPECT_EQ(files.name(), folder_.path());
  EXPECT_EQ(files.require("config.json", {}), folder_.path() / "config.json");
  EXPECT_EQ(files.find("tokenizer.json", {}), std::nullopt);
  EXPECT_THAT(refusal([&] { files.require("tokenizer.json", {}); }), HasSubstr("has no tokenizer.json"));
}

TEST_F(Folder, MustBeAModelsFolder) {
  const auto refusal_of = [](const std::string& name) { return refusal([&] { ModelFiles{name}; }); };
  EXPECT_THAT(refusal_of(folder_.path() / "absent"), HasSubstr("No such file or directory"));
  EXPECT_THAT(refusal_of("../absent-model"), HasSubstr("cannot open the folder"));
  EXPECT_THAT(refusal_of(""), HasSubstr("cannot open the folder"));
  EXPECT_THAT(refusal_of(folder_.write("other/notes", "").parent_path()), HasSubstr("has no config.json"));
  EXPECT_THAT(refusal_of(folder_.path() / "config.json"), HasSubstr("is a file, not a folder"));
}

TEST_F(Folder, ReadsStretchesOfTensors) {
  folder_.write("model.safetensors", weights_);
  const TensorFiles tensors = open();
  EXPECT_THAT(tensors.names(), ElementsAre("ids", "norm", "up"));
  EXPECT_FALSE(tensors.contains("__metadata__"));
  const TensorInfo& up = tensors.require("up", Shape{2, 3});
  EXPECT_EQ(up.type, kernels::DType::kBF16);
  EXPECT_EQ(read(tensors, up, 6, 6), "ddeeff");
  EXPECT_EQ(read(tensors, tensors.require("norm", Shape{2}), 0, 8), "AAAABBBB");
  EXPECT_THROW(read(tensors, up, 7, 6), std::out_of_range);
  EXPECT_THROW(read(tensors, up, -1, 1), std::out_of_range);
}

TEST_F(Folder, RequireNamesTheTensorTheExpectedAndTheActual) {
  folder_.write("model.safetensors", weights_);
  const TensorFiles tensors = open();
  EXPECT_EQ(refusal([&] { tensors.require("up", Shape{3, 2}); }), "up: expected [3, 2], found [2, 3]");
  EXPECT_THAT(refusal([&] { tensors.require("ids", Shape{1}); }), HasSubstr("F32, found I64"));
  EXPECT_THAT(refusal([&] { tensors.require("down", Shape{1}); }), HasSubstr("no such tensor"));
}

TEST_F(Folder, ReadsPastFourGiB) {
  const std::string header = safetensors_header(
      R"({"big": {"dtype": "F16", "shape": [65537, 32768], "data_offsets": [0, 4295032832]}})");
  const fs::path file = folder_.write("model.safetensors", header);
  fs::resize_file(file, header.size() + 4295032828);
  std::ofstream(file, std::ios::app) << "last";
  const TensorFiles tensors = open();
  EXPECT_EQ(read(tensors, tensors.require("big", Shape{65537, 32768}), 4295032828, 4), "last");
}

TEST_F(Folder, RefusesAFileCutAtAnyByte) {
  for (std::size_t size = 0; size < weights_.size(); ++size) {
    folder_.write("model.safetensors", weights_.substr(0, size));
    EXPECT_THAT(refusal_to_open(), HasSubstr("model.safetensors is cut off")) << size;
  }
}

TEST_F(Folder, ReportsAFileThatShrinksOnceOpen) {
  const fs::path file = folder_.write("model.safetensors", weights_);
  const TensorFiles tensors = open();
  fs::resize_file(file, weights_.size() - 1);
  EXPECT_THAT(refusal([&] { read(tensors, tensors.require("norm", Shape{2}), 0, 8); }), HasSubstr("cut off"));
}

TEST_F(Folder, RefusesDamagedFiles) {
  const auto with_entry = [](const std::string& entry) {
    return safetensors_header(R"({"t\u001b": )" + entry + "}") + "1234";
  };
  const std::pair<std::string, const char*> cases[] = {
      {"version https://git-lfs.github.com/spec/v1\nsize 5\n", "git-lfs pointer"},
      {"<!DOCTYPE html><html></html>", "not a safetensors file"},
      {std::string(64, '\0'), "not a safetensors file"},
      {weights_ + "x", "is too long"},
      {safetensors_header("{]"), "not valid JSON"},
      {with_entry("7"), "malformed entry for t\\x1b"},
      {with_entry(R"({"dtype": "F32", "shape": [-1], "data_offsets": [0, 4]})"), "malformed"},
      {with_entry(R"({"dtype": "F32", "shape": [1], "data_offsets": [4, 0]})"), "malformed"},
      {with_entry(R"({"dtype": "F32", "shape": [2], "data_offsets": [0, 4]})"), "does not match its 4 bytes"},
      {with_entry(R"({"dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 0]})"), "shape"},
      {with_entry(R"({"dtype": "F16", "shape": [1], "data_offsets": [2, 4]})"), "gap or an overlap"},
  };
  for (const auto& [bytes, expected] : cases) {
    folder_.write("model.safetensors", bytes);
    EXPECT_THAT(refusal_to_open(), HasSubstr(expected));
  }
}

TEST_F(Folder, ReadsShardsAsTheIndexSays) {
  folder_.write("1.safetensors", weights_);
  SafetensorsWriter()
      .add("up", "F16", {1}, bytes_of("no"))
      .add("norm", "F16", {1}, bytes_of("ok"))
      .write(folder_.path() / "2.safetensors");
  write_index(R"({"up": "1.safetensors", "norm": "2.safetensors"})");
  const TensorFiles tensors = open();
  EXPECT_EQ(read(tensors, tensors.require("up", Shape{2, 3}), 0, 4), "aabb");
  EXPECT_EQ(read(tensors, tensors.require("norm", Shape{1}), 0, 2), "ok");
}

TEST_F(Folder, RefusesAFaultyIndex) {
  folder_.write("1.safetensors", weights_);
  const std::pair<const char*, const char*> cases[] = {
      {R"({"up": "1.safetensors", "down": "2.safetensors"})", "has no 2.safetensors"},
      {R"({"down": "1.safetensors"})", "1.safetensors lacks down"},
      {R"({"up": "../1.safetensors"})", "not the name of a file within the model"},
      {R"({"up": "/1.safetensors"})", "not the name of a file within the model"},
      {R"({"up": "1.safetensors\u0000"})", "not the name of a file within the model"},
      {R"({"up": 1})", "names no file for up"},
      {"[]", "has no weight_map"},
  };
  for (const auto& [weight_map, expected] : cases) {
    write_index(weight_map);
    EXPECT_THAT(refusal_to_open(), HasSubstr(expected));
  }
}

TEST_F(Folder, ExplainsMissingWeights) {
  EXPECT_THAT(refusal_to_open(), HasSubstr("has neither model.safetensors nor"));
  folder_.write("pytorch_model.bin", "");
  EXPECT_THAT(refusal_to_open(), HasSubstr("only as pytorch_model.bin"));
}

TEST(Printable, KeepsTextAndEscapesTheRest) {
  EXPECT_EQ(printable("naïve 鯨 🐋"), "naïve 鯨 🐋");
  EXPECT_EQ(printable("\x1b[2J\r\n\xC2\x9B\xFF\xE9\xAF"), R"(\x1b[2J\x0d\x0a\xc2\x9b\xff\xe9\xaf)");
  EXPECT_EQ(printable("鯨鯨鯨", 4), "鯨鯨...");
}

}  // namespace
}  // namespace longreach::models
