#include <webp/demux.h>

#include <memory>

#include "models/vision/codecs.h"

namespace longreach::models {
namespace {

WebPData data_of(std::string_view file) {
  return {reinterpret_cast<const std::uint8_t*>(file.data()), file.size()};
}

}  // namespace

ImageHeader read_webp_header(std::string_view file) {
  const WebPData data = data_of(file);
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> chunks(WebPDemux(&data), WebPDemuxDelete);
  if (!chunks) throw_damaged_image("WebP", {});
  ImageHeader header{{WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_WIDTH),
                      WebPDemuxGetI(chunks.get(), WEBP_FF_CANVAS_HEIGHT)}};
  if (WebPChunkIterator exif; WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0) {
    header.orientation = orientation_in({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size});
    WebPDemuxReleaseChunkIterator(&exif);
  }
  return header;
}

// A still picture is an animation of one frame.
Pixels decode_webp(std::string_view file) {
  const WebPData data = data_of(file);
  const std::unique_ptr<WebPAnimDecoder, decltype(&WebPAnimDecoderDelete)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo info;
  std::uint8_t* rgba = nullptr;
  int time = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &info) == 0 ||
      WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) == 0)
    throw_damaged_image("WebP", {});
  const Size size{info.canvas_width, info.canvas_height};
  return on_white(size, {rgba, static_cast<std::size_t>(4 * size.area())});
}

}  // namespace longreach::models
