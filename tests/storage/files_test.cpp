#include <gtest/gtest.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "storage/checksum.h"
#include "storage/spill.h"
#include "storage/write_queue.h"
#include "tests/storage/faulty_file_system.h"
#include "tests/support/temp_dir.h"

namespace longreach::storage {
namespace {

using test::throws_with;

constexpr std::int64_t kGiB = std::int64_t{1} << 30;

Sector sector_of(std::int64_t number) {
  Sector sector{};
  std::memcpy(sector.bytes, &number, sizeof number);
  std::memcpy(sector.bytes + kSectorBytes - sizeof number, &number, sizeof number);
  return sector;
}

bool holds(const Sector& sector, std::int64_t number) {
  return std::memcmp(sector.bytes, sector_of(number).bytes, kSectorBytes) == 0;
}

// Makes one system call fail on the calling thread, as a container's profile does.
bool refuse_system_call(unsigned number, unsigned error) {
  sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{std::size(steps), steps};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

class Storage : public testing::Test {
 protected:
  const Folder& open_folder() {
    prepared.emplace(path, faults).prepare(warnings.sink());
    return *prepared;
  }

  // Writes numbered sectors, and reads them back through a full queue, in pairs that swap places.
  void expect_round_trip(std::int64_t offset = 0) {
    const Folder& folder = open_folder();
    const File file(folder);
    std::vector<Sector> sectors(2 * ReadQueue::kDepth);
    for (std::int64_t i = 0; i < std::ssize(sectors); ++i) sectors[i] = sector_of(i + 1);
    file.write(std::as_bytes(std::span(sectors)), offset);
    std::ranges::fill(sectors, Sector{});

    std::vector<iovec> parts(sectors.size());
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = {&sectors[i ^ 1], kSectorBytes};
    std::vector<Read> reads(ReadQueue::kDepth);
    const auto queue = open_read_queue(faults, warnings.sink());
    for (std::int64_t i = 0; i < std::ssize(reads); ++i) {
      reads[i] = {&file, offset + 2 * i * kSectorBytes, std::span(parts).subspan(2 * i, 2)};
      queue->push(reads[i]);
    }
    queue->submit();
    for (std::size_t i = 0; i < reads.size(); ++i) queue->wait().finish();
    for (std::int64_t i = 0; i < std::ssize(sectors); ++i) ASSERT_TRUE(holds(sectors[i ^ 1], i + 1)) << i;
  }

  test::TempDir temp;
  std::filesystem::path path = temp.path() / "cache" / "store";
  test::FaultyFileSystem faults;
  test::Warnings warnings;
  std::optional<Folder> prepared;
};

TEST_F(Storage, ReadsBackPastFourGibibytes) { expect_round_trip(5 * kGiB); }

TEST_F(Storage, ThreadsReturnTheSameBytesWhenTheRingIsRefused) {
  for (const int error : {EPERM, ENOSYS}) {
    faults.ring_error = error;
    warnings = {};
    expect_round_trip(5 * kGiB);
    EXPECT_EQ(warnings.about("io_uring"), 1);
  }
}

TEST_F(Storage, NoticesASandboxThatRefusesEitherCallOfTheRing) {
  for (const unsigned call : {SYS_io_uring_setup, SYS_io_uring_enter}) {
    warnings = {};
    bool refused = false;
    std::thread([&] {
      refused = refuse_system_call(call, EPERM);
      if (refused) expect_round_trip();
    }).join();
    if (!refused) GTEST_SKIP() << "seccomp filters are not available";
    EXPECT_EQ(warnings.about("io_uring"), 1);
  }
}

TEST_F(Storage, WorksWith64KibibytesOfLockedMemory) {
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_MEMLOCK, &before), 0);
  const rlimit low{std::min<rlim_t>(64 << 10, before.rlim_max), before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &low), 0);
  std::thread([&] {
    // The limit does not bind root until this thread gives up its capabilities.
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3]{};
    ASSERT_EQ(syscall(SYS_capset, &header, none), 0);
    expect_round_trip();
  }).join();
  setrlimit(RLIMIT_MEMLOCK, &before);
}

TEST_F(Storage, GoesBufferedWhenDirectWritesFail) {
  faults.refuse_direct_writes = true;
  expect_round_trip();
  EXPECT_EQ(warnings.about("direct I/O"), 1);
}

TEST_F(Storage, GoesBufferedWhenDirectFilesDoNotOpen) {
  faults.refuse_direct_open = true;
  expect_round_trip();
  EXPECT_EQ(warnings.about("direct I/O"), 1);
}

TEST(Folder, StartsOnAFullDiskAndSaysWhatThatCosts) {
  const test::TempDir dir;
  test::FaultyFileSystem full;
  full.writes_until_error = 0;
  std::string warning;
  Folder(dir.path(), full).prepare([&](std::string_view text) { warning = text; });
  EXPECT_TRUE(warning.starts_with("direct I/O could not be tried on the full disk")) << warning;
}

TEST_F(Storage, GoesOnAfterShortTransfersAndInterruptions) {
  faults.stutter = true;
  expect_round_trip();
  faults.ring_error = EPERM;
  expect_round_trip();
}

TEST_F(Storage, FilesArePrivateAndHaveNoNameToLeaveBehind) {
  for (const bool refuse_nameless : {false, true}) {
    faults.refuse_nameless = refuse_nameless;
    const Folder& folder = open_folder();
    const File file(folder);
    struct stat status {};
    ASSERT_EQ(fstat(file.descriptor(), &status), 0);
    EXPECT_EQ(status.st_mode & ALLPERMS, 0600U);
    EXPECT_TRUE(std::filesystem::is_empty(path));
    EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms::owner_all);
  }
}

TEST_F(Storage, AFolderThatCannotBeUsedIsRefusedWithoutAWarning) {
  const std::filesystem::path file = temp.write("file", "text");
  for (const std::filesystem::path& unusable : {file, file / "below"}) {
    path = unusable;
    EXPECT_TRUE(
        throws_with<StoreError>([&] { open_folder(); }, {path.string(), "Not a directory", "--store"}));
  }
  EXPECT_EQ(warnings.about(""), 0);
}

TEST_F(Storage, ASpillKeepsToItsCapAndReusesWhatIsFreed) {
  const Folder& folder = open_folder();
  Spill spill(folder, {.extent_bytes = 3 * kGiB, .cap_bytes = 23 * kGiB});
  std::vector<SpillSlot> extents(7);
  for (std::int64_t i = 0; i < std::ssize(extents); ++i) {
    extents[i] = spill.allocate();
    extents[i].file().write(sector_of(i).bytes, extents[i].offset());
  }
  for (std::int64_t i = 0; i < std::ssize(extents); ++i) {
    Sector sector{};
    const iovec part{&sector, kSectorBytes};
    extents[i].file().read({&part, 1}, extents[i].offset());
    EXPECT_TRUE(holds(sector, i)) << i;
  }
  EXPECT_NE(&extents[4].file(), &extents[5].file());
  EXPECT_TRUE(throws_with<StoreError>([&] { spill.allocate(); }, {"cap", "--disk"}));

  extents[3] = {};
  EXPECT_EQ(spill.used_bytes(), 18 * kGiB);
  EXPECT_EQ(spill.allocate().offset(), 9 * kGiB);
}

TEST_F(Storage, WritesReportTheirOutcomesInOrder) {
  const Folder& folder = open_folder();
  const File file(folder);
  const Sector sector = sector_of(1);
  WriteQueue queue;
  faults.hold_writes();
  faults.writes_until_error = 1;
  queue.push([&] { return file.try_write(sector.bytes, 0); });
  queue.push([&] { return file.try_write(sector.bytes, kSectorBytes); });
  EXPECT_FALSE(queue.ready());
  faults.release_writes();
  EXPECT_FALSE(queue.pop());
  EXPECT_EQ(queue.pop(), std::errc::no_space_on_device);
}

TEST(Checksum, CoversTheBytesAndTheIdentity) {
  std::byte checksum[kChecksumBytes];
  store_checksum(sector_of(1).bytes, 7, checksum);
  EXPECT_TRUE(matches_checksum(sector_of(1).bytes, 7, checksum));
  EXPECT_FALSE(matches_checksum(sector_of(3).bytes, 7, checksum));
  EXPECT_FALSE(matches_checksum(sector_of(1).bytes, 8, checksum));
}

}  // namespace
}  // namespace longreach::storage
