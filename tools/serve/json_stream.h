#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "tools/json.h"

// JSON that is written a piece at a time, since all of it may take many times the RAM of what it describes.
namespace longreach::tools {

using Sink = std::function<void(std::string_view)>;

inline void write_string(const Sink& sink, std::string_view text) {
  constexpr std::size_t kPieceBytes = 2048;
  sink("\"");
  while (!text.empty()) {
    std::size_t size = std::min(kPieceBytes, text.size());
    while (size < text.size() && (text[size] & 0xC0) == 0x80) ++size;
    const Json piece(std::string(text.substr(0, size)));
    sink(std::string_view(piece.text()).substr(1, piece.text().size() - 2));
    text.remove_prefix(size);
  }
  sink("\"");
}

// `write` gives the sink one item.
template <class Items, class Write>
void write_array(const Sink& sink, Items&& items, const Write& write) {
  sink("[");
  for (bool first = true; auto&& item : items) {
    if (!std::exchange(first, false)) sink(", ");
    write(item);
  }
  sink("]");
}

// Writes the keys and the punctuation of an object. The sink must outlive it.
class ObjectWriter {
 public:
  explicit ObjectWriter(const Sink& sink) : sink_(sink) { sink_("{"); }

  // The caller then writes the value. The name needs no escapes.
  const Sink& key(std::string_view name) {
    sink_(std::exchange(empty_, false) ? "\"" : ", \"");
    sink_(name);
    sink_("\": ");
    return sink_;
  }
  void add(std::string_view name, const Json& value) { key(name)(value.text()); }
  void close() const { sink_("}"); }

 private:
  const Sink& sink_;
  bool empty_ = true;
};

}  // namespace longreach::tools
