#include "memory/machine.h"

#include <gtest/gtest.h>

#include <cstring>

#include "kernels/buffer.h"
#include "tests/support/temp_dir.h"

namespace longreach::memory {
namespace {

class Machine : public testing::Test {
 protected:
  Machine() { root.write("proc/meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable:    1000 kB\n"); }

  void join_version_2(const std::string& group) const {
    root.write("proc/self/cgroup", "0::" + group + "\n");
    root.write("proc/self/mountinfo",
               "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
               "30 20 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n");
  }

  // As in a container, which has its own group mounted in place of the whole tree.
  void join_version_1() const {
    root.write("proc/self/cgroup", "5:cpuset:/\n4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n0::/\n");
    root.write("proc/self/mountinfo",
               "31 20 0:27 / /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
               "32 20 0:28 /docker/abc /sys/fs/cgroup/memory ro master:9 - cgroup cgroup rw,memory\n"
               "33 20 0:29 /docker/abc /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n");
  }

  void set(const std::string& file, const std::string& text) const {
    root.write("sys/fs/cgroup/" + file, text + "\n");
  }

  test::TempDir root;
};

TEST_F(Machine, WithoutLimitsTheSystemDecides) {
  EXPECT_EQ(available_ram(root.path()), 1'024'000);
  join_version_2("/app");
  set("app/memory.max", "max");
  EXPECT_EQ(available_ram(root.path()), 1'024'000);
  join_version_1();
  set("memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(available_ram(root.path()), 1'024'000);
}

TEST_F(Machine, Version2CountsPageCacheAsRoomButNotSharedMemory) {
  join_version_2("/");
  set("memory.max", "500000");
  set("memory.current", "450000");
  set("memory.stat", "anon 100000\nfile 350000\nshmem 50000\ninactive_file 200000\nactive_file 100000");
  EXPECT_EQ(available_ram(root.path()), 350'000);
  set("memory.high", "400000");
  EXPECT_EQ(available_ram(root.path()), 250'000);
  set("memory.high", "100000");
  EXPECT_EQ(available_ram(root.path()), 0);
}

TEST_F(Machine, TheTightestEnclosingGroupDecides) {
  join_version_2("/pod/app");
  set("pod/app/memory.max", "500000");
  set("pod/app/memory.current", "1000");
  set("pod/memory.max", "600000");
  set("pod/memory.current", "400000");
  EXPECT_EQ(available_ram(root.path()), 200'000);
}

TEST_F(Machine, Version1CountsPageCacheAsRoomAndHeedsHiddenParents) {
  join_version_1();
  set("memory/memory.limit_in_bytes", "500000");
  set("memory/memory.usage_in_bytes", "450000");
  set("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 200000\ntotal_active_file 100000");
  EXPECT_EQ(available_ram(root.path()), 350'000);
  set("memory/memory.stat", "hierarchical_memory_limit 460000");
  EXPECT_EQ(available_ram(root.path()), 10'000);
}

TEST_F(Machine, AQuotaCapsTheCoresAndRoundsUp) {
  const int all = usable_cores(root.path());
  ASSERT_GE(all, 1);
  join_version_2("/pod/app");
  set("pod/app/cpu.max", "max 100000");
  EXPECT_EQ(usable_cores(root.path()), all);
  set("pod/cpu.max", "150000 100000");
  EXPECT_EQ(usable_cores(root.path()), std::min(all, 2));
  set("pod/cpu.max", "20000 100000");
  EXPECT_EQ(usable_cores(root.path()), 1);

  join_version_1();
  set("cpu,cpuacct/cpu.cfs_period_us", "100000");
  set("cpu,cpuacct/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(usable_cores(root.path()), all);
  set("cpu,cpuacct/cpu.cfs_quota_us", "100000");
  EXPECT_EQ(usable_cores(root.path()), 1);
}

TEST_F(Machine, ResidentSizesComeFromTheProcessStatus) {
  EXPECT_THROW(resident_bytes(root.path()), std::runtime_error);
  root.write("proc/self/status", "Name:\tlongreach\nVmHWM:\t 5000000 kB\nVmRSS:\t     300 kB\n");
  EXPECT_EQ(resident_bytes(root.path()), 307'200);
}

TEST_F(Machine, TheRealSystemAnswers) {
  const kernels::Buffer buffer = kernels::map_host_memory(32 << 20);
  const std::int64_t before = resident_bytes();
  std::memset(buffer.data(), 1, buffer.size());
  EXPECT_GT(resident_bytes() - before, 16 << 20);
  EXPECT_GT(available_ram(), 0);
  EXPECT_GE(usable_cores(), 1);
}

TEST_F(Machine, APathNeedNotExistYet) {
  EXPECT_GT(free_disk(root.path() / "not" / "yet"), 0);
  EXPECT_THROW(free_disk(root.path() / "proc/meminfo/below"), std::runtime_error);
  EXPECT_FALSE(is_ram_backed("/proc/not/yet"));
  if (std::filesystem::exists("/dev/shm")) {
    EXPECT_TRUE(is_ram_backed("/dev/shm/not/yet"));
  }
}

}  // namespace
}  // namespace longreach::memory
