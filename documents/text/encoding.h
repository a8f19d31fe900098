#pragma once

#include "documents/file.h"
#include "documents/text/charset.h"

// Bytes as clean text: UTF-8 with "\n" line ends, and without byte-order marks, zeros or colour codes.
namespace longreach::documents {

// Bytes that are not Unicode are taken to be in the options' encoding, else in the one that the file
// declares, else in the one that is detected. Invalid bytes and runs of zeros become U+FFFD, with one
// warning. Throws ReadError for binary data, and where the encoding is uncertain.
std::string decode_text(const File& file, std::string_view bytes,
                        const std::optional<std::string>& declared = {});

// Only converts, with U+FFFD for what is invalid. Nothing, if the encoding is unknown.
std::optional<std::string> to_utf8(std::string_view bytes, const std::string& encoding);

// Throws as decode_text() would, if a file that begins so is binary data.
void refuse_binary_start(std::string_view name, std::string_view head,
                         const std::optional<std::string>& encoding);

// Decodes a text that comes in pieces and cannot be refused, such as a log. The first piece that tells its
// encoding settles that.
class StreamDecoder {
 public:
  explicit StreamDecoder(std::optional<std::string> encoding) : given_(std::move(encoding)) {}

  // It holds back a character, a colour code or a line end that may be unfinished.
  std::string decode(std::string_view bytes) { return decode(bytes, false); }
  // What was held back, at the end of the text.
  std::string finish() { return decode({}, true); }
  std::int64_t replaced() const { return unsure_pieces_ + (settled_ ? settled_->replaced() : 0); }

 private:
  std::string decode(std::string_view bytes, bool last);
  std::string convert_unsettled(bool last);

  std::optional<std::string> given_;
  std::int64_t unsure_pieces_ = 0;
  std::optional<Converter> settled_;
  bool started_ = false;
  std::string held_bytes_;
  std::string held_text_;
};

}  // namespace longreach::documents
