#include "documents/pdf/source.h"

#include <Annot.h>
#include <ErrorCodes.h>
#include <Form.h>
#include <GlobalParams.h>
#include <PDFDoc.h>
#include <Page.h>
#include <SplashOutputDev.h>
#include <fmt/core.h>
#include <splash/SplashBitmap.h>

#include "documents/pdf/collector.h"

namespace longreach::documents::pdf {
namespace {

constexpr std::string_view kDamaged =
    "is a PDF that is damaged or cut short. Fetch it again, or mend it with qpdf.";
constexpr double kPointsPerInch = 72;

constexpr double kMostImagePixels = 500e6;

// Whether poppler has met something on this thread that cost it text.
thread_local bool met_damage = false;

// Poppler would print what it mends, quoting the file.
void take_complaint(ErrorCategory, Goffset, const char* message) {
  for (const std::string_view sign : {"flate stream", "LZW stream", "No font in show"})
    met_damage |= std::string_view(message).find(sign) != std::string_view::npos;
}

class Painter : public SplashOutputDev {
 public:
  Painter(Source::Look look, SplashColorPtr paper)
      : SplashOutputDev(look == Source::kRgb ? splashModeRGB8 : splashModeMono8, 1, false, paper),
        draws_text_(look != Source::kGreyWithoutText) {}

  void drawChar(GfxState* state, double x, double y, double dx, double dy, double origin_x, double origin_y,
                CharCode code, int bytes, const Unicode* codes, int count) override {
    if (draws_text_)
      SplashOutputDev::drawChar(state, x, y, dx, dy, origin_x, origin_y, code, bytes, codes, count);
  }

 private:
  bool draws_text_;
};

std::u32string value_of(FormWidget& widget) {
  if (const auto* text = dynamic_cast<FormWidgetText*>(&widget))
    return text->isPassword() ? U"" : decode_string(text->getContent());
  if (const auto* button = dynamic_cast<FormWidgetButton*>(&widget)) {
    if (button->getButtonType() == formButtonPush) return U"";
    const GooString* shown = widget.getWidgetAnnotation()->getAppearState();
    return button->getState() || (shown != nullptr && shown->toStr() != "Off") ? U"[x]" : U"[ ]";
  }
  std::u32string chosen;
  if (const auto* choice = dynamic_cast<FormWidgetChoice*>(&widget)) {
    for (int i = 0; i < choice->getNumChoices(); ++i) {
      if (choice->isSelected(i))
        chosen += (chosen.empty() ? U"" : U", ") + decode_string(choice->getChoice(i));
    }
    if (chosen.empty() && choice->isCombo() && choice->hasEdit())
      return decode_string(choice->getEditChoice());
  }
  return chosen;
}

bool is_picture(const Collector::Counts& counts) {
  constexpr std::int64_t kCaption = 200;
  constexpr std::int64_t kLongestStamp = 600;
  if (2 * counts.invisible > counts.glyphs) return false;
  if (counts.image_share > 0.7 || counts.curved_shapes > 500) return counts.glyphs < kLongestStamp;
  return counts.image_share > 0.25 && counts.glyphs < kCaption;
}

// A gradient, bars and a frame have fewer edges along any line than one short word has.
bool is_plain(const Bitmap& image) {
  constexpr int kEdge = 20;
  constexpr int kMostEdges = 8;
  for (const bool flat : {true, false}) {
    const auto pixel = [&](int at, int along) { return flat ? image.at(along, at) : image.at(at, along); };
    for (int at = 0; at < (flat ? image.height : image.width); ++at) {
      int edges = 0;
      for (int along = 2; along < (flat ? image.width : image.height); ++along) {
        if (std::abs(pixel(at, along) - pixel(at, along - 2)) <= kEdge) continue;
        if (++edges > kMostEdges) return false;
        along += 2;
      }
    }
  }
  return true;
}

}  // namespace

Source::Source(const File& file)
    : file_(file),
      watch_(file),
      globals_(std::make_unique<GlobalParamsIniter>(take_complaint)),
      document_(std::make_unique<PDFDoc>(watch_.open())) {
  const bool whole = document_->isOk() && pages() > 0;
  watch_.check();
  if (document_->getErrorCode() == errEncrypted)
    file.refuse("is an encrypted PDF. Open it with its password first: qpdf --password=... --decrypt IN OUT");
  if (!whole) file.refuse(kDamaged);
  const Object catalog = document_->getXRef()->getCatalog();
  if (catalog.isDict() && catalog.dictLookup("NeedsRendering").getBoolWithDefaultValue(false))
    file.refuse("is an XFA form, whose pages are only a notice. Print it to PDF in Acrobat, and give that.");
  if (const int count = document_->getCatalog()->numEmbeddedFiles(); count > 0)
    file.warn(fmt::format("has {} attached file{}, left out. Take them out with pdfdetach -saveall.", count,
                          count > 1 ? "s" : ""));
}

Source::~Source() = default;

int Source::pages() const { return document_->getNumPages(); }

std::string Source::language() const {
  const Object catalog = document_->getXRef()->getCatalog();
  const Object tag = catalog.isDict() ? catalog.dictLookup("Lang") : Object(objNull);
  const std::u32string codes = decode_string(tag.isString() ? tag.getString() : nullptr);
  return {codes.begin(), codes.end()};
}

std::string Source::producer() const {
  const std::u32string codes = decode_string(document_->getDocInfoProducer().get());
  watch_.check();
  return {codes.begin(), codes.end()};
}

Content Source::read(int number) {
  watch_.start(number);
  ::Page* page = document_->getPage(number);
  watch_.check();
  if (page == nullptr || !page->isOk()) file_.refuse(kDamaged);
  watch_.check_expansion(*page);
  Collector collector(file_.options.max_memory_bytes / 2);
  watch_.start(number, &collector);
  met_damage = false;
  // Fields are read by their values. What is drawn for them may be stale, cut off or a mere tick.
  const std::unique_ptr<FormPageWidgets> widgets = page->getFormWidgets();
  const auto is_drawn = [](Annot* annotation, void* has_fields) {
    return annotation->getType() != Annot::typeWidget || !*static_cast<bool*>(has_fields);
  };
  bool has_fields = widgets && widgets->getNumWidgets() > 0;
  document_->displayPage(&collector, number, kPointsPerInch, kPointsPerInch, 0, false, false, false,
                         Watch::stops, &watch_, is_drawn, &has_fields);
  for (int i = 0; has_fields && i < widgets->getNumWidgets(); ++i) {
    FormWidget& widget = *widgets->getWidget(i);
    const auto annotation = widget.getWidgetAnnotation();
    if (!annotation || (annotation->getFlags() & (Annot::flagHidden | Annot::flagNoView)) != 0) continue;
    double x1 = 0, y1 = 0, x2 = 0, y2 = 0;
    widget.getRect(&x1, &y1, &x2, &y2);
    collector.add_field(value_of(widget), x1, y1, x2, y2);
  }
  watch_.check();
  watch_.start(number);

  const Collector::Counts& counts = collector.counts();
  Content content{.page = collector.finish(), .picture = is_picture(counts), .damaged = met_damage};
  if (2 * counts.unknown > counts.glyphs) content.page.words.clear();
  content.has_unknown = counts.unknown > 0 && !content.page.words.empty();
  if ((content.picture || content.page.words.empty()) && counts.image_pixels > kMostImagePixels)
    file_.refuse(
        fmt::format("has over 500 million pixels on page {}. Leave that page out with qpdf.", number));
  if (content.page.words.empty()) {
    // A thumbnail tells a scan or a figure from a page that was left blank.
    const Bitmap thumbnail = render(number, kGrey, kPointsPerInch, 128);
    content.picture = std::ranges::any_of(thumbnail.pixels, [](std::uint8_t pixel) { return pixel != 0xFF; });
  } else if (content.picture && counts.image_share > 0.9) {
    // A slide or a letter may lie on a background.
    const Bitmap behind = render(number, kGreyWithoutText, 150, 1600);
    content.picture = !is_plain(behind);
    content.background = std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(behind.pixels.data()), behind.pixels.size()});
  }
  return content;
}

Bitmap Source::render(int number, Look look, double resolution, double most) {
  const double side = std::max(document_->getPageCropWidth(number), document_->getPageCropHeight(number));
  resolution = std::min(resolution, most * kPointsPerInch / std::max(side, kPointsPerInch));
  SplashColor paper = {0xFF, 0xFF, 0xFF};
  Painter painter(look, paper);
  painter.startDoc(document_.get());
  watch_.start(number);
  document_->displayPage(&painter, number, resolution, resolution, 0, false, true, false, Watch::stops,
                         &watch_);
  watch_.check();

  const SplashBitmap* drawn = painter.getBitmap();
  if (drawn == nullptr || drawn->getDataPtr() == nullptr) file_.refuse(kDamaged);
  const std::size_t bytes = static_cast<std::size_t>(drawn->getRowSize()) * drawn->getHeight();
  return {drawn->getWidth(),
          drawn->getHeight(),
          static_cast<float>(resolution / kPointsPerInch),
          {drawn->getDataPtr(), drawn->getDataPtr() + bytes}};
}

}  // namespace longreach::documents::pdf
