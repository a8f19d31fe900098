#include <gtest/gtest.h>

#include "storage/transaction.h"
#include "tests/storage/texts.h"
#include "tests/support/temp_dir.h"

namespace longreach::test {
namespace {

using namespace storage;
namespace fs = std::filesystem;

fs::path committed_store(std::int64_t format) { return fs::path(LONGREACH_STORES) / std::to_string(format); }

// What every committed store holds, the most recently used first.
std::vector<Text> contents() {
  const Text report = document("report.txt", 3);
  Text revision = report.fork("docs/révision.txt", 2, 1);
  revision.input.parts[0].line = 17;
  Text conversation = document("conversation", 2);
  conversation.input = {"tiny",
                        "鯨の話",
                        {{"system", "", 1, "Answer in the user's language."},
                         {"user", "", 1, "Où est la baleine ? 🐋"},
                         {"assistant", "", 1, "Très loin, près de 日本."}}};
  return {conversation, revision, report};
}

TEST(Formats, EveryCommittedStoreOpensWhole) {
  for (std::int64_t format = 1; format <= kFormatVersion; ++format) {
    SCOPED_TRACE(format);
    const TempDir temp;
    fs::copy(committed_store(format), temp.path(), fs::copy_options::recursive);
    User user(temp.path());
    const std::vector<Text> texts = contents();
    const std::vector<StoredContext> listed = user.store.list();
    ASSERT_EQ(listed.size(), texts.size());
    for (const StoredContext& context : user.store.verify([](auto...) {})) {
      EXPECT_TRUE(context.readable);
      EXPECT_EQ(context.stored_pages, context.pages);
    }
    for (std::size_t i = 0; i < texts.size(); ++i) {
      EXPECT_EQ(user.store.read(listed[i].id), texts[i].input);
      const auto chain = user.open(texts[i].input.name.empty() ? texts[i] : texts[i].growing(listed[i].id));
      EXPECT_EQ(chain->id(), listed[i].id);
      EXPECT_EQ(survey(*chain, texts[i]), std::string(texts[i].pages(), '+'));
    }
    EXPECT_EQ(user.warnings.about(""), 0);
  }
}

// Run this once for each new format, with --gtest_also_run_disabled_tests, and commit what it writes.
TEST(Formats, DISABLED_WriteTheStoreOfThisFormat) {
  ASSERT_FALSE(fs::exists(committed_store(kFormatVersion))) << "a committed store never changes";
  User user(committed_store(kFormatVersion));
  const std::vector<Text> texts = contents();
  for (auto text = texts.rbegin(); text != texts.rend(); ++text) user.ingest(*text);
  user.store.list();  // It makes a journal of the one that has a name.
}

}  // namespace
}  // namespace longreach::test
