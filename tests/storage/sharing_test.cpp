#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "tests/storage/store_fixture.h"
#include "tests/support/temp_dir.h"

namespace longreach::test {
namespace {

using namespace storage;

constexpr int kWorkers = 3;

Text common() { return document("common.txt", 8); }

// Reads a text that all share and texts of its own, under a target at which the others' are evicted.
void work(const std::filesystem::path& path, FileSystem& file_system, int worker, int rounds) {
  User user(path, file_system);
  for (int round = 0; round < rounds; ++round) {
    user.limits.target = round % 2 == 0 ? kRoomy.target : 0;
    for (const Text& text : {common(), common().fork(fmt::format("{}-{}", worker, round), round % 8, 3)}) {
      const auto chain = user.open(text);
      EXPECT_EQ(survey(*chain, text).find('!'), std::string::npos);
      EXPECT_EQ(chain->lost(), 0);
      user.fill(*chain, text);
      for (std::int64_t page = 0; page < text.pages(); ++page) EXPECT_TRUE(holds_page(*chain, text, page));
      EXPECT_EQ(user.look(text), std::string(text.pages(), '+'));
    }
  }
  EXPECT_EQ(user.warnings.about("damaged"), 0);
}

void expect_sound(User& user) {
  for (const StoredContext& context : user.store.verify([](auto...) {})) {
    EXPECT_TRUE(context.readable && !context.in_use);
    EXPECT_EQ(context.damaged_pages, 0);
  }
  EXPECT_EQ(user.warnings.about("damaged"), 0);
}

using Sharing = SimulatedStore;

TEST_F(Sharing, ThreadsWorkOnOneStore) {
  std::vector<std::jthread> threads;
  threads.reserve(kWorkers);
  for (int worker = 0; worker < kWorkers; ++worker)
    threads.emplace_back(work, path, std::ref(disk), worker, 10);
  threads.clear();
  expect_sound(user);
}

TEST_F(Sharing, ThreadsWriteThroughOneChain) {
  const Text text = document("a.txt", 5L * kWorkers);
  const auto chain = user.open(text);
  std::vector<std::jthread> threads;
  threads.reserve(kWorkers);
  for (int worker = 0; worker < kWorkers; ++worker) {
    threads.emplace_back([&, worker] {
      for (std::int64_t page = worker; page < text.pages(); page += kWorkers) {
        EXPECT_FALSE(write_page(*chain, text, page));
        chain->flush([](std::string_view warning) { ADD_FAILURE() << warning; });
      }
    });
  }
  threads.clear();
  EXPECT_EQ(user.look(text), std::string(text.pages(), '+'));
}

TEST_F(Sharing, TwoReadersOfOneTextLeaveOneCopy) {
  const Text text = document("a.txt", 3);
  auto first = user.open(text);
  auto second = user.open(text);
  user.fill(*first, text);
  user.fill(*second, text);
  first.reset();
  EXPECT_TRUE(holds_page(*second, text, 2));
  second.reset();
  EXPECT_EQ(slots(), 3);
}

// The first command is killed at each step of its commit, and so may leave a name that is not durable.
TEST_F(Sharing, APageIsSavedEvenIfAKilledCommandNamedItFirst) {
  const Text text = document("a.txt", 1);
  bool killed = true;
  for (std::int64_t at = 0; killed; ++at) {
    SimulatedDisk shared;
    User both(path, shared);
    auto first = both.open(text);
    auto second = both.open(text);
    shared.arm({at, ENOSPC, true, true});
    killed = throws_with<StoreError>([&] { both.fill(*first, text); }, {});
    first.reset();
    shared.arm({});
    both.fill(*second, text);
    for (int seed = 0; seed < 4; ++seed) {
      SimulatedDisk after = shared;
      std::mt19937_64 random(seed);
      after.cut_power(random);
      ASSERT_EQ(User(path, after).look(text), "+") << at;
    }
  }
}

// RocksDB keeps threads, so a child cannot be a mere fork: it is this program, running one of these two.
TEST(Child, DISABLED_Works) { work(std::getenv("LONGREACH_TEST_STORE"), FileSystem::real(), getpid(), 3); }

TEST(Child, DISABLED_StopsHalfWay) {
  User user(std::getenv("LONGREACH_TEST_STORE"));
  const auto chain = user.open(common());
  user.fill(*chain, common(), 3);
  raise(SIGSTOP);
}

pid_t spawn(const std::string& test, const std::filesystem::path& store) {
  setenv("LONGREACH_TEST_STORE", store.c_str(), 1);
  std::string words[] = {"/proc/self/exe", "--gtest_also_run_disabled_tests", "--gtest_brief=1",
                         "--gtest_filter=Child.DISABLED_" + test};
  char* arguments[] = {words[0].data(), words[1].data(), words[2].data(), words[3].data(), nullptr};
  pid_t child = 0;
  if (const int error = posix_spawn(&child, arguments[0], nullptr, nullptr, arguments, environ))
    throw std::system_error(error, std::generic_category());
  return child;
}

int wait_for(pid_t child) {
  int status = -1;
  waitpid(child, &status, WUNTRACED);
  return status;
}

TEST(Processes, WorkOnOneStore) {
  const TempDir temp;
  std::vector<pid_t> children(kWorkers);
  for (pid_t& child : children) child = spawn("Works", temp.path());
  for (const pid_t child : children) EXPECT_EQ(wait_for(child), 0);
  User user(temp.path());
  EXPECT_FALSE(user.stored().empty());
  expect_sound(user);
}

TEST(Processes, HoldTheirContextsUntilTheyDie) {
  const TempDir temp;
  const pid_t child = spawn("StopsHalfWay", temp.path());
  ASSERT_TRUE(WIFSTOPPED(wait_for(child)));
  User user(temp.path());
  user.limits.target = 0;
  EXPECT_NO_THROW(user.ingest(document("b.txt", 1)));
  EXPECT_TRUE(throws_with<StoreError>([&] { user.remove(user.store.list().at(1).id); }, {"in use"}));
  kill(child, SIGKILL);
  wait_for(child);
  expect_sound(user);
  EXPECT_EQ(user.look(common()), "+++-----");
}

}  // namespace
}  // namespace longreach::test
