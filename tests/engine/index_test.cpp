#include <gmock/gmock.h>

#include <random>

#include "engine/prompt/transcript.h"
#include "engine/retrieval/key_sentences.h"
#include "engine/retrieval/passages.h"
#include "engine/retrieval/ranking.h"
#include "tests/engine/tiny_model.h"

namespace longreach {
namespace {

using testing::ElementsAre;

std::string jumble(std::mt19937& generator, std::size_t bytes) {
  const std::vector<std::string> bits{
      "mill ", "wolf ", "End. ", "\n", "\n\n", "\n\nTitle\n", "狼来了。", "é", std::string(700, 'x')};
  std::string text = "a";
  while (text.size() < bytes)
    text += bits[generator() % (generator() % 20 == 0 ? bits.size() : bits.size() - 1)];
  return text + "z";
}

TEST(Chunks, HoldEveryCharacterOnceAndAreShort) {
  std::mt19937 generator(1);
  for (int trial = 0; trial < 100; ++trial) {
    std::string text = jumble(generator, generator() % 5000);
    std::string read;
    Extent heading;
    for (const Chunk& chunk : cut_chunks(text, {0, std::ssize(text)}, heading)) {
      ASSERT_EQ(chunk.extent, widen_to_characters(text, chunk.extent));
      ASSERT_LE(chunk.extent.end - chunk.extent.begin, 1024);
      ASSERT_LE(chunk.heading.end, chunk.extent.begin);
      read += chunk.extent.of(text);
    }
    for (std::string* both : {&read, &text})
      std::erase_if(*both, [](char c) { return c == ' ' || c == '\n'; });
    ASSERT_EQ(read, text);
  }
}

TEST(Chunks, KnowTheirHeading) {
  const std::string text = "Mills\n\nThey grind.\n\nWolves\nThey hunt.";
  Extent heading;
  std::vector<std::pair<std::string_view, std::string_view>> cut;
  for (const Chunk& chunk : cut_chunks(text, {0, std::ssize(text)}, heading))
    cut.emplace_back(chunk.heading.of(text), chunk.extent.of(text));
  using testing::Pair;
  EXPECT_THAT(cut,
              ElementsAre(Pair("", "Mills"), Pair("Mills", "They grind."), Pair("", "Wolves\nThey hunt.")));
}

TEST(Chunks, OfATableHaveWholeRowsUnderItsCaptionAndHeader) {
  const std::string header = "Table 1: Parts\n\n| part | note |\n|---|---|";
  const std::string row = "| bolt | It is small. It rusts. |";
  std::string text = "Stock\n\nWe have these.\n\n" + header;
  for (int i = 0; i < 4000; ++i) text += "\n" + row;
  text += "\n\nThat is all.";
  std::vector<Chunk> chunks;
  Extent heading;
  for (Extent rest{0, std::ssize(text)}; rest.begin < rest.end;) {
    const Extent segment{rest.begin, end_of_segment(text, rest)};
    std::ranges::copy(cut_chunks(text, segment, heading), std::back_inserter(chunks));
    rest.begin = segment.end;
  }
  EXPECT_THAT(chunks[2].extent.of(text), testing::StartsWith(header + "\n" + row));
  for (const Chunk& chunk : std::span(chunks).subspan(2, chunks.size() - 3))
    EXPECT_EQ(heading_of(text, chunk).of(text), header);
  for (const Chunk& chunk : std::span(chunks).subspan(3, chunks.size() - 4)) {
    for (const Extent sentence : split_sentences(text, chunk.extent)) ASSERT_EQ(sentence.of(text), row);
  }
  EXPECT_EQ(chunks.back().extent.of(text), "That is all.");
  EXPECT_NE(chunks.back().heading.of(text), header);
}

TEST(Ranking, StandardisesWithoutTheMissingAndSharesWithNeighbours) {
  Scores sum(4);
  add_standardized(Scores{1, 3, 0, 0}, 2, 0, true, sum);
  EXPECT_THAT(sum, ElementsAre(-2, 2, 0, 0));
  add_neighbours(0.5F, sum);
  EXPECT_THAT(sum, ElementsAre(-1, 1, 1, 0));
  sum[3] = kExcluded;
  EXPECT_THAT(best_of(sum, 9), ElementsAre(2, 1, 0));
}

class Indexing : public testing::Test {
 protected:
  test::TinyModel model_{{.layers = 1}};
  Engine engine_{*model_, model_.options(), 256};
  Transcript text_{(*model_).impl(), {}};
  TextIndex index_{engine_.impl(), text_, ""};
  std::mt19937 generator_{2};
};

TEST_F(Indexing, ScoresAsTextbookBm25InAnyScript) {
  text_.add({Span::Kind::kLoad, {{"a", "Wolves hunt, hunting."}, {"b", "狼来了"}, {"c", "来狼了"}}});
  index_.update(0);
  // The chunks have 3, 5 and 5 terms, and the mean length is smoothed.
  const double length = 0.25 + 0.75 * 3 / (14.0 / 4);
  EXPECT_THAT(
      index_.bm25(distinct_terms("HUNTED")),
      ElementsAre(testing::FloatNear(
                      static_cast<float>(std::log(1 + 2.5 / 1.5) * 2.2 * 2 / (2 + 1.2 * length)), 1e-5F),
                  0, 0));
  const Scores chinese = index_.bm25(distinct_terms("狼来"));
  EXPECT_GT(chinese[1], chinese[2]);
}

TEST_F(Indexing, AGrowingTextIsIndexedAsIfItHadComeAtOnce) {
  text_.add({Span::Kind::kFollow, {{"log", "a"}}});
  for (int step = 0; step < 30; ++step) {
    const std::int64_t before = std::ssize(text_.text);
    text_.extend("\n" + jumble(generator_, generator_() % 9000));
    index_.update(step == 0 ? 0 : before);
  }
  TextIndex afresh(engine_.impl(), text_, "");
  afresh.update(0);
  EXPECT_TRUE(std::ranges::equal(index_.chunks(), afresh.chunks(), {}, &Chunk::extent, &Chunk::extent));
  EXPECT_EQ(index_.bm25(distinct_terms("wolf title")), afresh.bm25(distinct_terms("wolf title")));
}

TEST_F(Indexing, ACachedIndexIsTheSameWhereverItsTextLies) {
  const Document book{"book", jumble(generator_, 150000)};
  TextCache cache(4 << 20);
  for (const char* first : {"Hi.", "Hi.", "Hello.", "Hi."}) {
    Transcript text((*model_).impl(), {});
    text.add({Span::Kind::kLoad, {{"a", first}, book}});
    TextIndex cached(engine_.impl(), text, "", {&cache});
    TextIndex afresh(engine_.impl(), text, "");
    cached.update(0);
    afresh.update(0);
    EXPECT_TRUE(std::ranges::equal(cached.chunks(), afresh.chunks(), {}, &Chunk::extent, &Chunk::extent));
    EXPECT_TRUE(std::ranges::equal(cached.chunks(), afresh.chunks(), {}, &Chunk::heading, &Chunk::heading));
    EXPECT_EQ(cached.bm25(distinct_terms("wolf title")), afresh.bm25(distinct_terms("wolf title")));
  }
}

TEST(TextCaching, KeepsTheLatestUsedWithinItsBytes) {
  TextCache cache(25000);
  const auto is_made = [&](std::uint64_t key, std::size_t bytes = 10000, bool gives = true) {
    bool made = false;
    const auto make = [&] {
      made = true;
      return key;
    };
    EXPECT_EQ((CacheAccess{&cache, gives}.get<std::uint64_t>({key}, make, [&](auto) { return bytes; })), key);
    return made;
  };
  EXPECT_TRUE(is_made(1) && is_made(2));
  EXPECT_FALSE(is_made(1));
  EXPECT_TRUE(is_made(3));
  EXPECT_TRUE(is_made(4, 30000) && is_made(4, 30000));
  EXPECT_TRUE(is_made(5, 1, false) && is_made(5, 1, false));
  EXPECT_FALSE(is_made(1) || is_made(3));
  EXPECT_TRUE(is_made(2));
  cache.clear();
  EXPECT_TRUE(is_made(2));
}

TEST_F(Indexing, PassagesStayApartAndWithinTheirDocumentsAndTheBudget) {
  text_.add(
      {Span::Kind::kLoad, {{"a", jumble(generator_, 5000)}, {"b", "Hi."}, {"c", jumble(generator_, 5000)}}});
  index_.update(0);
  std::vector<std::size_t> ranked = best_of(Scores(index_.chunks().size()), 999);
  for (int trial = 0; trial < 200; ++trial) {
    std::ranges::shuffle(ranked, generator_);
    const auto budget = static_cast<std::int64_t>(64 + generator_() % 3000);
    std::vector<Passage> passages = choose_passages(
        index_, text_, [](const Span&) { return 0; }, ranked, {index_, {}}, budget);
    ASSERT_FALSE(passages.empty());
    std::ranges::sort(passages, {}, [](const Passage& passage) { return passage.extent.begin; });
    std::int64_t total = 0;
    for (std::int64_t previous_end = 0; const Passage& passage : passages) {
      ASSERT_LE(std::exchange(previous_end, passage.extent.end), passage.extent.begin);
      ASSERT_EQ(&text_.span_at(passage.extent.begin), &text_.span_at(passage.extent.end - 1));
      total += passage.extent.end - passage.extent.begin;
    }
    ASSERT_LE(total, budget + 3);
  }
}

TEST_F(Indexing, ASentenceIsRankedWithItsChunkAndKeepsItsHeadingAndItsLines) {
  text_.add(
      {Span::Kind::kLoad, {{"a", "Hills\nIt rained. The wolf\ncame down."}, {"b", "A wolf howled. Go."}}});
  index_.update(0);
  const auto ranked = [&](float first, float second) {
    std::vector<std::string> texts;
    float total = 0;
    for (const auto& [extent, heading, share] :
         rank_sentences(engine_, text_.text, {{index_.chunks()[0], first}, {index_.chunks().back(), second}},
                        "wolf", {index_, distinct_terms("wolf")})) {
      texts.push_back(std::string(heading.of(text_.text)).append("|").append(extent.of(text_.text)));
      total += share;
    }
    EXPECT_NEAR(total, 1, 1e-5);
    return texts;
  };
  EXPECT_THAT(ranked(1, 0),
              ElementsAre("Hills|The wolf\ncame down.", "|A wolf howled.", "|Hills\nIt rained.", "|Go."));
  EXPECT_THAT(ranked(0, 20),
              ElementsAre("|A wolf howled.", "|Go.", "Hills|The wolf\ncame down.", "|Hills\nIt rained."));
}

TEST_F(Indexing, TheLessSureTheSearchTheMoreSentencesAreRead) {
  std::string text;
  for (char letter = 'a'; letter < 'g'; ++letter) text += std::string(199, letter) + ". ";
  text_.add({Span::Kind::kLoad, {{"a", text}}});
  const std::vector<Extent> all = split_sentences(text_.text, text_.extents.front());
  index_.update(0);
  const auto read = [&](const std::vector<std::pair<int, float>>& shares, std::int64_t budget,
                        const std::string& question = "") {
    std::vector<KeySentence> sentences;
    sentences.reserve(shares.size());
    for (const auto& [index, share] : shares) sentences.push_back({all[index], {}, share});
    std::vector<Extent> extents;
    const std::vector<Passage> whole{{text_.extents.front()}};
    sentences = keep_sentences(text_.text, sentences, whole, {index_, distinct_terms(question)});
    for (const Passage& passage : join_sentences(
             text_, [](const Span&) { return 60; }, sentences, budget))
      extents.push_back(passage.extent);
    return extents;
  };
  EXPECT_THAT(read({{0, 0.9F}, {4, 0.05F}, {2, 0.05F}}, 9999), ElementsAre(all[4], all[0]));
  EXPECT_THAT(read({{0, 0.995F}, {4, 0.005F}}, 9999), ElementsAre(all[0]));
  EXPECT_THAT(read({{0, 1}}, 9999, std::string(199, 'a') + " " + std::string(199, 'f')),
              ElementsAre(all[5], all[0]));
  const std::vector<std::pair<int, float>> unsure{{1, 0.3F}, {4, 0.3F}, {0, 0.2F}, {2, 0.2F}};
  EXPECT_THAT(read(unsure, 9999), ElementsAre(all[4], Extent{all[0].begin, all[1].end}));
  EXPECT_THAT(read(unsure, 450), ElementsAre(all[1]));
}

}  // namespace
}  // namespace longreach
