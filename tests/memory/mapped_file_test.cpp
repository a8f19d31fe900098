#include "memory/mapped_file.h"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <cstring>
#include <numeric>

#include "tests/support/damage.h"
#include "tests/support/temp_dir.h"

namespace longreach::memory {
namespace {

class Mapping : public testing::Test {
 protected:
  Mapping() {
    const std::span numbers(reinterpret_cast<std::uint32_t*>(bytes_.data()), bytes_.size() / 4);
    std::iota(numbers.begin(), numbers.end(), 1);
    dir_.write("file", bytes_);
  }

  std::unique_ptr<MappedFile> map(std::chrono::milliseconds stay) const {
    return MappedFile::map(std::make_shared<storage::File>(folder_, "file", O_RDONLY), memory_.bytes(), stay);
  }
  bool is_intact() const { return std::memcmp(memory_.data(), bytes_.data(), bytes_.size()) == 0; }

  const test::TempDir dir_;
  const storage::Folder folder_{dir_.path()};
  const std::filesystem::path file_ = dir_.path() / "file";
  std::string bytes_ = std::string(5 * kHugePageBytes, '\0');
  const kernels::Buffer memory_ = map_huge_pages(std::ssize(bytes_));
};

TEST_F(Mapping, OutlastsAFileThatIsCutOrWrittenTo) {
  for (const bool cuts : {false, true}) {
    dir_.write("file", bytes_);
    const auto mapped = map(std::chrono::hours(1));
    if (!mapped) GTEST_SKIP() << "this system gives no leases, or is older than Linux 5.14";
    EXPECT_TRUE(is_intact());
    EXPECT_EQ(mapped->mapped_bytes(), std::ssize(bytes_));
    cuts ? std::filesystem::resize_file(file_, 0) : test::flip_bit(file_, std::ssize(bytes_) - 1);
    EXPECT_TRUE(is_intact());
    EXPECT_EQ(mapped->mapped_bytes(), 0);
  }
}

TEST_F(Mapping, IsCopiedInTimeUnderItsReaders) {
  const auto mapped = map(std::chrono::milliseconds(0));
  if (!mapped) GTEST_SKIP() << "this system gives no leases, or is older than Linux 5.14";
  while (mapped->mapped_bytes() > 0) ASSERT_TRUE(is_intact());
  EXPECT_TRUE(is_intact());
}

TEST_F(Mapping, IsRefusedForAFileThatIsShortOrOpenForWriting) {
  {
    const storage::File writer(folder_, "file", O_WRONLY);
    EXPECT_EQ(map(std::chrono::hours(1)), nullptr);
  }
  std::filesystem::resize_file(file_, std::ssize(bytes_) - 1);
  EXPECT_EQ(map(std::chrono::hours(1)), nullptr);
  EXPECT_EQ(std::exchange(memory_.data()[0], std::byte{1}), std::byte{0});
}

}  // namespace
}  // namespace longreach::memory
