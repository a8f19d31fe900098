#include <gmock/gmock.h>
#include <wordexp.h>

#include <fstream>
#include <regex>

#include "tests/support/temp_dir.h"
#include "tools/options/command_line.h"

// The command lines of the docs, as the program parses them.
namespace longreach::tools {
namespace {

using Lines = std::vector<std::string>;

const std::filesystem::path kProject = LONGREACH_SOURCE_DIR;

// The lines of a page's blocks in that language, each joined to those that continue it.
Lines lines_in(const std::filesystem::path& page, const std::string& language) {
  Lines lines;
  std::ifstream file(page);
  bool inside = false;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("```")) {
      inside = line == "```" + language;
    } else if (inside && !lines.empty() && lines.back().ends_with('\\')) {
      lines.back().replace(lines.back().size() - 1, 1, line);
    } else if (inside) {
      lines.push_back(line);
    }
  }
  return lines;
}

// As the shell splits them, up to a comment, a pipe or a redirection.
Lines words_of(const std::string& text) {
  wordexp_t split{};
  EXPECT_EQ(wordexp(std::regex_replace(text, std::regex(" +[#|>:] .*"), "").c_str(), &split, WRDE_NOCMD), 0)
      << text;
  Lines words(split.we_wordv, split.we_wordv + split.we_wordc);
  wordfree(&split);
  return words;
}

class Documented : public testing::Test {
 protected:
  Documented() {
    std::string yaml;
    for (const std::string& line : lines_in(kMigration, "yaml")) yaml += line + '\n';
    std::filesystem::current_path(folder_.write("inf-llm.yaml", yaml).parent_path());
  }
  ~Documented() override { std::filesystem::current_path(before_); }

  // Parses what follows each match of `program` in a page.
  std::vector<Command> parse_all(const std::filesystem::path& page, const std::string& program) {
    std::vector<Command> commands;
    const std::regex pattern("(?:^|[ /])(?:" + program + ") +(.*)");
    for (const std::string& line : lines_in(page, "sh")) {
      std::smatch match;
      if (line.starts_with("docker ")) continue;  // Its own words come between.
      if (!std::regex_search(line, match, pattern) || match.str(1).starts_with("test")) continue;
      const Lines words = words_of(match.str(1));
      EXPECT_NO_THROW(commands.push_back(parse_command_line(words, console_).value_or(Command()))) << line;
    }
    return commands;
  }

  const std::filesystem::path kMigration = kProject / "docs/migrating.md";
  const std::filesystem::path before_ = std::filesystem::current_path();
  test::TempDir folder_;
  Console console_;
};

TEST_F(Documented, EveryCommandParses) {
  std::size_t count = parse_all(kProject / "README.md", "run|longreach").size();
  for (const auto& page : std::filesystem::directory_iterator(kProject / "docs"))
    count += parse_all(page, "run|longreach").size();
  EXPECT_GT(count, 40);
}

TEST_F(Documented, TheServersOfLmdeployAndVllmTakeTheSameWords) {
  const std::vector<Command> theirs = parse_all(kMigration, "lmdeploy|vllm");
  ASSERT_EQ(theirs.size(), 2);
  const auto& lmdeploy = std::get<ServeCommand>(theirs[0]);
  EXPECT_EQ(lmdeploy.engine.ranks, 4);
  EXPECT_EQ(lmdeploy.engine.gpu.cache_share, 0.5);
  EXPECT_EQ(lmdeploy.port, 23333);
  const auto& vllm = std::get<ServeCommand>(theirs[1]);
  EXPECT_EQ(vllm.engine.gpu.total_share, 0.9);
  EXPECT_EQ(vllm.engine.ranks, 2);
  EXPECT_EQ(vllm.context_limit, 131072);
}

TEST_F(Documented, InfLlmsFileSetsTheModelAndItsAttention) {
  const auto chat = std::get<ChatCommand>(parse_all(kMigration, "longreach").at(0));
  EXPECT_EQ(chat.model, "Qwen/Qwen1.5-7B-Chat");
  EXPECT_EQ(chat.engine.attention.window, 4096);
  EXPECT_EQ(chat.engine.attention.budget, 16 * 128);
}

}  // namespace
}  // namespace longreach::tools
