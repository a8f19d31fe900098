#include <fmt/core.h>

#include <stdexcept>

#include "tests/storage/store_fixture.h"

namespace longreach::test {
namespace {

using namespace storage;
using Chains = SimulatedStore;

TEST_F(Chains, ReopeningFindsEveryPage) {
  const Text text = document("a.txt", 5);
  EXPECT_EQ(user.look(text), "-----");
  const ContextId id = user.ingest(text);
  const auto chain = user.open(text);
  EXPECT_EQ(survey(*chain, text), "+++++");
  EXPECT_EQ(chain->id(), id);
  EXPECT_EQ(chain->lost(), 0);
  EXPECT_NE(chain->identity(0), chain->identity(1));
  EXPECT_EQ(user.store.read(id), text.input);
  EXPECT_EQ(user.warnings.about(""), 0);
}

TEST_F(Chains, TheListDescribesEachContextWithTheLatestFirst) {
  const ContextId id = user.ingest(document("a.txt", 3), 2);
  const auto chain = user.open(document("short.txt", 0));
  const std::vector<StoredContext> contexts = user.store.list();
  ASSERT_EQ(contexts.size(), 2);
  EXPECT_TRUE(contexts[0].in_use && contexts[0].pages == 0);
  const StoredContext& context = contexts[1];
  EXPECT_EQ(context.id, id);
  EXPECT_EQ(context.input, (Input{"tiny", "", {{kDocumentRole, "a.txt", 1, ""}}}));
  EXPECT_TRUE(context.readable && !context.in_use);
  EXPECT_EQ(std::tuple(context.tokens, context.pages, context.stored_pages), std::tuple(13, 3, 2));
  EXPECT_EQ(context.bytes, 2 * kSlotBytes + std::ssize(disk.files().at(path / input_name(id))));
}

TEST_F(Chains, AppendedTextReusesEveryPageAndReplacesTheOldContext) {
  const Text text = document("log.txt", 3);
  user.ingest(text);
  EXPECT_EQ(user.look(text.grown(2)), "+++--");
  user.ingest(text.grown(2));
  EXPECT_EQ(user.store.list().size(), 1);
  EXPECT_EQ(segments().size(), 1);
  EXPECT_EQ(slots(), 5);
}

TEST_F(Chains, APredecessorGoesWithItsOwnPagesUnlessItIsInUse) {
  const Text first = document("a.txt", 4);
  const Text second = first.fork("b.txt", 2, 0);
  const ContextId id = user.ingest(first);
  {
    const auto in_use = user.open(first);
    EXPECT_FALSE(user.open(second, id)->known());
    EXPECT_EQ(user.store.list().size(), 2);
  }
  EXPECT_TRUE(user.open(second, id)->known());
  EXPECT_EQ(user.store.list().size(), 1);
  EXPECT_EQ(slots(), 2);
  EXPECT_EQ(user.look(second), "++");
}

TEST_F(Chains, AnOutgrownContextStaysIfItIsSavedInUseEditedOrOfAnotherFile) {
  const Text text = document("log.txt", 2);
  user.ingest(text.saved_as("kept"));
  user.ingest(text.fork("other.txt", 2, 0));
  Text edited = text;
  edited.tokens[5] ^= 1;
  user.ingest(edited);
  const auto in_use = user.open(text);
  user.ingest(text.grown(1));
  EXPECT_EQ(user.store.list().size(), 5);
}

TEST_F(Chains, AForkSharesPagesOnlyUpToItsFirstChange) {
  const Text text = document("a.txt", 4);
  Text fork = text;
  fork.tokens[2 * kPageTokens + 3] ^= 1;
  user.ingest(text);
  EXPECT_EQ(user.look(fork), "++--");
  user.ingest(fork);
  EXPECT_EQ(user.look(text), "++++");
  EXPECT_EQ(user.look(fork), "++++");
  EXPECT_EQ(slots(), 6);
}

TEST_F(Chains, AnotherFingerprintOrPageSizeReusesNothing) {
  const Text text = document("a.txt", 2);
  user.ingest(text);
  for (const Digest fingerprint : {Digest{0, 2}, Digest{1, 3}}) {
    EXPECT_EQ(user.look({text.input, text.tokens, fingerprint}), "--");
  }
  const PageSource larger{text.fingerprint, text.tokens, kPageTokens, {{2 * kBodyBytes}}};
  EXPECT_FALSE(Chain(user.folder, kRoomy, text.input, larger, user.warnings.sink()).found(0));
  EXPECT_EQ(user.look(text), "++");
}

TEST_F(Chains, PromptsSharePagesOnlyUnderOneSalt) {
  const Text text = document("a.txt", 2);
  user.ingest(text);
  EXPECT_EQ(user.look(text.as_prompt("")), "--");
  user.ingest(text.as_prompt("pepper"));
  EXPECT_EQ(user.look(text.as_prompt("")), "--");
  EXPECT_EQ(user.look(text.as_prompt("pepper")), "++");
  EXPECT_EQ(holder_of(disk.files(), "pepper"), "");
}

TEST_F(Chains, ATransientOneFindsPagesAndLeavesNothing) {
  const Text start = document("a.txt", 1).as_prompt("");
  user.ingest(start);
  const Files before = disk.files();
  Text text = start.grown(8).as_prompt("");
  text.input.transient = true;
  auto chain = user.open(text);
  EXPECT_EQ(survey(*chain, text), "+--------");
  user.fill(*chain, text);
  for (std::int64_t page = 0; page < text.pages(); ++page) EXPECT_TRUE(holds_page(*chain, text, page));
  EXPECT_EQ(holder_of(disk.files(), text.token_bytes(1)), "");
  chain.reset();
  EXPECT_TRUE(disk.files() == before);
}

TEST_F(Chains, KeysDifferFromStoreToStore) {
  User other("/other", disk);
  EXPECT_NE(user.open(document("a.txt", 1))->identity(0), other.open(document("a.txt", 1))->identity(0));
}

TEST_F(Chains, ManySittingsTakeNoMoreFilesOrRoomThanOne) {
  const Text text = document("a.txt", 6);
  for (std::int64_t done = 0; done < 6; done += 2) {
    EXPECT_EQ(user.look(text), std::string(done, '+') + std::string(6 - done, '-'));
    user.ingest(text, done + 2);
    EXPECT_EQ(segments().size(), 1);
    EXPECT_EQ(slots(), done + 2);
  }
}

TEST_F(Chains, ClosingSavesWhatWasNotFlushed) {
  const Text text = document("a.txt", 3);
  auto chain = user.open(text);
  for (const std::int64_t page : {2, 0}) ASSERT_FALSE(write_page(*chain, text, page));
  chain.reset();
  EXPECT_EQ(user.look(text), "+-+");
  user.ingest(text);
  EXPECT_EQ(user.look(text), "+++");
}

TEST_F(Chains, ClosingGivesUnusedRoomBackForGood) {
  user.look(document("a.txt", 3));
  after_power_cuts([](SimulatedDisk& after) { EXPECT_TRUE(named(after.files(), "/segments/").empty()); });
}

TEST_F(Chains, ImpossiblePagesAreRefused) {
  const auto open = [&](std::int64_t tokens, std::int64_t bytes) {
    const std::vector<std::int32_t> zeros(tokens);
    Chain chain(user.folder, kRoomy, {}, {{}, zeros, tokens, {{bytes}}}, user.warnings.sink());
    std::vector<Sector> slot(2);
    return chain.write(0, std::as_writable_bytes(std::span(slot))).value();
  };
  EXPECT_THROW(open(0, kSectorBytes), std::invalid_argument);
  EXPECT_THROW(open(kMostPageTokens + 1, kSectorBytes), std::invalid_argument);
  EXPECT_THROW(open(4, kSectorBytes + 1), std::invalid_argument);
  EXPECT_EQ(open(kMostPageTokens, kSectorBytes), 0);
}

TEST_F(Chains, TheCatalogueStaysSmallOverHundredsOfCommits) {
  const Text text = document("a.txt", 20);
  for (std::int64_t commit = 0; commit < 300; ++commit) {
    user.ingest(text, commit);
    const Files files = named(disk.files(), "/catalogue.rocksdb/");
    std::size_t bytes = 0;
    for (const auto& [name, contents] : files) bytes += contents.size();
    ASSERT_LE(files.size(), 12) << commit;
    ASSERT_LE(bytes, 16 << 10) << commit;
  }
}

using Removal = SimulatedStore;

// The keys are in the input's file, which is about to go.
std::vector<std::string> traces_of(const User& user, ContextId id, const Text& text, std::int64_t first_own) {
  const std::vector<Digest> keys = read_input(user.folder, id, Texts::kSkip)->keys;
  const std::string& words = text.input.parts[0].text;
  std::vector<std::string> traces = {text.input.parts[0].file, words.substr(words.size() - 16),
                                     std::string(reinterpret_cast<const char*>(&id), sizeof id)};
  for (std::int64_t page = first_own; page < text.pages(); ++page) {
    // RocksDB may leave out the first bytes of a key.
    traces.emplace_back(reinterpret_cast<const char*>(&keys[page].high), sizeof keys[page].high);
    traces.push_back(text.token_bytes(page));
    traces.push_back(text.body(page));
  }
  return traces;
}

TEST_F(Removal, LeavesNoTraceButThePagesThatOthersHave) {
  const Text text = document("secret.txt", 5);
  for (const std::int64_t shared : {0, 2}) {
    const ContextId id = user.ingest(text);
    const Text fork = text.fork("fork.txt", shared, 1);
    user.ingest(fork);
    const std::vector<std::string> traces = traces_of(user, id, text, shared);
    for (const std::string& trace : traces) ASSERT_NE(holder_of(disk.files(), trace), "");
    user.remove(id);
    after_power_cuts([&](SimulatedDisk& after) {
      for (const std::string& trace : traces) EXPECT_EQ(holder_of(after.files(), trace), "");
    });
    EXPECT_THROW(user.store.read(id), DamageError);
    EXPECT_EQ(user.look(fork), std::string(shared + 1, '+'));
  }
}

TEST_F(Removal, SyncsWhatAKilledOneHadCutOrDeleted) {
  const Text text = document("secret.txt", 2);
  for (const std::int64_t shared : {0, 1}) {
    user.ingest(text.fork("fork.txt", shared, 0));
    bool killed = true;
    for (std::int64_t at = 0; killed; ++at) {
      const ContextId id = user.ingest(text);
      disk.arm({.at = at, .error = ENOSPC, .lasting = true, .kill = true});
      killed = throws_with<StoreError>([&] { user.remove(id); }, {});
      disk.arm({});
      user.remove(id);
      after_power_cuts([&](SimulatedDisk& after) { EXPECT_EQ(holder_of(after.files(), text.body(1)), ""); });
    }
  }
}

TEST_F(Removal, RemovesNothingIfOneIsInUse) {
  const ContextId idle = user.ingest(document("a.txt", 1));
  auto chain = user.open(document("b.txt", 1));
  const std::vector<ContextId> ids = {idle, chain->id()};
  EXPECT_TRUE(
      throws_with<StoreError>([&] { user.store.remove(ids); }, {fmt::format("{:016x}", ids[1]), "in use"}));
  EXPECT_EQ(user.stored(), (Pages{{"a.txt", 1}, {"b.txt", 0}}));
  chain.reset();
  user.store.remove(ids);
  EXPECT_EQ(user.stored(), Pages{});
  EXPECT_TRUE(segments().empty());
}

}  // namespace
}  // namespace longreach::test
