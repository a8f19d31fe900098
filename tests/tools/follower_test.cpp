#include "tools/chat/follower.h"

#include <gmock/gmock.h>

#include "tests/support/temp_dir.h"
#include "tools/chat/completion.h"

namespace longreach::tools {
namespace {

using namespace std::string_literals;

class Followed : public testing::Test {
 protected:
  void append(std::string_view bytes, const char* name = "log") const {
    std::ofstream(dir.path() / name, std::ios::binary | std::ios::app) << bytes;
  }

  // Each stretch as its first line, "+" if it goes on or else ":", and its text.
  static std::string taken(Follower& follower, bool all = false) {
    follower.gather();
    std::string seen;
    while (const auto stretch = follower.take(all)) {
      seen += '[' + std::to_string(stretch->document.landmarks.at(0).line) + (stretch->goes_on ? '+' : ':') +
              stretch->document.text + ']';
    }
    return seen;
  }

  test::TempDir dir;
  std::string path = dir.write("log", "one\ntwo\n");
};

TEST_F(Followed, AnUnfinishedLineWaitsUnlessAllIsWanted) {
  Follower follower(path, {});
  EXPECT_EQ(taken(follower), "[1:one\ntwo]");
  append("\nthr");
  EXPECT_EQ(taken(follower), "");
  EXPECT_EQ(taken(follower, true), "[2+\n\nthr]");
  append("ee\n");
  EXPECT_EQ(taken(follower), "[4+ee]");
}

TEST_F(Followed, ARenamedFileIsReadUntilItsWriterMovesOn) {
  Follower follower(path, {});
  taken(follower);
  std::filesystem::rename(path, path + ".1");
  EXPECT_EQ(taken(follower), "");
  append("");
  append("late\n", "log.1");
  EXPECT_EQ(taken(follower), "[2+\nlate]");
  append("last", "log.1");
  append("new\n");
  EXPECT_EQ(taken(follower), "[3+\nlast][1:new]");
}

TEST_F(Followed, ACutFileIsReadFromItsTopThoughItHasGrownAgain) {
  Follower follower(path, {});
  dir.write("log", "a longer line than before\n");
  EXPECT_EQ(taken(follower), "[1:one\ntwo][1:a longer line than before]");
  dir.write("log", std::string(26, '\0') + "after a hole\n");
  EXPECT_EQ(taken(follower), "[1:after a hole]");
}

TEST_F(Followed, ItGoesOnOnlyAfterALineThatIsStillThere) {
  append("three\n");
  Follower same(path, {}, FollowedEnd{path, 2, "two"});
  EXPECT_EQ(taken(same), "[2+\nthree]");
  for (const FollowedEnd& end : {FollowedEnd{path, 2, "other"}, FollowedEnd{path, 9, "two"}}) {
    Follower rotated(path, {}, end);
    EXPECT_EQ(taken(rotated), "[1:one\ntwo\nthree]");
  }
}

TEST(StreamDecoder, AnySplitGivesTheSameText) {
  const std::pair<std::string, std::optional<std::string>> cases[] = {
      {"\uFEFFa\r\n中\r\n", {}},
      {"\xFF\xFE"
       "a\0\r\0\n\0\x2D\x4E\r\0\n\0"s,
       {}},
      {"a\r\xD6\xD0\r", "GBK"},
      {"\x1B[1;32ma\x1B[0m\n\x1B]0;title\x1B\\中\n", {}}};
  for (const auto& [bytes, encoding] : cases) {
    for (std::size_t split = 0; split <= bytes.size(); ++split) {
      documents::StreamDecoder decoder(encoding);
      std::string text = decoder.decode(bytes.substr(0, split));
      text += decoder.decode(bytes.substr(split));
      EXPECT_EQ(text + decoder.finish(), "a\n中\n") << split;
      EXPECT_EQ(decoder.replaced(), 0);
    }
  }
}

TEST(StreamDecoder, ABadByteCostsOnlyItself) {
  documents::StreamDecoder decoder({});
  EXPECT_EQ(decoder.decode("é é\n"), "é é\n");
  EXPECT_EQ(decoder.decode("a\xFFz é\n"), "a\uFFFDz é\n");
  EXPECT_EQ(decoder.replaced(), 1);
}

TEST(StreamDecoder, AStrayByteInEnglishDoesNotSpoilLaterUtf8) {
  documents::StreamDecoder decoder({});
  decoder.decode("This is a line with a bad \xFF byte in it.\n");
  EXPECT_EQ(decoder.decode("灯塔\n"), "灯塔\n");
  EXPECT_EQ(decoder.replaced(), 1);
}

TEST(Completion, GoesAsFarAsAllChoicesAgree) {
  const test::TempDir dir;
  dir.write("notes/a b.txt", "");
  dir.write("notable", "");
  const std::vector<std::string> commands{"/undo", "/unfollow", "/load"};
  EXPECT_EQ(complete("/u", commands), "n");
  EXPECT_EQ(complete("/l", commands), "oad ");
  EXPECT_EQ(complete("/load " + dir.path().native() + "/n", commands), "ot");
  EXPECT_EQ(complete("/load " + dir.path().native() + "/note", commands), "s/");
  EXPECT_EQ(complete("Why", commands), "");
  EXPECT_EQ(typed_path("'a b.txt'"), "a b.txt");
  EXPECT_EQ(typed_path("a\\ b.txt"), "a b.txt");
}

}  // namespace
}  // namespace longreach::tools
