#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "kernels/blocks.h"
#include "memory/tiers.h"
#include "tests/memory/late_device.h"
#include "tests/storage/faulty_file_system.h"
#include "tests/support/temp_dir.h"

namespace longreach::memory {

inline constexpr std::int64_t kPlenty = std::int64_t{1} << 40;

inline LayerLayout layer_of(std::int64_t kv_heads, std::int64_t head_dim) {
  return {kv_heads, kernels::block_bytes(head_dim), kernels::sketch_bytes(head_dim)};
}

// A page beside the bytes that it was made from.
struct Sample {
  Page page;
  std::string blocks;
  std::string sketches;
};

// A block of a sample, counted over all heads of a layer.
struct Pick {
  const Sample* sample;
  std::int64_t block;
};

// A fetch beside the bytes that it must give.
struct Expected {
  Fetch fetch;
  std::vector<std::string> bytes;
  kernels::Device* device = nullptr;  // Set if the bytes come by a copy.

  bool arrives() {
    const std::span<const std::byte* const> addresses = fetch.wait();
    if (device != nullptr) device->record(kernels::Stream::kCompute)->synchronize();
    return std::ranges::equal(addresses, bytes, [](const std::byte* address, const std::string& wanted) {
      return std::memcmp(address, wanted.data(), wanted.size()) == 0;
    });
  }
};

class TiersFixture : public testing::Test {
 protected:
  void open(TierSizes sizes) {
    tiers.reset();
    tiers = std::make_unique<Tiers>(device, layout, sizes, folder, warnings.sink());
  }

  Sample add() {
    Sample sample{{}, noise(layout.blocks_bytes()), noise(layout.sketches_bytes())};
    sample.page = tiers->add(reinterpret_cast<const std::byte*>(sample.blocks.data()),
                             reinterpret_cast<const std::byte*>(sample.sketches.data()));
    if (finishes_writes) tiers->finish_writes();
    return sample;
  }

  std::vector<Sample> add_written(int count) {
    std::vector<Sample> samples(count);
    for (Sample& sample : samples) sample = add();
    tiers->flush();
    return samples;
  }

  Expected blocks(std::int64_t layer, const std::vector<Pick>& picks) {
    const std::int64_t size = layout.layers[layer].block_bytes;
    std::vector<BlockRequest> requests;
    Expected expected{.device = device.shares_memory ? nullptr : &device};
    for (const auto& [sample, block] : picks) {
      requests.push_back({&sample->page, static_cast<std::int32_t>(block / kernels::kPageBlocks),
                          static_cast<std::int32_t>(block % kernels::kPageBlocks)});
      expected.bytes.push_back(sample->blocks.substr(layout.blocks_offset(layer) + block * size, size));
    }
    expected.fetch = tiers->fetch_blocks(layer, requests);
    return expected;
  }

  Expected sketches(std::int64_t layer, std::span<const Sample> samples) {
    const std::int64_t size = layout.layers[layer].kv_heads * layout.layers[layer].sketch_bytes;
    std::vector<Page> pages;
    Expected expected{.device = device.shares_memory ? nullptr : &device};
    for (const Sample& sample : samples) {
      pages.push_back(sample.page);
      expected.bytes.push_back(sample.sketches.substr(layout.sketches_offset(layer), size));
    }
    expected.fetch = tiers->fetch_sketches(layer, pages);
    return expected;
  }

  // Reads a whole page through one slot of each pool.
  bool intact(const Sample& sample) {
    for (std::int64_t layer = 0; layer < std::ssize(layout.layers); ++layer) {
      for (std::int64_t block = 0; block < layout.layers[layer].kv_heads * kernels::kPageBlocks; ++block) {
        if (!blocks(layer, {{&sample, block}}).arrives()) return false;
      }
      if (!sketches(layer, {&sample, 1}).arrives()) return false;
    }
    return true;
  }

  std::string noise(std::int64_t size) {
    std::vector<std::uint64_t> words(size / 8 + 1);
    for (std::uint64_t& word : words) word = random();
    return {reinterpret_cast<const char*>(words.data()), static_cast<std::size_t>(size)};
  }

  // Blocks of a whole sector, of half of one, and of one and a half.
  PageLayout layout{{layer_of(2, 32), layer_of(1, 16), layer_of(1, 48)}};
  bool finishes_writes = true;
  std::mt19937_64 random{1};
  test::TempDir temp;
  std::filesystem::path store = temp.path() / "store";
  test::LateDevice device;
  test::FaultyFileSystem faults;
  test::Warnings warnings;
  storage::Folder folder{store, faults};
  std::unique_ptr<Tiers> tiers;
};

}  // namespace longreach::memory
