#include "tools/documents/html.h"

#include <gmock/gmock.h>

#include <random>

#include "tools/unicode.h"

namespace longreach::tools {
namespace {

Document shown(std::string markup) {
  Document page{"a.html", std::move(markup)};
  strip_markup(page);
  return page;
}

TEST(Html, ShowsWhatABrowserWould) {
  EXPECT_EQ(
      shown("<!DOCTYPE html><title>T</title><style>p {}</style><script>if (a<b) c('<p>')</script><!-- no -->"
            "<H2>Caf&eacute; &amp;\n  t&#101;a</H2><p>One <b>bo</b><i>ld</i> <i>é</i><br>two<p><img alt=Map>")
          .text,
      "T\n\n## Café & tea\n\nOne bold é\ntwo\n\nMap");
}

TEST(Html, KeepsListsTablesAndCodeInShape) {
  EXPECT_EQ(shown("<ul><li><p>a</p></li><li>b</ul><table><tr><th>x<th>y<tr><td><p>1</p><td>2</table>"
                  "<pre>\nif a:\n    <b>b</b>\n\nc\n</pre>end")
                .text,
            "- a\n\n- b\n\nx | y\n1 | 2\n\nif a:\n    b\n\nc\n\nend");
}

TEST(Html, LosesNothingAfterItsEndOrToAWrongDeclaration) {
  EXPECT_EQ(shown("<html><meta charset=gbk><body>é</body></html><p>more").text, "é\n\nmore");
}

TEST(Html, LandmarksLeadToTheLinesOfTheMarkup) {
  const Document page = shown("\n\n<p>a\nb</p>\n<pre>c\nd</pre>");
  EXPECT_EQ(page.text, "a b\n\nc\nd");
  EXPECT_THAT(page.landmarks, testing::ElementsAre(Landmark{0, 3}, Landmark{2, 4}, Landmark{5, 5}));
}

TEST(Html, DeepNestingIsRefused) {
  std::string markup;
  for (int i = 0; i < 100'000; ++i) markup += "<div>";
  EXPECT_EQ(shown(markup.substr(0, 5000) + "deep").text, "deep");
  EXPECT_THROW(shown(markup), std::runtime_error);
}

TEST(Html, AnySoupGivesTextWithLandmarksInOrder) {
  const std::vector<std::string> parts{"<p>",  "</p>",  "<pre>", "</pre>", "<table>", "<tr>",
                                       "<td>", "</td>", "<li>",  "<svg>",  "</svg>",  "<br>",
                                       "\n",   " ",     "é",     "word",   "&",       "&#xD800;",
                                       "<",    ">",     "<!--",  "-->",    "</html>", "<img alt='\n'>"};
  std::mt19937 generator(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string markup;
    for (int i = 0; i < 20; ++i) markup += parts[generator() % parts.size()];
    const Document page = shown(markup);
    ASSERT_TRUE(is_utf8(page.text)) << markup;
    ASSERT_TRUE(std::ranges::is_sorted(page.landmarks, {}, &Landmark::byte)) << markup;
  }
}

TEST(Html, IsKnownByItsNameOrElseItsStart) {
  EXPECT_TRUE(is_html("dir/INDEX.HTM", "text"));
  EXPECT_TRUE(is_html("stdin", "\n<!DOCTYPE HTML>"));
  EXPECT_FALSE(is_html("notes.md", "<html>"));
  EXPECT_EQ(declared_encoding(R"(<meta http-equiv="Content-Type" content="text/html; charset=Shift_JIS">)"),
            "shift_jis");
  EXPECT_EQ(declared_encoding("<p>charset=gbk"), std::nullopt);
}

}  // namespace
}  // namespace longreach::tools
