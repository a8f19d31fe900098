#include "documents/pdf/watch.h"

#include <Page.h>
#include <Stream.h>
#include <fmt/core.h>

#include <array>

#include "documents/pdf/collector.h"
#include "documents/strings.h"

namespace longreach::documents::pdf {
namespace {

// Poppler asks after every ten operators or so.
constexpr std::int64_t kMostSteps = 2'000'000;
constexpr std::int64_t kMostStreamBytes = 128 << 20;
// Poppler draws forms 100 deep, and each takes three levels.
constexpr int kDeepestObject = 400;

// Poppler counts operators anew in each form, and so never asks among short forms that draw each other. But
// it fetches a form each time, and once it should stop, it finds nothing there.
class WatchedBytes : public MemStream {
 public:
  WatchedBytes(std::string_view bytes, Watch& watch)
      : MemStream(bytes.data(), 0, static_cast<Goffset>(bytes.size()), Object(objNull)), watch_(watch) {}

  Stream* makeSubStream(Goffset from, bool limited, Goffset size, Object&& keys) override {
    const bool stopped = Watch::stops(&watch_);
    return MemStream::makeSubStream(from, limited || stopped, stopped ? 0 : size, std::move(keys));
  }

 private:
  Watch& watch_;
};

}  // namespace

BaseStream* Watch::open() { return new WatchedBytes(file_.bytes, *this); }

void Watch::start(int page, const Collector* collector) {
  page_ = page;
  collector_ = collector;
  steps_ = 0;
  deadline_ = std::chrono::steady_clock::now() + std::chrono::minutes(5);
}

bool Watch::stops(void* watch) {
  Watch& self = *static_cast<Watch*>(watch);
  try {
    if (!self.error_) self.step();
  } catch (...) {
    self.error_ = std::current_exception();
  }
  return self.error_ != nullptr;
}

void Watch::step() {
  file_.options.poll();
  check();
  if (++steps_ > kMostSteps) refuse("takes over 20 million steps");
  if (std::chrono::steady_clock::now() > deadline_) refuse("takes over five minutes");
}

void Watch::check() const {
  if (error_) std::rethrow_exception(error_);
  if (collector_ != nullptr && collector_->full())
    file_.refuse(fmt::format("has more on page {} than fits in memory. Raise --ram.", page_));
}

void Watch::refuse(std::string_view why) const {
  file_.refuse(fmt::format("{} on page {}. Leave that page out with qpdf.", why, page_));
}

std::int64_t Watch::unpack(const Object& stream, std::int64_t bytes_before) {
  if (!stream.isStream()) return 0;
  std::array<unsigned char, 1 << 14> buffer;
  std::int64_t bytes = 0;
  stream.getStream()->reset();
  while (const int count = stream.getStream()->doGetChars(buffer.size(), buffer.data())) {
    step();
    if (bytes_before + (bytes += count) > kMostStreamBytes) refuse("expands to over 128 MiB");
  }
  stream.getStream()->close();
  return bytes;
}

// Images are left alone: poppler reads only as much of one as its size says.
void Watch::unpack_within(const Object& object, bool may_be_image, int depth) {
  if (depth > kDeepestObject) refuse("nests its objects over 400 deep");
  const auto visit = [&](const Object& link, const auto& fetch, bool among_images) {
    if (link.isRef() && unpacked_.contains(link.getRefNum())) return;
    const Object inner = fetch();
    if (may_be_image && inner.isStream() && inner.streamGetDict()->lookup("Subtype").isName("Image")) return;
    if (link.isRef()) unpacked_.insert(link.getRefNum());
    unpack(inner, 0);
    unpack_within(inner, among_images, depth + 1);
  };
  for (int i = 0; object.isArray() && i < object.arrayGetLength(); ++i)
    visit(
        object.arrayGetNF(i), [&] { return object.arrayGet(i); }, false);
  const Dict* keys = object.isStream() ? object.streamGetDict()
                     : object.isDict() ? object.getDict()
                                       : nullptr;
  for (int i = 0; keys != nullptr && i < keys->getLength(); ++i) {
    const std::string_view key = keys->getKey(i);
    // An annotation also leads to other pages, to files and to films.
    if (keys->hasKey("Rect") && !keys->hasKey("BBox") ? key != "AP" : is_among(key, " Metadata PieceInfo "))
      continue;
    visit(
        keys->getValNF(i), [&] { return keys->getVal(i); }, key == "XObject");
  }
}

void Watch::check_expansion(::Page& page) {
  const Object contents = page.getContents();
  std::int64_t bytes = unpack(contents, 0);
  for (int i = 0; contents.isArray() && i < contents.arrayGetLength(); ++i)
    bytes += unpack(contents.arrayGet(i), bytes);
  unpack_within(*page.getResourceDictObject(), false, 0);
  unpack_within(page.getAnnotsObject(), false, 0);
  check();
}

}  // namespace longreach::documents::pdf
