#pragma once

#include <OutputDev.h>

#include <array>
#include <optional>

#include "documents/pdf/page.h"

namespace longreach::documents::pdf {

// Of a string in a PDF's dictionaries.
std::u32string decode_string(const GooString* string);

// Gathers the words and rules that poppler draws for one page, in time that is linear in their number.
class Collector : public OutputDev {
 public:
  struct Counts {
    std::int64_t glyphs = 0;
    std::int64_t invisible = 0;  // As a scanner's recognised text is.
    std::int64_t unknown = 0;    // Their font does not say which characters they are.
    std::int64_t curved_shapes = 0;
    double image_share = 0;  // Of the page's area.
    double image_pixels = 0;
  };

  // It takes no more than `most_bytes`, and is then full.
  explicit Collector(std::int64_t most_bytes) : room_(most_bytes) {}

  bool full() const { return room_ < 0; }
  const Counts& counts() const { return counts_; }
  // A form field's value, in a rectangle of the PDF's own coordinates.
  void add_field(const std::u32string& value, double x1, double y1, double x2, double y2);
  // Turned so that most of the text is upright.
  Page finish();

  bool upsideDown() override { return true; }
  bool useDrawChar() override { return true; }
  bool interpretType3Chars() override { return false; }
  void startPage(int number, GfxState* state, XRef*) override;
  void saveState(GfxState*) override { room_ -= kBytesForState; }
  void restoreState(GfxState*) override { room_ += full() ? 0 : kBytesForState; }
  void updateFont(GfxState*) override { font_ = nullptr; }
  void drawChar(GfxState* state, double x, double y, double dx, double dy, double, double, CharCode, int,
                const Unicode* codes, int count) override;
  void beginActualText(GfxState*, const GooString* text) override;
  void endActualText(GfxState*) override;
  void stroke(GfxState* state) override { add_path(*state, false); }
  void fill(GfxState* state) override { add_path(*state, true); }
  void eoFill(GfxState* state) override { add_path(*state, true); }
  void drawImageMask(GfxState* state, Object* ref, Stream* data, int width, int height, bool invert,
                     bool interpolate, bool is_inline) override;
  void drawImage(GfxState* state, Object* ref, Stream* data, int width, int height, GfxImageColorMap* colours,
                 bool interpolate, const int* mask, bool is_inline) override;

  // Poppler would otherwise draw gradients and patterns as thousands of shapes.
  bool useShadedFills(int) override { return true; }
  bool useTilingPatternFill() override { return true; }
  bool tilingPatternFill(GfxState*, Gfx*, Catalog*, GfxTilingPattern*, const double*, int x0, int y0, int x1,
                         int y1, double, double) override;
  bool gouraudTriangleShadedFill(GfxState*, GfxGouraudTriangleShading*) override { return true; }
  bool patchMeshShadedFill(GfxState*, GfxPatchMeshShading*) override { return true; }
  bool functionShadedFill(GfxState*, GfxFunctionShading*) override { return true; }
  bool axialShadedFill(GfxState*, GfxAxialShading*, double, double) override { return true; }
  bool radialShadedFill(GfxState*, GfxRadialShading*, double, double) override { return true; }

 private:
  // In the coordinates of the page when it is turned so that this is upright.
  struct Run {
    Word word;
    int turns = 0;  // Clockwise quarters. kSlanted is none of them.
  };
  static constexpr int kSlanted = 4;
  static constexpr std::int64_t kBytesForState = 2048;  // That poppler saves.

  std::pair<float, float> turned(double x, double y, int turns) const;
  void choose_font(const GfxState& state);
  void add_glyph(Run glyph, std::u32string_view codes);
  void add_path(const GfxState& state, bool filled);
  void add_rule(double x1, double y1, double x2, double y2);
  void add_image(const GfxState& state, int width, int height);

  std::int64_t room_;
  Page page_;
  Counts counts_;
  std::vector<Run> runs_;
  Run last_glyph_;
  bool space_ = false;
  std::optional<std::u32string> actual_text_;  // What the glyphs of `actual_run_` stand for.
  std::optional<Run> actual_run_;
  const GfxFont* font_ = nullptr;
  Word style_;
  double font_scale_ = 1;
};

}  // namespace longreach::documents::pdf
