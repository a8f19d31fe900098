#include "storage/key_list.h"

#include <fcntl.h>

#include <algorithm>

#include "storage/codec.h"

namespace longreach::storage {
namespace {

template <class Item>
std::vector<Item> read_items(const Folder& folder, const std::filesystem::path& name) {
  const std::string bytes = read_whole(folder, name);
  std::vector<Item> items(bytes.size() / sizeof(Item));
  const std::span<std::byte> room = std::as_writable_bytes(std::span(items));
  std::ranges::copy(bytes_of(bytes).first(room.size()), room.begin());
  return items;
}

template <class Item>
void write_items(const File& file, std::int64_t first, std::span<const Item> items) {
  constexpr std::int64_t kBytes = sizeof(Item);
  file.write(std::as_bytes(items), first * kBytes);
  if (const std::int64_t end = (first + std::ssize(items)) * kBytes; file.size() > end) file.resize(end);
}

}  // namespace

KeyList::KeyList(const Folder& folder, ContextId id)
    : folder_(folder), id_(id), keys_(folder, keys_name(id), O_RDWR | O_CREAT | O_NOFOLLOW) {
  keys_.hold(1);
}

std::vector<Digest> KeyList::read_keys(const Folder& folder, ContextId id) {
  return read_items<Digest>(folder, keys_name(id));
}

std::vector<ImageId> KeyList::read_images(const Folder& folder, ContextId id) {
  return read_items<ImageId>(folder, images_name(id));
}

void KeyList::write_keys(std::int64_t first, std::span<const Digest> keys) const {
  write_items(keys_, first, keys);
}

void KeyList::write_images(std::span<const ImageId> images) const {
  if (images.empty()) return folder_.remove(images_name(id_));
  const File file(folder_, images_name(id_), O_WRONLY | O_CREAT | O_NOFOLLOW);
  write_items(file, 0, images);
  file.sync();
}

}  // namespace longreach::storage
