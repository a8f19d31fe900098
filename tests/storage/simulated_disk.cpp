#include "tests/storage/simulated_disk.h"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <stdexcept>

namespace longreach::test {
namespace {

using Link = SimulatedDisk::Link;
// As a change, a null link removes its name.
using Entries = std::map<std::string, Link>;

constexpr std::size_t kAtomicBytes = 512;

// A write; or, without bytes, a change of size to `offset`.
struct Edit {
  std::size_t offset = 0;
  std::string bytes;
};

}  // namespace

struct SimulatedDisk::Node {
  bool is_folder = false;
  std::string bytes, durable_bytes;
  std::vector<Edit> unsynced_edits;
  Entries entries, durable_entries;
  std::vector<Entries> unsynced_entries;
};

namespace {

using Node = SimulatedDisk::Node;

Link new_node(bool is_folder) { return std::make_shared<Node>(Node{.is_folder = is_folder}); }

void carry_out(const Edit& edit, std::string& bytes) {
  if (edit.bytes.empty()) return bytes.resize(edit.offset);
  bytes.resize(std::max(bytes.size(), edit.offset + edit.bytes.size()));
  bytes.replace(edit.offset, edit.bytes.size(), edit.bytes);
}

void carry_out(const Entries& change, Entries& entries) {
  for (const auto& [name, node] : change) {
    entries.erase(name);
    if (node) entries[name] = node;
  }
}

void edit(Node& file, const Edit& change) {
  carry_out(change, file.bytes);
  file.unsynced_edits.push_back(change);
}

void relink(Node& folder, const Entries& change) {
  carry_out(change, folder.entries);
  folder.unsynced_entries.push_back(change);
}

void make_durable(Node& node) {
  for (const Edit& change : node.unsynced_edits) carry_out(change, node.durable_bytes);
  node.durable_entries = node.entries;
  node.unsynced_edits.clear();
  node.unsynced_entries.clear();
}

// Some of a write's sectors land. The file may grow to its end all the same.
void tear(const Edit& write, std::string& bytes, std::mt19937_64& random) {
  const std::size_t end = write.offset + write.bytes.size();
  if (random() % 2 == 0) bytes.resize(std::max(bytes.size(), end));
  // A page's header spans eight sectors, and must often land whole while its body does not.
  const std::uint64_t odds = random() % 2 == 0 ? 2 : 10;
  for (std::size_t at = write.offset, next = 0; at < end; at = next) {
    next = std::min(end, (at / kAtomicBytes + 1) * kAtomicBytes);
    if (random() % odds != 0) carry_out({at, write.bytes.substr(at - write.offset, next - at)}, bytes);
  }
}

void lose_power(Node& node, std::mt19937_64& random) {
  std::ranges::shuffle(node.unsynced_edits, random);
  for (const Edit& change : node.unsynced_edits) {
    const std::uint64_t fate = random() % 3;
    if (fate == 0) carry_out(change, node.durable_bytes);
    if (fate == 1 && !change.bytes.empty()) tear(change, node.durable_bytes, random);
  }
  std::ranges::shuffle(node.unsynced_entries, random);
  for (const Entries& change : node.unsynced_entries) {
    if (random() % 2 == 0) carry_out(change, node.durable_entries);
  }
  node.unsynced_edits.clear();
  node.unsynced_entries.clear();
  node.bytes = node.durable_bytes;
  node.entries = node.durable_entries;
  for (const auto& [name, child] : node.entries) lose_power(*child, random);
}

Link clone(const Link& node, std::map<Link, Link>& clones) {
  if (!node) return nullptr;
  Link& copy = clones[node];
  if (copy) return copy;
  copy = std::make_shared<Node>(*node);
  const auto clone_all = [&](Entries& entries) {
    for (auto& [name, child] : entries) child = clone(child, clones);
  };
  clone_all(copy->entries);
  clone_all(copy->durable_entries);
  std::ranges::for_each(copy->unsynced_entries, clone_all);
  return copy;
}

void collect(const Node& node, const std::string& path, std::map<std::string, std::string>& files) {
  if (!node.is_folder) files[path] = node.bytes;
  for (const auto& [name, child] : node.entries) collect(*child, (path + '/').append(name), files);
}

}  // namespace

SimulatedDisk::SimulatedDisk() : root_(new_node(true)) {}

SimulatedDisk::SimulatedDisk(const SimulatedDisk& other) : FileSystem(other) {
  std::map<Link, Link> clones;
  root_ = clone(other.root_, clones);
}

void SimulatedDisk::arm(const Fault& fault) {
  const std::lock_guard guard(mutex_);
  fault_ = fault;
  operations_ = 0;
  history_.clear();
}

std::int64_t SimulatedDisk::operations() const {
  const std::lock_guard guard(mutex_);
  return operations_;
}

std::string SimulatedDisk::history() const {
  const std::lock_guard guard(mutex_);
  return history_;
}

void SimulatedDisk::leave_room(std::int64_t bytes) {
  const std::lock_guard guard(mutex_);
  room_ = bytes;
}

void SimulatedDisk::cut_power(std::mt19937_64& random) {
  const std::lock_guard guard(mutex_);
  if (!handles_.empty()) throw std::logic_error("a descriptor was left open");
  lose_power(*root_, random);
}

std::map<std::string, std::string> SimulatedDisk::files() const {
  const std::lock_guard guard(mutex_);
  std::map<std::string, std::string> files;
  collect(*root_, "", files);
  return files;
}

void SimulatedDisk::overwrite(const std::filesystem::path& file, const std::string& bytes) {
  const std::lock_guard guard(mutex_);
  const Found found = find(file);
  const Link node = found.node && !found.node->is_folder ? found.node : new_node(false);
  *node = {.bytes = bytes, .durable_bytes = bytes};
  found.folder->entries[found.name] = node;
  make_durable(*found.folder);
}

void SimulatedDisk::erase(const std::filesystem::path& path) {
  const std::lock_guard guard(mutex_);
  const Found found = find(path);
  found.folder->entries.erase(found.name);
  make_durable(*found.folder);
}

int SimulatedDisk::begin(Kind kind) {
  if (kind == Kind::kLook && fault_.error == ENOSPC) return 0;
  const std::int64_t number = operations_++;
  if (fault_.lasting && number > fault_.at) return -fault_.error;
  if (kind != Kind::kLook) history_ += number == fault_.at ? '!' : static_cast<char>(kind);
  return number == fault_.at ? -fault_.error : 0;
}

SimulatedDisk::Found SimulatedDisk::find(const std::filesystem::path& path) const {
  Found found{.node = root_};
  for (const std::filesystem::path& name : path) {
    if (name.empty() || name.has_root_directory()) continue;
    if (!found.node) return {-ENOENT};
    if (!found.node->is_folder) return {-ENOTDIR};
    found.folder = found.node;
    found.name = name.native();
    const auto entry = found.folder->entries.find(found.name);
    found.node = entry == found.folder->entries.end() ? nullptr : entry->second;
  }
  return found;
}

int SimulatedDisk::open(const std::filesystem::path& path, int flags) {
  const std::lock_guard guard(mutex_);
  if ((flags & O_TMPFILE) == O_TMPFILE) return -EOPNOTSUPP;
  if (const int error = begin((flags & O_CREAT) != 0 ? Kind::kMake : Kind::kLook)) return error;
  auto [error, folder, name, node] = find(path);
  if (error != 0) return error;
  if (node && (flags & O_EXCL) != 0) return -EEXIST;
  if (!node) {
    if ((flags & O_CREAT) == 0) return -ENOENT;
    if (room_ == 0) return -ENOSPC;
    relink(*folder, {{name, node = new_node(false)}});
  }
  if ((flags & O_DIRECTORY) != 0 && !node->is_folder) return -ENOTDIR;
  if ((flags & O_TRUNC) != 0 && !node->bytes.empty()) edit(*node, {});
  handles_[next_descriptor_] = {node};
  return next_descriptor_++;
}

void SimulatedDisk::close(int descriptor) {
  const std::lock_guard guard(mutex_);
  handles_.erase(descriptor);
}

std::int64_t SimulatedDisk::write(int descriptor, std::span<const std::byte> bytes, std::int64_t offset) {
  const std::lock_guard guard(mutex_);
  if (const int error = begin(Kind::kWrite)) return error;
  const std::int64_t count = std::min(std::ssize(bytes), room_);
  if (count == 0) return -ENOSPC;
  room_ -= count;
  edit(*handles_.at(descriptor).node,
       {static_cast<std::size_t>(offset), std::string(reinterpret_cast<const char*>(bytes.data()), count)});
  return count;
}

std::int64_t SimulatedDisk::read(int descriptor, std::span<const iovec> parts, std::int64_t offset) {
  const std::lock_guard guard(mutex_);
  if (const int error = begin(Kind::kLook)) return error;
  const std::string& bytes = handles_.at(descriptor).node->bytes;
  if (offset >= std::ssize(bytes)) return 0;
  return static_cast<std::int64_t>(
      bytes.copy(static_cast<char*>(parts[0].iov_base), parts[0].iov_len, offset));
}

std::int64_t SimulatedDisk::size(int descriptor) {
  const std::lock_guard guard(mutex_);
  if (const int error = begin(Kind::kLook)) return error;
  return std::ssize(handles_.at(descriptor).node->bytes);
}

int SimulatedDisk::resize(int descriptor, std::int64_t size) {
  const std::lock_guard guard(mutex_);
  if (const int error = begin(Kind::kResize)) return error;
  edit(*handles_.at(descriptor).node, {static_cast<std::size_t>(size)});
  return 0;
}

int SimulatedDisk::sync(int descriptor) {
  const std::lock_guard guard(mutex_);
  Node& node = *handles_.at(descriptor).node;
  const int error = begin(Kind::kSync);
  if (error == 0) make_durable(node);
  // As on Linux, what failed to be written can still be read, but no later sync writes it.
  if (!fault_.kill) std::erase_if(node.unsynced_edits, [](const Edit& lost) { return !lost.bytes.empty(); });
  return error;
}

int SimulatedDisk::make_folder(const std::filesystem::path& path) {
  const std::lock_guard guard(mutex_);
  const Found found = find(path);
  if (const int error = begin(found.node ? Kind::kLook : Kind::kMake)) return error;
  if (found.error != 0) return found.error;
  if (found.node) return -EEXIST;
  if (room_ == 0) return -ENOSPC;
  relink(*found.folder, {{found.name, new_node(true)}});
  return 0;
}

int SimulatedDisk::list(const std::filesystem::path& folder, std::vector<std::string>& names) {
  const std::lock_guard guard(mutex_);
  if (const int error = begin(Kind::kLook)) return error;
  const Found found = find(folder);
  if (!found.node) return found.error != 0 ? found.error : -ENOENT;
  if (!found.node->is_folder) return -ENOTDIR;
  for (const auto& [name, node] : found.node->entries) names.push_back(name);
  return 0;
}

int SimulatedDisk::rename(const std::filesystem::path& from, const std::filesystem::path& to) {
  const std::lock_guard guard(mutex_);
  if (const int error = begin(Kind::kRename)) return error;
  const Found source = find(from);
  const Found target = find(to);
  if (!source.node) return -ENOENT;
  if (source.folder != target.folder) return -EXDEV;
  relink(*source.folder, {{source.name, nullptr}, {target.name, source.node}});
  return 0;
}

int SimulatedDisk::remove(const std::filesystem::path& path) {
  const std::lock_guard guard(mutex_);
  const Found found = find(path);
  if (const int error = begin(found.node ? Kind::kRemove : Kind::kLook)) return error;
  if (!found.node) return found.error != 0 ? found.error : -ENOENT;
  if (!found.node->entries.empty()) return -ENOTEMPTY;
  relink(*found.folder, {{found.name, nullptr}});
  return 0;
}

int SimulatedDisk::lock(int descriptor) {
  const std::lock_guard guard(mutex_);
  if (const int error = begin(Kind::kLook)) return error;
  Handle& own = handles_.at(descriptor);
  for (const auto& [other, handle] : handles_) {
    if (other != descriptor && handle.node == own.node && handle.locked) return -EWOULDBLOCK;
  }
  own.locked = true;
  return 0;
}

int SimulatedDisk::hold(int descriptor, std::int64_t bytes) {
  const std::lock_guard guard(mutex_);
  if (const int error = begin(Kind::kLook)) return error;
  handles_.at(descriptor).held = bytes;
  return 0;
}

std::int64_t SimulatedDisk::held(int descriptor) {
  const std::lock_guard guard(mutex_);
  if (const int error = begin(Kind::kLook)) return error;
  std::int64_t most = 0;
  for (const auto& [other, handle] : handles_) {
    if (other != descriptor && handle.node == handles_.at(descriptor).node)
      most = std::max(most, handle.held);
  }
  return most;
}

}  // namespace longreach::test
