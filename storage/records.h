#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/folder.h"

namespace longreach::storage {

// A folder of the user's data, such as uploads. A record is a file with a label and a body, each under a
// checksum. It appears whole and durable or not at all, and never changes. Any thread may call these, and
// other processes may share the folder. Failures are StoreError, and DamageError for a record that fails its
// checks.
class Records {
 public:
  // With kProcess, the files have no names, so no one else sees them and they end with the process.
  enum class Lifetime : std::uint8_t { kDurable, kProcess };
  class Writer;
  class Reader;

  struct Entry {
    std::string name;
    std::int64_t bytes = 0;
    std::filesystem::file_time_type touched;
  };

  // The records lie in `root`/`folder`, which the first of them makes. What a crash left unfinished is
  // removed.
  Records(std::filesystem::path root, std::string folder, Lifetime lifetime, Warn warn,
          FileSystem& file_system = FileSystem::real());
  ~Records();

  // A name is a plain file name, and never a client's text. It must outlive what these two return.
  Writer create(const std::string& name);
  std::optional<Reader> open(const std::string& name) const;

  bool contains(const std::string& name) const;
  // By name.
  std::vector<Entry> list() const;
  void touch(const std::string& name);
  // In this order. Any may be missing.
  void remove(std::span<const std::string> names);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// For one thread. Unless it is committed, nothing is left of it.
class Records::Writer {
 public:
  Writer(Writer&&) noexcept;
  ~Writer();

  void append(std::string_view bytes);
  std::int64_t size() const;
  // Replaces any record of its name. If it is made of a `source`, and that record is gone, it is dropped.
  void commit(std::string_view label, const std::optional<std::string>& source = {});

 private:
  friend Records;
  struct Impl;
  explicit Writer(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

// It can be read even after the record is removed.
class Records::Reader {
 public:
  Reader(Reader&&) noexcept;
  ~Reader();

  const std::string& label() const;
  std::int64_t size() const;
  // Gives the body a piece at a time. Damage shows only at the end.
  void read(const std::function<void(std::string_view)>& on_piece) const;
  std::string body() const;

 private:
  friend Records;
  struct Impl;
  explicit Reader(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace longreach::storage
