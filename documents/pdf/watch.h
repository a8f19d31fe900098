#pragma once

#include <chrono>
#include <exception>
#include <set>

#include "documents/file.h"

class BaseStream;
class Dict;
class Object;
class Page;

namespace longreach::documents::pdf {

class Collector;

// Polls while poppler works on one file, and stops it past the limits. No exception may pass through poppler,
// so one is kept until check(). The file must outlive it.
class Watch {
 public:
  explicit Watch(const File& file) : file_(file) { start(1); }

  // The file's bytes, for a PDFDoc that owns them and does not outlive the watch.
  BaseStream* open();

  // The limits start anew. The collector must live until the next call.
  void start(int page, const Collector* collector = nullptr);
  // What poppler is given to ask whether to stop.
  static bool stops(void* watch);
  void check() const;

  // Poppler cannot be stopped within a stream, so this goes first through those of a page and of its forms,
  // fonts and annotations. Throws ReadError.
  void check_expansion(::Page& page);

 private:
  void step();
  std::int64_t unpack(const Object& stream, std::int64_t bytes_before);
  void unpack_within(const Object& object, bool may_be_image, int depth);
  [[noreturn]] void refuse(std::string_view why) const;

  const File& file_;
  int page_ = 0;
  const Collector* collector_ = nullptr;
  std::int64_t steps_ = 0;
  std::chrono::steady_clock::time_point deadline_;
  std::exception_ptr error_;
  std::set<int> unpacked_;  // The numbers of objects.
};

}  // namespace longreach::documents::pdf
