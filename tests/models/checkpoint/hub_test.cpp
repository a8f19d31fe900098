#include <fcntl.h>
#include <gmock/gmock.h>
#include <pwd.h>
#include <sys/file.h>

#include <array>

#include "models/checkpoint/safetensors.h"
#include "models/hub/settings.h"
#include "tests/models/checkpoint/hub_fixture.h"
#include "tests/support/safetensors_writer.h"

namespace longreach::test {
namespace {

namespace fs = std::filesystem;
using models::ModelFiles;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Strings = std::vector<std::string>;

struct Cancelled {};

Strings headers(const std::vector<Request>& requests, const std::string& name) {
  Strings values;
  values.reserve(requests.size());
  for (const Request& request : requests) values.push_back(request.header(name));
  return values;
}

bool is_storage(const Request& request) { return request.path == "/signed"; }

TEST_F(Hub, DownloadsIntoTheStandardLayout) {
  std::string last;
  const fs::path path = model().require("weights.bin", {[&](auto file, auto done, auto total) {
                                          last = fmt::format("{} {}/{}", file, done, total);
                                        }});
  EXPECT_EQ(last, "weights.bin 26/26");
  EXPECT_EQ(path, folder() / "snapshots" / kCommit / "weights.bin");
  EXPECT_EQ(fs::read_symlink(path), fs::path("../../blobs") / kWeightsEtag);
  EXPECT_EQ(contents(path), kWeights);
  EXPECT_EQ(contents(folder() / "blobs" / kConfigEtag), "{}");
  EXPECT_EQ(contents(folder() / "refs/main"), kCommit);
  EXPECT_FALSE(fs::exists(partial()));
}

TEST_F(Hub, FollowsTheCacheVariables) {
  set_variable("HF_HOME", "");
  set_variable("HOME", home_.path());
  EXPECT_THAT(model().require("config.json", {}),
              HasSubstr(home_.path() / ".cache/huggingface/hub/models--"));
  set_variable("XDG_CACHE_HOME", "~/xdg");
  EXPECT_THAT(model().require("config.json", {}), HasSubstr(home_.path() / "xdg/huggingface/hub/models--"));
  set_variable("HF_HUB_CACHE", home_.path() / "own");
  EXPECT_THAT(model().require("config.json", {}), HasSubstr(home_.path() / "own/models--"));
}

// The expected paths are those of Python's expanduser and expandvars.
TEST_F(Hub, ExpandsVariablesInItsPaths) {
  const auto cache_of = [&](const std::string& home) {
    set_variable("HF_HOME", home);
    return models::HubSettings::from_environment().cache.string();
  };
  set_variable("HOME", "/home/ada");
  set_variable("DISK_2", "/mnt/$HOME");
  set_variable("EMPTY", "");
  EXPECT_EQ(cache_of("$HOME/models"), "/home/ada/models/hub");
  EXPECT_EQ(cache_of("~/a${HOME}b$EMPTY"), "/home/ada/a/home/adab/hub");
  EXPECT_EQ(cache_of("/$HOME_UNSET/${HOME/$/${}$"), "/$HOME_UNSET/${HOME/$/${}$/hub");
  EXPECT_EQ(cache_of("~root/a"), getpwnam("root")->pw_dir + std::string("/a/hub"));
  EXPECT_EQ(cache_of("~no-such-user"), "~no-such-user/hub");
  set_variable("HF_HUB_CACHE", "$DISK_2$");
  EXPECT_EQ(cache_of(""), "/mnt/$HOME$");

  set_variable("SECRETS", home_.write("elsewhere/token", "kept_apart").parent_path());
  set_variable("HF_TOKEN_PATH", "${SECRETS}/token");
  EXPECT_EQ(models::HubSettings::from_environment().token, "kept_apart");
}

TEST_F(Hub, ACachedModelAsksNothing) {
  fetch_weights();
  EXPECT_EQ(model().find("template.jinja", {}), std::nullopt);
  EXPECT_TRUE(fs::exists(folder() / ".no_exist" / kCommit / "template.jinja"));
  hub_.take_requests();
  EXPECT_EQ(fetch_weights(), kWeights);
  EXPECT_EQ(model().find("template.jinja", {}), std::nullopt);
  EXPECT_EQ(hub_.take_requests().size(), 0U);
}

TEST_F(Hub, CachedShardsAskNothing) {
  const fs::path snapshot = folder() / "snapshots" / kCommit;
  home_.write(folder() / "refs/main", kCommit);
  home_.write(snapshot / "config.json", "{}");
  home_.write(snapshot / "model.safetensors.index.json", R"({"weight_map": {"t": "1.safetensors"}})");
  SafetensorsWriter().add("t", "F32", {0}, {}).write(snapshot / "1.safetensors");
  ModelFiles files = model();
  EXPECT_TRUE(models::TensorFiles(files, {}).contains("t"));
  EXPECT_EQ(hub_.take_requests().size(), 0U);
}

TEST_F(Hub, OfflineUsesOnlyTheCache) {
  set_variable("HF_HUB_OFFLINE", "True");
  EXPECT_THAT(refusal([] { model().find("config.json", {}); }), HasSubstr("HF_HUB_OFFLINE is set"));
  home_.write(folder() / "refs/main", kCommit);
  home_.write(folder() / "snapshots" / kCommit / "config.json", "{}");
  EXPECT_EQ(model().find("template.jinja", {}), std::nullopt);
  EXPECT_THAT(refusal_to_fetch(), HasSubstr("weights.bin of owner/model is not in"));
  EXPECT_EQ(hub_.take_requests().size(), 0U);
}

TEST_F(Hub, ACachedModelTriesAnUnreachableHubOnce) {
  fetch_weights();
  hub_.take_requests();
  inject([](const Request&, Reply& reply) { reply.status = 0; });
  ModelFiles files = model();
  EXPECT_EQ(files.find("a.json", {}), std::nullopt);
  EXPECT_EQ(files.find("b.json", {}), std::nullopt);
  EXPECT_EQ(hub_.take_requests().size(), 1U);
  EXPECT_FALSE(fs::exists(folder() / ".no_exist"));
}

TEST_F(Hub, LosingTheHubDuringAFirstDownloadIsAnError) {
  ModelFiles files = model();
  files.require("config.json", {});
  inject([](const Request&, Reply& reply) { reply.status = 0; });
  EXPECT_THAT(refusal([&] { files.find("template.jinja", {}); }), HasSubstr("Check the network"));
}

TEST_F(Hub, AMirrorsBare404MeansAbsentOnlyWhileItHasTheCommit) {
  inject([](const Request&, Reply& reply) { reply.headers.erase("X-Error-Code"); });
  EXPECT_FALSE(model().has("a.json", {}));
  inject([](const Request&, Reply& reply) { reply = {404}; });
  EXPECT_FALSE(model().has("a.json", {}));
  EXPECT_THAT(refusal_to_fetch(), HasSubstr("no longer has commit 01234567"));
}

TEST_F(Hub, AllFilesComeFromOneCommit) {
  model().require("config.json", {});
  hub_.take_requests();
  inject([](const Request&, Reply& reply) { reply.headers["X-Repo-Commit"] = std::string(40, 'f'); });
  EXPECT_THAT(refusal_to_fetch(), HasSubstr("from commit ffffffff"));
  EXPECT_THAT(hub_.take_requests().at(0).path, HasSubstr(kCommit));
}

TEST_F(Hub, OnlyTheHubSeesTheToken) {
  home_.write("token", "from_file\r\n");
  model().require("config.json", {});
  EXPECT_EQ(headers(hub_.take_requests(), "Authorization"), Strings(4, "Bearer from_file"));
  set_variable("HF_TOKEN", "from_variable");
  fetch_weights();
  EXPECT_EQ(headers(hub_.take_requests(), "Authorization"), Strings(2, "Bearer from_variable"));
  EXPECT_THAT(headers(storage_.take_requests(), "Authorization"), ElementsAre(""));
}

TEST_F(Hub, SendsNoTokenIfThatIsDisabled) {
  set_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  home_.write("token", "from_file");
  model().require("config.json", {});
  set_variable("HF_TOKEN", "from_variable");
  inject([](const Request&, Reply& reply) { reply = {401, {{"X-Error-Code", "GatedRepo"}}}; });
  EXPECT_THAT(refusal_to_fetch(), HasSubstr("unset HF_HUB_DISABLE_IMPLICIT_TOKEN"));
  EXPECT_EQ(headers(hub_.take_requests(), "Authorization"), Strings(5, ""));
}

TEST_F(Hub, ResumesForAsLongAsEachAttemptGetsFurther) {
  inject([](const Request&, Reply& reply) { reply.cut_after = reply.status / 100 == 2 ? 6 : 99; });
  EXPECT_EQ(fetch_weights(), kWeights);
  EXPECT_EQ(headers(storage_.take_requests(), "Range"),
            (Strings{"", "bytes=6-", "bytes=12-", "bytes=18-", "bytes=24-"}));
}

TEST_F(Hub, CancellingAStalledDownloadKeepsWhatArrived) {
  inject([](const Request& request, Reply& reply) {
    if (is_storage(request)) reply = {200, {}, kWeights, 10, true};
  });
  int stalled_calls = 0;
  const auto cancel = [&](std::string_view, std::int64_t done, std::int64_t) {
    if (done == 10 && ++stalled_calls == 3) throw Cancelled();
  };
  EXPECT_THROW(model().require("weights.bin", {cancel}), Cancelled);
  EXPECT_EQ(contents(partial()), "abcdefghij");
  inject({});
  EXPECT_EQ(fetch_weights(), kWeights);
  EXPECT_EQ(headers(storage_.take_requests(), "Range"), (Strings{"", "bytes=10-"}));
}

TEST_F(Hub, AServerMayIgnoreRange) {
  home_.write(partial(), "abcde");
  inject([](const Request& request, Reply& reply) {
    if (is_storage(request)) reply = {200, {}, kWeights};
  });
  EXPECT_EQ(fetch_weights(), kWeights);
  EXPECT_EQ(storage_.take_requests().size(), 1U);
}

TEST_F(Hub, RetriesAfterAServerError) {
  inject([count = 0](const Request& request, Reply& reply) mutable {
    if (request.path.ends_with("/weights.bin") && ++count % 2 == 1) reply = {503, {}, "Busy."};
  });
  EXPECT_EQ(fetch_weights(), kWeights);
}

TEST_F(Hub, WaitsAsLongAsItIsAskedAndSaysSo) {
  // It is busy for a second after the first request, and so for any that comes early.
  using Clock = std::chrono::steady_clock;
  inject([end = std::optional<Clock::time_point>()](const Request& request, Reply& reply) mutable {
    if (!is_storage(request)) return;
    if (!end) end = Clock::now() + std::chrono::seconds(1);
    if (Clock::now() < *end) reply = {429, {{"Retry-After", "1"}}};
  });
  Strings notes;
  EXPECT_EQ(contents(model().require("weights.bin", {.note = [&](auto note) { notes.emplace_back(note); }})),
            kWeights);
  EXPECT_THAT(notes, ElementsAre(HasSubstr("(HTTP 429). Waiting 1 s to ask again for weights.bin")));
  EXPECT_EQ(storage_.take_requests().size(), 2U);
}

TEST_F(Hub, ReadsEachWayOfAskingForAWait) {
  const auto outcome_of = [&](const Reply& answer) {
    inject([answer](const Request&, Reply& reply) { reply = answer; });
    const auto cancel = [](std::string_view note) { throw models::ModelError(std::string(note)); };
    return refusal([&] { model().require("config.json", {.note = cancel}); });
  };
  EXPECT_THAT(outcome_of({429, {{"Retry-After", "40"}}}), HasSubstr("Waiting 40 s"));
  EXPECT_THAT(outcome_of({503, {{"Retry-After", "7"}}}), HasSubstr("(HTTP 503). Waiting 7 s"));
  EXPECT_THAT(outcome_of({429, {{"RateLimit", "\"resolvers\"; r=0; t=271"}}}), HasSubstr("Waiting 271 s"));
  EXPECT_THAT(outcome_of({429, {{"RateLimit", "\"resolvers\";r=9;t=271"}}}), HasSubstr("Waiting 2 s"));
  EXPECT_THAT(outcome_of({429, {{"Retry-After", "soon"}}}), HasSubstr("Waiting 2 s"));
  EXPECT_THAT(outcome_of({429, {{"Retry-After", "3600"}}}), HasSubstr("Try again in 3600 s"));
  EXPECT_THAT(outcome_of({429, {{"Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT"}}}),
              HasSubstr("Try again in"));
}

TEST_F(Hub, ChecksAMirrorsMd5) {
  const auto mirror = [&](const char* body) {
    inject([body](const Request& request, Reply& reply) {
      // From `md5sum` of kWeights, in capitals as some object stores give it.
      if (request.path.ends_with("/weights.bin"))
        reply = {200, {{"X-Repo-Commit", kCommit}, {"ETag", "\"C3FCD3D76192E4007DFB496CCA67E13B\""}}, body};
    });
  };
  mirror("Abcdefghijklmnopqrstuvwxyz");
  EXPECT_THAT(refusal_to_fetch(), HasSubstr("does not match its checksum"));
  mirror(kWeights);
  EXPECT_EQ(fetch_weights(), kWeights);
}

TEST_F(Hub, AnEtagThatIsNoChecksumNeitherNamesAPathNorJoinsTwoFiles) {
  inject([](const Request& request, Reply& reply) {
    const std::string name = fs::path(request.path).filename();
    if (name.ends_with(".bin"))
      reply = {200, {{"X-Repo-Commit", kCommit}, {"ETag", "\"../../65f1-5\""}}, name};
  });
  for (const char* name : {"a.bin", "b.bin"}) {
    const fs::path path = model().require(name, {});
    EXPECT_EQ(contents(path), name);
    EXPECT_EQ(fs::canonical(path).parent_path(), fs::canonical(folder() / "blobs"));
  }
}

TEST_F(Hub, ReplacesADamagedPartOrBlob) {
  for (const char* leftover : {"wrong", "a part that is longer than the whole file"}) {
    home_.write(partial(), leftover);
    EXPECT_EQ(fetch_weights(), kWeights);
    fs::remove(blob());
  }
  home_.write(blob(), std::string(26, '?'));
  fs::remove(folder() / "snapshots" / kCommit / "weights.bin");
  EXPECT_EQ(fetch_weights(), kWeights);
}

TEST_F(Hub, NeverKeepsWrongBytes) {
  for (const char* file : {"config.json", "weights.bin"}) {
    inject([](const Request&, Reply& reply) { reply.body.at(0) = '!'; });
    EXPECT_THAT(refusal([&] { model().require(file, {}); }), HasSubstr("does not match its checksum"));
    EXPECT_FALSE(model().is_local(file));
    inject({});
    model().require("config.json", {});
  }
  inject([](const Request&, Reply& reply) { reply.body += "more"; });
  EXPECT_THAT(refusal_to_fetch(), HasSubstr("longer than the 26 bytes"));
  EXPECT_FALSE(fs::exists(blob()));
}

TEST_F(Hub, WaitsForAnotherDownloaderAndUsesItsBlob) {
  const fs::path path = home_.write(fmt::format("hub/.locks/models--owner--model/{}.lock", kWeightsEtag), "");
  const models::Descriptor lock(open(path.c_str(), O_RDWR));
  ASSERT_EQ(flock(lock.get(), LOCK_EX), 0);
  const auto finish_elsewhere = [&](std::string_view, std::int64_t, std::int64_t total) {
    if (total != 26 || fs::exists(blob())) return;
    EXPECT_FALSE(fs::exists(partial()));
    home_.write(blob(), kWeights);
    flock(lock.get(), LOCK_UN);
  };
  EXPECT_EQ(contents(model().require("weights.bin", {finish_elsewhere})), kWeights);
  EXPECT_EQ(storage_.take_requests().size(), 0U);
}

TEST_F(Hub, ChecksWhatTheServerSaysOfAFile) {
  const std::array<const char*, 3> cases[] = {
      {"X-Linked-ETag", "\"\"", "invalid ETag"},
      {"X-Repo-Commit", "../\x1b[2J", "invalid commit \"../\\x1b[2J\""},
      {"X-Linked-Size", "-1", "invalid size"},
      {"X-Linked-Size", "1000000000000000000", "MiB free"},
      {"Location", "/owner/model/resolve/main/config.json", "redirects more than 10 times"},
  };
  for (const auto& item : cases) {
    inject([item](const Request&, Reply& reply) { reply.headers[item[0]] = item[1]; });
    EXPECT_THAT(refusal_to_fetch(), HasSubstr(item[2]));
  }
}

TEST_F(Hub, ExplainsEachRefusal) {
  const auto refusal_after = [&](const Reply& answer) {
    inject([answer](const Request&, Reply& reply) { reply = answer; });
    return refusal_to_fetch();
  };
  for (const int status : {401, 403, 404}) {
    EXPECT_THAT(refusal_after({status}), HasSubstr("owner/model is neither a folder nor a model"));
  }
  EXPECT_THAT(refusal_after({401, {{"X-Error-Code", "GatedRepo"}}}), HasSubstr("owner/model is gated"));
  EXPECT_THAT(refusal_after({404, {{"X-Error-Code", "EntryNotFound"}}}), HasSubstr("has no config.json"));
  EXPECT_THAT(refusal_after({451, {{"X-Error-Message", "No\x1b."}}}), HasSubstr("HTTP 451 for config.json"));
  set_variable("HF_TOKEN", "expired");
  EXPECT_THAT(refusal_after({401}), HasSubstr("does not accept the token"));
  set_variable("HF_ENDPOINT", "127.0.0.1");
  EXPECT_THAT(refusal_to_fetch(), HasSubstr("HF_ENDPOINT is \"127.0.0.1\""));
  EXPECT_FALSE(fs::exists(folder()));
}

TEST_F(Hub, ExplainsACacheThatCannotBeWritten) {
  home_.write("hub", "A file in place of the folder.");
  EXPECT_THAT(refusal_to_fetch(), HasSubstr("Set HF_HOME to a writable folder"));
}

TEST_F(Hub, RefusesPickledWeightsWithoutDownloadingThem) {
  inject([](const Request& request, Reply& reply) {
    if (request.path.ends_with("/pytorch_model.bin")) {
      reply = {200, {{"X-Repo-Commit", kCommit}, {"ETag", kWeightsEtag}}, kWeights};
    }
  });
  ModelFiles files = model();
  EXPECT_THAT(refusal([&] { models::TensorFiles(files, {}); }), HasSubstr("only as pytorch_model.bin"));
  EXPECT_FALSE(fs::exists(blob()));
}

}  // namespace
}  // namespace longreach::test
