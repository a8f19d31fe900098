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

// Poppler asks whether to stop after every ten steps or so. No exception may pass through it.
struct Watch {
  static constexpr std::int64_t kMostChecks = 2'000'000;

  static bool stops(void* data) {
    Watch& watch = *static_cast<Watch*>(data);
    if (watch.error) return true;
    try {
      if (++watch.checks % 16 == 0) watch.file.options.poll();
      watch.check();
    } catch (...) {
      watch.error = std::current_exception();
    }
    return watch.error != nullptr;
  }

  void check() const {
    if (error) std::rethrow_exception(error);
    if (checks > kMostChecks)
      file.refuse(
          fmt::format("takes over 20 million steps to draw page {}. Leave that page out with qpdf.", page));
    if (collector != nullptr && collector->full())
      file.refuse(fmt::format("has more on page {} than fits in memory. Raise --ram.", page));
  }

  const File& file;
  int page;
  const Collector* collector = nullptr;
  std::int64_t checks = 0;
  std::exception_ptr error;
};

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

// Poppler cannot be stopped within one step, however long that is.
void check_expansion(const File& file, ::Page& page) {
  constexpr std::int64_t kMostBytes = 128 << 20;
  const Object contents = page.getContents();
  std::vector<unsigned char> buffer(1 << 16);
  std::int64_t bytes = 0;
  for (int i = 0; i < (contents.isArray() ? contents.arrayGetLength() : 1); ++i) {
    const Object part = contents.isArray() ? contents.arrayGet(i) : contents.copy();
    if (!part.isStream()) continue;
    Stream& stream = *part.getStream();
    stream.reset();
    while (const int count = stream.doGetChars(static_cast<int>(buffer.size()), buffer.data())) {
      file.options.poll();
      if ((bytes += count) > kMostBytes)
        file.refuse(
            fmt::format("expands to over 128 MiB on page {}. Leave that page out with qpdf.", page.getNum()));
    }
    stream.close();
  }
}

bool is_picture(const Collector::Counts& counts) {
  constexpr std::int64_t kCaption = 200;
  constexpr std::int64_t kLongestStamp = 600;
  if (2 * counts.invisible > counts.glyphs) return false;
  if (counts.image_share > 0.7 || counts.curved_shapes > 500) return counts.glyphs < kLongestStamp;
  return counts.image_share > 0.25 && counts.glyphs < kCaption;
}

}  // namespace

Source::Source(const File& file)
    : file_(file),
      // Poppler would print what it mends, quoting the file.
      globals_(std::make_unique<GlobalParamsIniter>([](ErrorCategory, Goffset, const char*) {})),
      document_(std::make_unique<PDFDoc>(
          new MemStream(file.bytes.data(), 0, static_cast<Goffset>(file.bytes.size()), Object(objNull)))) {
  if (document_->getErrorCode() == errEncrypted)
    file.refuse("is an encrypted PDF. Open it with its password first: qpdf --password=... --decrypt IN OUT");
  if (!document_->isOk() || pages() <= 0) file.refuse(kDamaged);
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
  return {codes.begin(), codes.end()};
}

Content Source::read(int number) {
  ::Page* page = document_->getPage(number);
  if (page == nullptr || !page->isOk()) file_.refuse(kDamaged);
  check_expansion(file_, *page);
  Collector collector(file_.options.max_memory_bytes / 2);
  Watch watch{file_, number, &collector};
  // Fields are read by their values. What is drawn for them may be stale, cut off or a mere tick.
  const std::unique_ptr<FormPageWidgets> widgets = page->getFormWidgets();
  const auto is_drawn = [](Annot* annotation, void* has_fields) {
    return annotation->getType() != Annot::typeWidget || !*static_cast<bool*>(has_fields);
  };
  bool has_fields = widgets && widgets->getNumWidgets() > 0;
  document_->displayPage(&collector, number, kPointsPerInch, kPointsPerInch, 0, false, false, false,
                         Watch::stops, &watch, is_drawn, &has_fields);
  for (int i = 0; has_fields && i < widgets->getNumWidgets(); ++i) {
    FormWidget& widget = *widgets->getWidget(i);
    const auto annotation = widget.getWidgetAnnotation();
    if (!annotation || (annotation->getFlags() & (Annot::flagHidden | Annot::flagNoView)) != 0) continue;
    double x1 = 0, y1 = 0, x2 = 0, y2 = 0;
    widget.getRect(&x1, &y1, &x2, &y2);
    collector.add_field(value_of(widget), x1, y1, x2, y2);
  }
  watch.check();

  Content content{collector.finish(), is_picture(collector.counts())};
  if (2 * collector.counts().unknown > collector.counts().glyphs) content.page.words.clear();
  if (content.page.words.empty()) {
    // A thumbnail tells a scan or a figure from a page that was left blank.
    const Bitmap thumbnail = render(number, kGrey, kPointsPerInch, 128);
    content.picture = std::ranges::any_of(thumbnail.pixels, [](std::uint8_t pixel) { return pixel != 0xFF; });
  }
  return content;
}

Bitmap Source::render(int number, Look look, double resolution, double most) {
  const double side = std::max(document_->getPageCropWidth(number), document_->getPageCropHeight(number));
  resolution = std::min(resolution, most * kPointsPerInch / std::max(side, kPointsPerInch));
  SplashColor paper = {0xFF, 0xFF, 0xFF};
  Painter painter(look, paper);
  painter.startDoc(document_.get());
  Watch watch{file_, number};
  document_->displayPage(&painter, number, resolution, resolution, 0, false, true, false, Watch::stops,
                         &watch);
  watch.check();

  const SplashBitmap* drawn = painter.getBitmap();
  if (drawn == nullptr || drawn->getDataPtr() == nullptr) file_.refuse(kDamaged);
  const std::size_t bytes = static_cast<std::size_t>(drawn->getRowSize()) * drawn->getHeight();
  return {drawn->getWidth(),
          drawn->getHeight(),
          static_cast<float>(resolution / kPointsPerInch),
          {drawn->getDataPtr(), drawn->getDataPtr() + bytes}};
}

}  // namespace longreach::documents::pdf
