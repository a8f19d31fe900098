#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace longreach::documents {

// A spreadsheet's format code, such as "#,##0.00" or "yyyy-mm-dd", as Excel shows it in English.
// Any code is accepted. Padding and colours are left out.
class NumberFormat {
 public:
  explicit NumberFormat(std::string_view code);

  // `value` is a number as a file stores it. Other text is returned as it is.
  std::string show(std::string_view value, bool from_1904) const;

  struct Token {
    // '"' for a literal, 'G' for General, 'A' for AM/PM, 'n' for minutes, 'H', 'N' or 'S' for elapsed time,
    // or else the code's own character, in lower case.
    char kind = '"';
    std::string text;
  };

 private:
  struct Section {
    std::vector<Token> tokens;
    std::string comparison;  // Such as ">=", in "[>=100]".
    double bound = 0;
    bool is_date = false;

    void add_bracket(std::string_view inside);
    void find_minutes();
    bool holds(double value) const;
  };

  std::vector<Section> sections_;
};

// Whether a number that is shown so can be told to be negative without its colour.
bool shows_sign(std::string_view text);

// The code of a format that a workbook names only by its number. Dates that would follow the reader's region
// are ISO's.
std::string_view built_in_format(int id);

// The number that an ISO 8601 date, or date and time, has in a workbook.
std::optional<double> serial_date(const std::string& iso, bool from_1904);

}  // namespace longreach::documents
