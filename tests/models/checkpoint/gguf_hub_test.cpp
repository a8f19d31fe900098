#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "models/hub/gguf_names.h"
#include "tests/models/checkpoint/hub_fixture.h"

namespace longreach::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using FileNames = std::vector<std::string>;

const FileNames kQuantized = {"README.md",
                              "config.json",
                              "Q6_K/m-Q6_K-00002-of-00002.gguf",
                              "Q6_K/m-Q6_K-00001-of-00002.gguf",
                              "m-BF16.gguf",
                              "m-Q4_K_M.gguf",
                              "m-Q8_0.gguf",
                              "m-UD-Q4_K_M.gguf",
                              "mmproj-F16.gguf"};

// A hub on which every model has the same files, each of which holds its own name.
class GgufHub : public Hub {
 protected:
  void offer(const FileNames& files) {
    inject([files](const Request& request, Reply& reply) { reply = answer(files, request.path); });
  }

  static std::string chosen(const std::string& name) {
    models::ModelFiles files(name);
    const std::optional<std::string>& file = files.gguf({});
    return file ? contents(files.require(*file, {})) : "no GGUF file";
  }

  static std::string refusal_of(const std::string& name) {
    return refusal([&] { chosen(name); });
  }

  FileNames asked() {
    FileNames paths;
    for (const Request& request : hub_.take_requests()) paths.push_back(request.path);
    return paths;
  }

 private:
  static Reply answer(const FileNames& files, const std::string& path) {
    if (path.find("/gone") != std::string::npos) return {404, {{"X-Error-Code", "RevisionNotFound"}}};
    if (path.starts_with("/api/models/")) {
      return {200,
              {},
              fmt::format(R"({{"sha": "{}", "siblings": [{{"rfilename": "{}"}}]}})", kCommit,
                          fmt::join(files, R"("}, {"rfilename": ")"))};
    }
    constexpr std::string_view kResolve = "/resolve/";
    const std::string file = path.substr(path.find('/', path.find(kResolve) + kResolve.size()) + 1);
    if (std::ranges::count(files, file) == 0) return {404, {{"X-Error-Code", "EntryNotFound"}}};
    return {200, {{"X-Repo-Commit", kCommit}, {"ETag", "no-checksum"}}, file};
  }
};

TEST_F(GgufHub, ATagChoosesAFileInAnyCase) {
  offer(kQuantized);
  EXPECT_EQ(chosen("owner/model:ud-q4_k_m"), "m-UD-Q4_K_M.gguf");
  EXPECT_EQ(chosen("owner/model:Q4_K_M"), "m-Q4_K_M.gguf");
  EXPECT_EQ(chosen("owner/model:m-BF16.gguf"), "m-BF16.gguf");
  EXPECT_EQ(chosen("owner/model:q6_k"), "Q6_K/m-Q6_K-00001-of-00002.gguf");
  EXPECT_EQ(contents(folder() / "refs/main"), kCommit);
  EXPECT_TRUE(is_symlink(folder() / "snapshots" / kCommit / "Q6_K/m-Q6_K-00001-of-00002.gguf"));
}

TEST_F(GgufHub, HasItsPartsAndNothingElse) {
  offer(kQuantized);
  models::ModelFiles files("owner/model:Q6_K");
  for (const std::string& part : models::gguf_part_names(files.gguf({}).value_or("")))
    EXPECT_EQ(contents(files.require(part, {})), part);
  EXPECT_TRUE(files.is_local("Q6_K/m-Q6_K-00002-of-00002.gguf"));
  EXPECT_FALSE(files.find("config.json", {}));
  EXPECT_THAT(refusal([&] { files.require("config.json", {}); }), HasSubstr("is a GGUF model"));
}

TEST_F(GgufHub, AnUnknownTagListsThoseThereAre) {
  offer(kQuantized);
  for (const char* name : {"owner/model:F16", "owner/model:Q4_K"})
    EXPECT_THAT(refusal_of(name), HasSubstr("Choose one of Q6_K, BF16, Q4_K_M, Q8_0, UD-Q4_K_M."));
  EXPECT_FALSE(exists(folder() / "refs/main"));
  offer({"config.json", "model.safetensors"});
  EXPECT_THAT(refusal_of("owner/model:Q8_0"), HasSubstr("Give its name without \":Q8_0\""));
}

TEST_F(GgufHub, ChoosesWithoutATag) {
  offer(kQuantized);
  EXPECT_EQ(chosen("owner/a-GGUF"), "m-Q4_K_M.gguf");
  offer({"m.f16.gguf", "m_q8_0.gguf"});
  EXPECT_EQ(chosen("owner/b"), "m_q8_0.gguf");
  offer({"imatrix.gguf", "m-mmproj.gguf", "mtp-m.gguf", "n-MTP-Q5_0.gguf", "z.gguf"});
  EXPECT_EQ(chosen("owner/c"), "n-MTP-Q5_0.gguf");
  offer({"config.json", "m-Q4_K_M.gguf", "model.safetensors"});
  EXPECT_EQ(chosen("owner/d-gguf"), "no GGUF file");
  EXPECT_EQ(chosen("owner/e:Q4_K_M"), "m-Q4_K_M.gguf");
  EXPECT_EQ(chosen("owner/e"), "no GGUF file");
  offer({"adapter_config.json"});
  EXPECT_THAT(refusal_of("owner/f"), HasSubstr("has no config.json, and no GGUF model"));
}

TEST_F(GgufHub, AnOrdinaryCheckpointIsNeverListed) {
  offer({"config.json"});
  EXPECT_EQ(chosen("owner/model"), "no GGUF file");
  EXPECT_THAT(asked(), ::testing::Each(::testing::EndsWith("/config.json")));
  EXPECT_EQ(chosen("owner/model"), "no GGUF file");
  EXPECT_THAT(asked(), IsEmpty());
}

TEST_F(GgufHub, StartsWithoutTheNetworkOnceCached) {
  offer(kQuantized);
  chosen("owner/model:Q8_0");
  chosen("owner/model:Q4_K_M");
  asked();
  EXPECT_EQ(chosen("owner/model:q8_0"), "m-Q8_0.gguf");
  EXPECT_EQ(chosen("owner/model"), "m-Q4_K_M.gguf");
  EXPECT_THAT(asked(), IsEmpty());
  set_variable("HF_HUB_OFFLINE", "1");
  EXPECT_THAT(refusal_of("owner/model:BF16"), HasSubstr("m-BF16.gguf of owner/model is not in"));
}

TEST_F(GgufHub, UsesWhatAnotherProgramCached) {
  offer(kQuantized);
  home_.write(folder() / "refs/main", kCommit);
  home_.write(folder() / "snapshots" / kCommit / "m-Q8_0.gguf", "cached");
  EXPECT_EQ(chosen("owner/model:Q8_0"), "cached");
  EXPECT_EQ(chosen("owner/model"), "cached");
  EXPECT_THAT(asked(), IsEmpty());
  EXPECT_EQ(chosen("owner/model:BF16"), "m-BF16.gguf");
  EXPECT_THAT(asked(), ::testing::Each(HasSubstr(kCommit)));
}

TEST_F(GgufHub, ChecksTheListOfFiles) {
  offer({"../../m-Q8_0.gguf"});
  EXPECT_THAT(refusal_of("owner/model:Q8_0"), HasSubstr("not the name of a file within the model"));
  for (const char* body : {"<html>", "[]", R"({"sha": "../x", "siblings": []})"}) {
    inject([body](const Request&, Reply& reply) { reply = {200, {}, body}; });
    EXPECT_THAT(refusal_of("owner/model:Q8_0"), HasSubstr("invalid list of the files"));
  }
  inject([](const Request&, Reply& reply) { reply = {401}; });
  EXPECT_THAT(refusal_of("owner/model:Q8_0"), HasSubstr("neither a folder nor a model"));
}

TEST_F(GgufHub, ARevisionHasItsOwnRef) {
  offer(kQuantized);
  EXPECT_EQ(chosen("owner/model:Q8_0@refs/pr/1"), "m-Q8_0.gguf");
  EXPECT_EQ(asked().front(), "/api/models/owner/model/revision/refs%2Fpr%2F1");
  EXPECT_EQ(contents(folder() / "refs/refs/pr/1"), kCommit);
  EXPECT_FALSE(exists(folder() / "refs/main"));
  EXPECT_EQ(chosen(fmt::format("owner/model:Q8_0@{}", kCommit)), "m-Q8_0.gguf");
  EXPECT_THAT(asked(), IsEmpty());

  models::ModelFiles("owner/plain@v1.0").require("config.json", {});
  EXPECT_THAT(asked(), ElementsAre("/owner/plain/resolve/v1.0/config.json", HasSubstr(kCommit)));
  for (const char* name : {"owner/model@gone", "owner/model:Q8_0@gone"})
    EXPECT_THAT(refusal_of(name), HasSubstr("has no revision gone"));
  for (const char* name : {"owner/model@../x", "owner/model@/x", "owner/model@", "owner/model:"})
    EXPECT_THAT(refusal_of(name), HasSubstr("cannot open the folder"));
}

}  // namespace
}  // namespace longreach::test
