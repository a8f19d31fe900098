#include "storage/image_rows.h"

#include "storage/codec.h"
#include "storage/ledger.h"
#include "storage/state_table.h"
#include "tests/storage/store_fixture.h"

namespace longreach::test {
namespace {

using namespace storage;

constexpr std::int64_t kTileBytes = 20'000;

class ImageRows : public SimulatedStore {
 protected:
  static RowsShape shape_of(const std::string& image) { return {{image_id(image), 7}, 2, kTileBytes}; }
  static std::string rows_of(const std::string& image, std::int64_t tile) {
    return std::string(kTileBytes, static_cast<char>(image[0] + tile));
  }

  // Stores a context of these images, with any rows that are missing.
  ContextId show(const std::string& file, const std::vector<std::string>& images,
                 const std::string& name = "") {
    Input input{.name = name};
    PageSource source{.page_tokens = kPageTokens, .lanes = {{kBodyBytes}}};
    for (const std::string& image : images) {
      input.parts.push_back({kImageRole, file, 1, image});
      source.images.push_back(shape_of(image));
    }
    const Chain chain(user.folder, user.limits, input, source, user.warnings.sink());
    for (const std::string& image : images) {
      for (const std::int64_t tile : {0, 1}) {
        if (!has(image, tile)) write_tile(user.folder, shape_of(image), tile, bytes_of(rows_of(image, tile)));
      }
    }
    return chain.id();
  }

  bool has(const std::string& image, std::int64_t tile = 0) {
    std::string rows(kTileBytes, '\0');
    const bool found = read_tile(user.folder, shape_of(image), tile, room_of(rows));
    EXPECT_TRUE(!found || rows == rows_of(image, tile));
    return found;
  }

  std::string name_of(const std::string& image) const { return path / shape_of(image).id.name(); }
};

TEST_F(ImageRows, OfAStateAreCheckedWithoutTheirShape) {
  const auto write = [&](const RowsShape& shape, std::int64_t first) {
    reserve_rows(user.folder, shape);
    for (std::int64_t tile = first; tile < shape.tiles; ++tile)
      write_tile(user.folder, shape, tile, std::vector<std::byte>(shape.tile_bytes));
  };
  show("first", {"a"});
  // Some of their checksums end with a zero, and some lie across two sectors.
  for (std::int64_t bytes = 3500; bytes < 4500; ++bytes) {
    const RowsShape shape{{static_cast<ImageId>(bytes), 0}, 1, bytes};
    write(shape, 0);
    ASSERT_FALSE(is_damaged_state(user.folder, shape.id)) << bytes;
  }
  for (const std::int64_t bytes : {kStateTileBytes / 2 + 1, kStateTileBytes}) {
    const RowsShape shape{{static_cast<ImageId>(bytes), 0}, 2, bytes};
    for (const std::int64_t first : {2, 1, 0}) {
      write(shape, first);
      EXPECT_EQ(is_damaged_state(user.folder, shape.id), first > 0) << bytes;
    }
  }
}

TEST_F(ImageRows, GoWithTheLastContextThatHasTheImage) {
  const ContextId first = show("first", {"a", "b"});
  const ContextId second = show("second", {"c", "b"});
  user.remove(first);
  EXPECT_FALSE(has("a"));
  EXPECT_TRUE(has("b") && has("c"));
  user.remove(second);
  after_power_cuts([](SimulatedDisk& after) { EXPECT_TRUE(named(after.files(), "/images/").empty()); });
}

TEST_F(ImageRows, AreEvictedWithinTheCapAndASavedImageIsNot) {
  const ContextId saved = show("first", {"a"}, "saved");
  show("second", {"b"});
  const std::int64_t cap = overhead_bytes(0) + 4 * kSectorBytes + 2 * shape_of("a").file_bytes();
  user.limits = {cap, cap};
  show("third", {"c"});
  EXPECT_FALSE(has("a"));
  EXPECT_TRUE(has("b") && has("c"));
  EXPECT_EQ(user.store.read(saved).parts.at(0).text, "a");
  EXPECT_THROW(show("fourth", {"d", "e", "f"}), StoreError);
  EXPECT_TRUE(has("b") && has("c"));
}

TEST_F(ImageRows, ThatAreDamagedOrMisplacedAreMisses) {
  show("first", {"a", "b", "c"});
  flip_bit(name_of("a"), 100);
  disk.overwrite(name_of("b"), disk.files().at(name_of("c")));
  disk.overwrite(name_of("c"), disk.files().at(name_of("c")).substr(0, kTileBytes + 100));
  EXPECT_FALSE(has("a", 0) || has("b", 0) || has("b", 1) || has("c", 1));
  EXPECT_TRUE(has("a", 1) && has("c", 0));
  show("first", {"a", "b", "c"});
  EXPECT_TRUE(has("a", 0) && has("b", 1) && has("c", 1));
}

TEST_F(ImageRows, OutliveTheCatalogue) {
  show("first", {"a"});
  for (const auto& [name, bytes] : named(disk.files(), kCatalogueFolder)) disk.overwrite(name, "");
  show("second", {"b"});
  EXPECT_TRUE(has("a"));
}

TEST_F(ImageRows, AreNotWrittenWithoutRoomForThem) {
  show("first", {"a"});
  write_tile(user.folder, shape_of("b"), 0, bytes_of(rows_of("b", 0)));
  EXPECT_EQ(named(disk.files(), "/images/").size(), 1);
}

}  // namespace
}  // namespace longreach::test
