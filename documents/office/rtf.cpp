#include "documents/office/rtf.h"

#include <fmt/core.h>
#include <unicode/utf16.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "documents/notation.h"
#include "documents/office/rtf_table.h"
#include "documents/office/unpacker.h"
#include "documents/office/xml.h"
#include "documents/strings.h"
#include "documents/text/encoding.h"
#include "documents/unicode.h"

namespace longreach::documents {
namespace {

constexpr std::size_t kMaxRtfDepth = 1024;
constexpr std::size_t kMaxRtfNames = 65536;  // Of fonts, and of styles.

// 0 where the document's own holds.
int charset_code_page(int charset) {
  static const std::map<int, int> kPages{
      {77, 10000}, {128, 932},  {129, 949},  {134, 936},  {136, 950}, {161, 1253}, {162, 1254}, {163, 1258},
      {177, 1255}, {178, 1256}, {186, 1257}, {204, 1251}, {222, 874}, {238, 1250}, {254, 437},  {255, 850}};
  return value_at(kPages, charset);
}

std::string code_page_name(int page) {
  if (page == 65001) return "utf-8";
  if (page == 10000) return "macintosh";
  if (page == 932) return "shift_jis";
  if (page == 949) return "euc-kr";
  if (page == 950) return "big5";
  return fmt::format("{}{}", page < 874 ? "ibm" : "windows-", page);
}

std::string_view rtf_character(std::string_view word) {
  static const std::map<std::string_view, std::string_view> kCharacters{
      {"tab", " "},     {"line", "\n"},   {"emdash", "—"},    {"endash", "–"},    {"bullet", "•"},
      {"lquote", "‘"},  {"rquote", "’"},  {"ldblquote", "“"}, {"rdblquote", "”"}, {"emspace", " "},
      {"enspace", " "}, {"qmspace", " "}, {"~", " "},         {"_", "-"}};
  return value_at(kCharacters, word);
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

class RtfReader {
 public:
  explicit RtfReader(const File& file) : file_(file), rest_(file.bytes), writer_(file), notes_(file) {
    stories_.emplace_back(file);
  }

  Document read() {
    rest_.remove_prefix(std::min(rest_.find('{'), rest_.size()));
    for (std::uint32_t steps = 1; !rest_.empty(); ++steps) {
      if (steps % 65536 == 0) file_.options.poll();
      const char c = take();
      if (c == '\\') {
        read_control();
      } else if (c == '{') {
        open_group();
      } else if (c == '}') {
        close_group();
        if (outer_.empty()) break;
      } else if (c != '\r' && c != '\n') {
        add_byte(c);
      }
    }
    if (!outer_.empty()) file_.warn("is cut short. What there is of it was read.");
    if (rest_.find("\\par") != std::string_view::npos)
      file_.warn("goes on after its closing brace, and that is left out. Save it again, or split it there.");
    while (!outer_.empty()) close_group();
    end_paragraph(false);
    return writer_.finish();
  }

 private:
  // Where a group's text goes.
  enum Target : std::uint8_t { kText, kNowhere, kFonts, kStyles, kMarker, kInstruction };

  struct State {
    Target target = kText;
    std::size_t stories = 1;
    int font = -1;
    int fallback_size = 1;  // Characters after each \u, for readers that do not know it.
    int style = 0;
    int heading = 0;
    int list_level = 0;
    Script script = Script::kNormal;
    bool struck = false;
    bool hidden = false;
    bool deleted = false;
    bool in_table = false;
    bool in_nested_row = false;  // Its definition, which must not replace the outer row's.
    bool starred = false;
  };

  // The body, a note or a text box.
  struct Story {
    explicit Story(const File& file) : blocks(file), cell(file), floating(file), table(file) {}
    Runs runs;
    std::string marker;
    std::string note_mark;
    Blocks blocks, cell, floating;
    RtfTable table;
    bool after_nested_row = false;
  };

  struct Font {
    std::string name;
    int code_page = 0;
  };

  struct FormField {
    int type = 0;
    int result = 0;
    int by_default = 0;

    bool ticked() const { return (result == 25 ? by_default : result) == 1; }  // 25 stands for none.
  };

  char take() {
    const char c = rest_[0];
    rest_.remove_prefix(1);
    return c;
  }

  std::string_view take_while(std::string_view allowed, std::size_t most) {
    const std::string_view taken =
        rest_.substr(0, std::min(rest_.substr(0, most).find_first_not_of(allowed), most));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void read_control() {
    if (rest_.empty()) return;
    std::string_view word = take_while("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", 32);
    int value = 1;
    if (word.empty()) {
      word = rest_.substr(0, 1);
      const char symbol = take();
      if (symbol == '\'')
        return add_byte(static_cast<char>(leading_integer(take_while("0123456789abcdefABCDEF", 2), '?', 16)));
      if (symbol == '\\' || symbol == '{' || symbol == '}') return add_byte(symbol);
      if (symbol == '\n' || symbol == '\r') word = "par";
    } else {
      const bool negative =
          rest_.size() > 1 && rest_[1] >= '0' && rest_[1] <= '9' && !take_while("-", 1).empty();
      value = leading_integer(take_while("0123456789", 10), 1) * (negative ? -1 : 1);
      take_while(" ", 1);
    }
    if (word == "bin") return rest_.remove_prefix(std::min<std::size_t>(std::max(value, 0), rest_.size()));
    decode_bytes();
    fallback_left_ = 0;
    if (word == "*") {
      state_.starred = true;
    } else if (!start_destination(word, std::exchange(state_.starred, false)) && state_.target != kNowhere) {
      if (!follow_format(word, value) && !follow_definition(word, value)) follow_content(word, value);
    }
  }

  void open_group() {
    decode_bytes();
    if (outer_.size() >= kMaxRtfDepth)
      file_.refuse("is nested more than 1,024 deep. Open it, and save a copy.");
    outer_.push_back(state_);
    fallback_left_ = 0;
  }

  void close_group() {
    decode_bytes();
    fallback_left_ = 0;
    if (outer_.empty()) return;
    while (stories_.size() > outer_.back().stories) close_story();
    if (state_.target == kInstruction && outer_.back().target == kText) {
      if (field_.type == 1) story().runs.add(check_box(field_.ticked()));
      field_ = {};
    }
    state_ = outer_.back();
    outer_.pop_back();
  }

  bool start_destination(std::string_view word, bool starred) {
    if (state_.target == kNowhere) {
      // \upr has a text twice, and the second is in Unicode.
      if (word == "ud" && outer_.size() > 1) state_.target = outer_[outer_.size() - 2].target;
    } else if (word == "fonttbl" || word == "stylesheet") {
      state_.target = word == "fonttbl" ? kFonts : kStyles;
    } else if (word == "nesttableprops") {
      state_.in_nested_row = true;
    } else if (word == "fldinst" || word == "formfield") {
      state_.target = kInstruction;
    } else if (state_.target == kText && (word == "listtext" || word == "pntext")) {
      state_.target = kMarker;
      story().marker.clear();
    } else if (state_.target == kText && (word == "footnote" || word == "shptxt") && !state_.hidden &&
               !state_.deleted) {
      open_story(word == "footnote");
    } else if (is_one_of(word, {"colortbl",         "info",    "pict",     "sp",     "shprslt",
                                "nonesttables",     "upr",     "xe",       "tc",     "header",
                                "headerl",          "headerr", "headerf",  "footer", "footerl",
                                "footerr",          "footerf", "footnote", "shptxt", "listtable",
                                "listoverridetable"}) ||
               (starred && word != "shpinst")) {
      state_.target = kNowhere;
    } else {
      return false;
    }
    return true;
  }

  bool follow_format(std::string_view word, int value) {
    if (word == "f") {
      state_.font = value;
    } else if (word == "uc") {
      state_.fallback_size = value;
    } else if (word == "v" || word == "deleted") {
      (word == "v" ? state_.hidden : state_.deleted) = value != 0;
    } else if (is_one_of(word, {"super", "up", "sub", "dn", "nosupersub"})) {
      const bool raised = word == "super" || word == "up";
      if (value != 0 || word == "super" || word == "sub")
        state_.script = value == 0 || word == "nosupersub" ? Script::kNormal
                        : raised                           ? Script::kSuper
                                                           : Script::kSub;
    } else if (word == "strike" || word == "striked") {
      state_.struck = value != 0;
    } else if (word == "plain") {
      state_.font = -1;
      state_.script = Script::kNormal;
      state_.struck = state_.hidden = state_.deleted = false;
    } else if (word == "pard") {
      state_.style = state_.heading = state_.list_level = 0;
      state_.in_table = false;
    } else if (word == "s") {
      state_.style = value;
    } else if (word == "outlinelevel") {
      state_.heading = value < 9 ? value + 1 : 0;
    } else if (word == "ilvl") {
      state_.list_level = value;
    } else if (word == "intbl" || word == "itap") {
      state_.in_table = value != 0;
    } else {
      return false;
    }
    return true;
  }

  bool follow_definition(std::string_view word, int value) {
    if (word == "ansicpg") {
      code_page_ = value > 0 ? value : code_page_;
    } else if (is_one_of(word, {"mac", "pc", "pca"})) {
      code_page_ = word == "mac" ? 10000 : word == "pc" ? 437 : 850;
    } else if (word == "deff") {
      default_font_ = value;
    } else if (word == "fcharset" || word == "cpg") {
      if (fonts_.size() < kMaxRtfNames)
        fonts_[state_.font].code_page = word == "cpg" ? value : charset_code_page(value);
    } else if (is_one_of(word, {"fftype", "ffres", "ffdefres"})) {
      (word == "fftype" ? field_.type : word == "ffres" ? field_.result : field_.by_default) = value;
    } else {
      return !state_.in_nested_row && story().table.define(word, value);
    }
    return true;
  }

  void follow_content(std::string_view word, int value) {
    if (word == "u") {
      add_unit(value & 0xFFFF);
      fallback_left_ = state_.fallback_size;
    } else if (const std::string_view character = rtf_character(word); !character.empty()) {
      add_text(character);
    } else if (state_.target != kText) {
      return;
    } else if (is_one_of(word, {"par", "sect", "page"})) {
      end_paragraph(state_.in_table);
    } else if (word == "nestcell" || word == "nestrow") {
      story().after_nested_row = true;
      if (word == "nestcell") return story().runs.add(", ");
      std::string text(trim(story().runs.take()));
      if (text.ends_with(',')) text.pop_back();
      story().runs.add(text + ';');
      end_paragraph(true);
    } else if (word == "cell") {
      end_paragraph(true);
      std::string text = story().cell.flatten();
      if (std::exchange(story().after_nested_row, false) && text.ends_with(';')) text.pop_back();
      story().table.add_cell(std::move(text));
    } else if (word == "row") {
      story().table.end_row();
    }
  }

  void add_byte(char byte) {
    if (fallback_left_ > 0) {
      --fallback_left_;
    } else if (state_.target != kNowhere && state_.target != kInstruction) {
      bytes_ += byte;
      check_memory(file_, 4 * std::ssize(bytes_));
    }
  }

  void decode_bytes() {
    if (bytes_.empty()) return;
    const std::string bytes = std::exchange(bytes_, {});
    const Font& font = value_at(fonts_, state_.font < 0 ? default_font_ : state_.font);
    if (state_.target != kFonts && symbol_text(font.name, ' ')) {
      for (const unsigned char byte : bytes) add_text(symbol_text(font.name, byte).value_or(" "));
    } else if (std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; })) {
      add_text(bytes);
    } else {
      const int page = font.code_page != 0 ? font.code_page : code_page_;
      const std::optional<std::string> text = to_utf8(bytes, code_page_name(page));
      if (!text)
        file_.refuse(fmt::format("is in the unknown code page {}. Open it, and save it as docx.", page));
      add_text(*text);
    }
  }

  void add_unit(int unit) {
    const int lead = std::exchange(lead_surrogate_, U16_IS_LEAD(unit) ? unit : 0);
    const int code = lead != 0 && U16_IS_TRAIL(unit) ? U16_GET_SUPPLEMENTARY(lead, unit) : unit;
    const std::string_view font = code >= 0xF000 ? std::string_view(value_at(fonts_, state_.font).name) : "";
    if (lead_surrogate_ == 0) add_text(symbol_text(font, code).value_or(encode_utf8(code)));
  }

  void add_text(std::string_view text) {
    if (state_.target == kFonts) {
      if (fonts_.size() < kMaxRtfNames && fonts_[state_.font].name.empty())
        fonts_[state_.font].name = trim(text.substr(0, text.find(';')));
    } else if (state_.target == kStyles) {
      const std::string name = lower_ascii(trim(text));
      if (headings_.size() < kMaxRtfNames && (name.starts_with("heading ") || name == "title;"))
        headings_[state_.style] = leading_integer(name.substr(name.find(' ') + 1), 1);
    } else if (state_.target == kMarker) {
      story().marker += text;
    } else if (state_.target == kText && !state_.hidden && !state_.deleted) {
      story().runs.add(text,
                       state_.struck && state_.script == Script::kNormal ? Script::kStruck : state_.script);
    }
    check_memory(file_, story().runs.size() + story().marker.size());
  }

  static std::string list_marker(std::string_view shown) {
    const std::string_view marker = trim(shown);
    if (marker.empty()) return {};
    std::string_view rest = marker;
    const int first = take_character(rest).code;
    const bool counts = (first >= '0' && first <= '9') || (first >= 0x2460 && first < 0x2500) ||
                        (first >= 0x4E00 && first < 0xA000);
    return std::string(rest.empty() && !counts ? "-" : marker);
  }

  void end_paragraph(bool in_table) {
    Story& current = story();
    Block block{current.runs.take(), state_.heading > 0 ? state_.heading : value_at(headings_, state_.style),
                list_marker(std::exchange(current.marker, {})), state_.list_level};
    if (!in_table) end_table();
    Blocks& out = in_table ? current.cell : current.blocks;
    out.add(std::move(block));
    current.floating.move_to(out);
    if (stories_.size() == 1 && !in_table) write_body();
  }

  void end_table() {
    story().table.end_row();
    story().table.finish(story().blocks);
    story().cell.move_to(story().blocks);
  }

  void write_body() {
    story().blocks.write(writer_);
    notes_.write(writer_);
  }

  void open_story(bool is_note) {
    if (stories_.size() >= 16)
      file_.refuse("has notes or text boxes nested over 16 deep. Open it, and save a copy.");
    const std::string mark = is_note ? fmt::format("[^{}]", ++note_count_) : "";
    story().runs.add(mark);
    stories_.emplace_back(file_).note_mark = mark;
    state_ = {.stories = stories_.size(), .font = state_.font, .fallback_size = state_.fallback_size};
  }

  void close_story() {
    end_paragraph(false);
    Story inner = std::move(story());
    stories_.pop_back();
    if (inner.note_mark.empty()) {
      inner.blocks.move_to(story().floating);
    } else {
      notes_.add({inner.note_mark + ": " + inner.blocks.flatten()});
    }
  }

  Story& story() { return stories_.back(); }

  const File& file_;
  std::string_view rest_;
  Writer writer_;
  State state_;
  std::vector<State> outer_;
  std::deque<Story> stories_;
  Blocks notes_;
  std::map<int, Font> fonts_;
  std::map<int, int> headings_;  // The levels of styles.
  std::string bytes_;            // Text in the font's code page, held until its characters are whole.
  FormField field_;
  int code_page_ = 1252;
  int default_font_ = 0;
  int fallback_left_ = 0;
  int lead_surrogate_ = 0;
  int note_count_ = 0;
};

}  // namespace

bool is_rtf(std::string_view head) {
  return head.starts_with("{\\rtf") || head.starts_with("\xEF\xBB\xBF{\\rtf");
}

Document read_rtf(const File& file) { return RtfReader(file).read(); }

}  // namespace longreach::documents
