#include <csetjmp>
#include <cstdio>

// It needs those before it.
#include <jpeglib.h>
// And this needs it.
#include <jerror.h>

#include "models/vision/codecs.h"

namespace longreach::models {
namespace {

// Encoders make about ten. Each costs a pass over the whole image, however few its bytes.
constexpr int kMostScans = 100;

class JpegReader {
 public:
  explicit JpegReader(std::string_view file) : file_(file) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = heed;
    progress_.progress_monitor = count_scans;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  ImageHeader read_header() {
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file_.data()), file_.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&jpeg_, TRUE);
    });
    ImageHeader header{{jpeg_.image_width, jpeg_.image_height}};
    for (const jpeg_marker_struct* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with("Exif")) return {header.size, orientation_in(data)};
    }
    return header;
  }

  Pixels decode() {
    Pixels pixels(read_header().size);
    const bool inks = jpeg_.num_components == 4;
    std::vector<std::uint8_t> cmyk(inks ? 4 * pixels.size.width : 0);
    jpeg_.out_color_space = inks ? JCS_CMYK : JCS_RGB;
    guarded([&] {
      jpeg_start_decompress(&jpeg_);
      for (std::int64_t y = 0; y < pixels.size.height; ++y) {
        JSAMPROW row = inks ? cmyk.data() : pixels.at(0, y);
        jpeg_read_scanlines(&jpeg_, &row, 1);
        if (inks) to_colours(cmyk, pixels.at(0, y));
      }
    });
    return pixels;
  }

 private:
  // Files hold what each ink leaves of the light, as Photoshop writes them.
  static void to_colours(std::span<const std::uint8_t> cmyk, std::uint8_t* out) {
    for (; !cmyk.empty(); cmyk = cmyk.subspan(4)) {
      for (std::int64_t c = 0; c < Pixels::kColours; ++c) *out++ = (cmyk[c] * cmyk[3] + 127) / 255;
    }
  }

  // The library leaves by a jump, so `calls` must own nothing.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(escape_) != 0) throw_damaged_image("JPEG", cause_);
    calls();
  }

  static JpegReader& of(j_common_ptr jpeg) { return *static_cast<JpegReader*>(jpeg->client_data); }

  [[noreturn]] static void fail(j_common_ptr jpeg) {
    jpeg->err->format_message(jpeg, of(jpeg).cause_);
    std::longjmp(of(jpeg).escape_, 1);
  }

  // After these warnings the library would make up the missing pixels. Others, such as of stray bytes, are
  // common in whole files.
  static void heed(j_common_ptr jpeg, int level) {
    for (const int code : {JWRN_JPEG_EOF, JWRN_HIT_MARKER, JWRN_HUFF_BAD_CODE, JWRN_MUST_RESYNC}) {
      if (level < 0 && jpeg->err->msg_code == code) fail(jpeg);
    }
  }

  static void count_scans(j_common_ptr jpeg) {
    JpegReader& reader = of(jpeg);
    if (reader.jpeg_.input_scan_number <= kMostScans) return;
    std::snprintf(reader.cause_, sizeof reader.cause_, "over %d scans", kMostScans);
    std::longjmp(reader.escape_, 1);
  }

  std::string_view file_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  char cause_[JMSG_LENGTH_MAX] = {};
};

}  // namespace

ImageHeader read_jpeg_header(std::string_view file) { return JpegReader(file).read_header(); }

Pixels decode_jpeg(std::string_view file) { return JpegReader(file).decode(); }

}  // namespace longreach::models
