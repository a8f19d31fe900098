#include <set>

#include "tests/engine/conversation.h"
#include "tests/engine/store/fixture.h"
#include "tests/support/damage.h"

// Models that carry a state beside their pages, on synthetic weights. Every comparison is to the bit.
namespace longreach::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct StateCase {
  TinyFamily family;
  int ranks;
};

// Seven pages and a tail, with a state after every third page.
class States : public testing::TestWithParam<StateCase> {
 protected:
  static constexpr std::int64_t kPage = kTokensPerPage;

  States() {
    options.state_interval = 3 * kPage;
    options.ranks = GetParam().ranks;
  }

  Session start(std::span<const Token> text) const { return {*model, options, text}; }
  Logits in_one_pass(std::span<const Token> text) const {
    return Session(*model, options, text, false).answer();
  }
  std::vector<Token> leaving_at(std::int64_t position, Token other) const {
    std::vector<Token> text = tokens;
    std::fill(text.begin() + position, text.end(), other);
    return text;
  }
  std::vector<std::filesystem::path> state_files() const {
    const std::filesystem::directory_iterator folder(options.store / "images");
    return {begin(folder), end(folder)};
  }
  std::int64_t stored_states() const {
    std::set<std::string> ids;
    for (const std::filesystem::path& file : state_files())
      ids.insert(file.filename().string().substr(0, 16));
    return std::ssize(ids);
  }

  // One KV head, so that with two ranks each lacks some layers.
  TinyModel model{{.layers = 4, .heads = {2, 1, 32}, .family = GetParam().family}};
  EngineOptions options = model.options();
  std::vector<Token> tokens = random_tokens(7 * kPage + 50);
};

TEST_P(States, ReopeningComputesOnlyTheTail) {
  const Logits expected = in_one_pass(tokens);
  EXPECT_TRUE(start(tokens).answer() == expected);
  EXPECT_EQ(stored_states(), 3);
  const Session again = start(tokens);
  EXPECT_EQ(again.cached, 7 * kPage);
  EXPECT_EQ(again.computed, 1);
  EXPECT_TRUE(again.answer() == expected);
  EXPECT_THAT(again.warnings, IsEmpty());
}

TEST_P(States, APrefixBetweenTwoStatesGoesOnFromTheEarlierAndLeavesOneOfItsOwn) {
  start(tokens);
  for (const auto& [other, cached_pages] : {std::pair{1, 3}, {2, 5}}) {
    const std::vector<Token> text = leaving_at(5 * kPage + 9, other);
    const Session session = start(text);
    EXPECT_EQ(session.cached, cached_pages * kPage);
    EXPECT_TRUE(session.answer() == in_one_pass(text));
  }
}

TEST_P(States, ATextThatGrowsGoesOnFromItsLastEnd) {
  for (const auto& [pages, cached_pages] : {std::pair{1, 0}, {2, 1}, {4, 2}, {5, 4}, {7, 5}})
    EXPECT_EQ(start(std::span(tokens).first(pages * kPage + 7)).cached, cached_pages * kPage);
  EXPECT_EQ(stored_states(), 2 + storage::kStatesBetween);
  EXPECT_TRUE(start(tokens).answer() == in_one_pass(tokens));
}

TEST_P(States, TheStateAfterASharedPrefixOutlastsManyTurns) {
  options.state_interval = 32 * kPage;
  start(leaving_at(kPage + 9, 1));
  for (const std::int64_t pages : {3, 4, 5, 6}) start(std::span(tokens).first(pages * kPage + 7));
  EXPECT_EQ(start(leaving_at(kPage + 9, 2)).cached, kPage);
}

TEST_P(States, DamagedStatesAreComputedAgainAndNotCountedAsCached) {
  const Logits expected = start(tokens).answer();
  for (const std::filesystem::path& file : state_files()) flip_bit(file, 100);
  {
    const Session session = start(tokens);
    EXPECT_EQ(session.cached, 0);
    EXPECT_TRUE(session.answer() == expected);
    EXPECT_THAT(session.warnings, ElementsAre(HasSubstr("computed again")));
  }
  const Session mended = start(tokens);
  EXPECT_EQ(mended.cached, 7 * kPage);
  EXPECT_TRUE(mended.answer() == expected);
  EXPECT_THAT(mended.warnings, IsEmpty());
}

TEST_P(States, VerifyFindsAndDeletesTheDamagedOnes) {
  const Store store(options.store, {});
  const auto damaged = [&] { return store.verify([](std::int64_t, std::int64_t) {}).at(0).damaged_states; };
  const Logits expected = start(tokens).answer();
  EXPECT_EQ(damaged(), 0);
  const std::vector<std::filesystem::path> files = state_files();
  {
    const Session running = start(tokens);
    flip_bit(files.front(), 100);
    EXPECT_EQ(damaged(), 0);
  }
  EXPECT_EQ(damaged(), 1);
  EXPECT_EQ(state_files().size(), files.size() - 1);
  for (const std::filesystem::path& file : state_files()) resize_file(file, file_size(file) / 2);
  EXPECT_EQ(damaged(), std::ssize(files) - 1);
  {
    const Session session = start(tokens);
    EXPECT_TRUE(session.answer() == expected);
    EXPECT_THAT(session.warnings, IsEmpty());
  }
  EXPECT_EQ(damaged(), 0);
  EXPECT_EQ(start(tokens).cached, 7 * kPage);
}

TEST_P(States, ADamagedPageIsRepairedFromTheStateBeforeIt) {
  tokens.resize(7 * kPage);
  const Logits expected = start(tokens).answer();
  const std::filesystem::path segment = *std::filesystem::directory_iterator(options.store / "segments");
  const std::int64_t size = static_cast<std::int64_t>(file_size(segment));
  const std::string original = read_bytes(segment, 0, size);
  flip_bit(segment, size / 7 * 4 + storage::kPageHeaderBytes + 200);
  {
    const Session session = start(tokens);
    EXPECT_EQ(session.cached, 7 * kPage);
    EXPECT_TRUE(session.answer() == expected);
    EXPECT_THAT(session.warnings, ElementsAre(HasSubstr("computed again")));
  }
  EXPECT_TRUE(read_bytes(segment, 0, size) == original);
}

TEST_P(States, ACancelledTextGoesOnFromWhereItStopped) {
  struct Cancelled {};
  std::int64_t read = 0;
  {
    Engine engine(*model, Session::with_kept(options, std::ssize(tokens)), std::ssize(tokens) + 100);
    Context context(engine);
    const Observer impatient{.progress = [](const Progress& progress) {
      if (progress.done > 0 && progress.done % (3 * kPage) != 0) throw Cancelled();
    }};
    context.revise(tokens, Input(), {});
    context.read_page(tokens);
    EXPECT_THROW(context.catch_up(tokens, impatient), Cancelled);
    read = context.size();
  }
  const Session session = start(tokens);
  EXPECT_EQ(read, kPage);
  EXPECT_EQ(session.cached, read);
  EXPECT_TRUE(session.answer() == in_one_pass(tokens));
}

TEST_P(States, TakingTextBackLeavesNothingOfItsState) {
  Engine engine(*model, Session::with_kept(options, std::ssize(tokens)), std::ssize(tokens) + 100);
  Context kept(engine);
  const auto turn_to = [&](std::span<const Token> text, std::int64_t unchanged) {
    kept.grow(text, unchanged, {.id = 7});
    kept.catch_up(text);
    EXPECT_TRUE(Session::answer_on(kept) == in_one_pass(text)) << unchanged;
  };
  turn_to(tokens, 0);
  turn_to(leaving_at(7 * kPage + 9, 1), 7 * kPage + 9);
  turn_to(std::span(tokens).first(4 * kPage + 9), 4 * kPage + 9);
  EXPECT_EQ(stored_states(), 2);
  turn_to(leaving_at(0, 1), 0);
}

TEST_P(States, AContextOutsideTheStoreCanBeCutBackOrEmptied) {
  Session session(*model, options, tokens, false);
  for (const std::int64_t shared : {2 * kPage + 9, std::int64_t{0}}) {
    std::vector<Token> text = leaving_at(shared, 1);
    text.resize(3 * kPage + 5);
    session.context.revise(text, std::nullopt, std::nullopt);
    session.context.catch_up(text);
    EXPECT_TRUE(session.answer() == in_one_pass(text)) << shared;
  }
}

TEST_P(States, ARejectedDraftDoesNotAdvanceTheState) {
  Engine engine(*model, options, 2 * kPage);
  const std::span<const Token> draft = std::span(tokens).last(10);
  for (const std::int64_t accepted : {0, 4}) {
    Context plain(engine);
    plain.ingest(std::span(tokens).first(kPage + 20));
    Context drafting(plain);
    const Context::Chunk chunk{&drafting, draft, 0};
    Context::forward({&chunk, 1});
    drafting.commit(accepted);
    if (accepted > 0) plain.extend(draft.first(accepted));
    const Logits expected = copy_of(plain.extend(draft.last(1)));
    EXPECT_TRUE(copy_of(drafting.extend(draft.last(1))) == expected) << accepted;
  }
}

TEST_P(States, ABatchGivesEachSequenceItsOwnBits) {
  const std::array<std::size_t, 3> lengths{3, 254, 600};
  EXPECT_TRUE(decode_each(*model, options, lengths, true) == decode_each(*model, options, lengths, false));
}

TEST_P(States, AnAuditKeepsThemAndARemovalDeletesThem) {
  start(tokens);
  std::filesystem::remove(options.store / "catalogue.rocksdb/balanced");
  EXPECT_EQ(start(tokens).cached, 7 * kPage);
  const Store store(options.store, {});
  store.remove(std::array{store.list().at(0).id});
  EXPECT_THAT(state_files(), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Families, States,
                         testing::Values(StateCase{TinyFamily::kHybrid, 1}, StateCase{TinyFamily::kHybrid, 2},
                                         StateCase{TinyFamily::kGemma, 1}, StateCase{TinyFamily::kGemma, 2}),
                         [](const testing::TestParamInfo<StateCase>& test) {
                           return fmt::format("{}On{}",
                                              test.param.family == TinyFamily::kHybrid ? "Hybrid" : "Gemma",
                                              test.param.ranks);
                         });

}  // namespace
}  // namespace longreach::test
