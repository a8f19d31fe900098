#include "tools/quantity.h"

#include <gtest/gtest.h>

#include "tools/options/option_values.h"

namespace longreach::tools {
namespace {

TEST(Quantity, SizesAreBinaryHoweverTheyAreSpelled) {
  for (const char* text : {"1.5g", "1.5G", "1.5GB", "1.5GiB", "1.5 gib", "1.5Gi", "1536M", "1610612736B"}) {
    EXPECT_EQ(parse_size(text), std::int64_t{3} << 29) << text;
  }
  EXPECT_EQ(parse_size("2T"), std::int64_t{2} << 40);
}

TEST(Quantity, RefusesWhatIsNotASize) {
  for (const char* text : {"", "G", "-1G", "1,5G", "1.2.3G", "8X", "8GG", "1e9", "inf", "nan", "99999999T"}) {
    EXPECT_THROW(parse_size(text), std::invalid_argument) << text;
  }
  EXPECT_THROW(size_cap("8"), std::invalid_argument);
}

TEST(Quantity, CountsAreWhole) {
  EXPECT_EQ(parse_count("280000"), 280000);
  EXPECT_EQ(parse_count("280K"), 280 * 1024);
  EXPECT_EQ(parse_count("1.5m"), 1536 * 1024);
  for (const char* text : {"", "1.5", "0.1K", "-1", "4KB", "0x10", "99999999999999999999"}) {
    EXPECT_THROW(parse_count(text), std::invalid_argument) << text;
  }
}

TEST(Quantity, ListsHaveNoGaps) {
  EXPECT_EQ(count_list("0,8K, 32K"), (std::vector<std::int64_t>{0, 8192, 32768}));
  for (const char* text : {"", "1,", ",1", "1,,2"})
    EXPECT_THROW(count_list(text), std::invalid_argument) << text;
}

TEST(Quantity, NumbersKeepTheirRange) {
  EXPECT_EQ(parse_unsigned("18446744073709551615"), UINT64_MAX);
  EXPECT_THROW(parse_unsigned("18446744073709551616"), std::invalid_argument);
  EXPECT_THROW(parse_unsigned("-1"), std::invalid_argument);
  EXPECT_EQ(real_between("0.5", 0, 1), 0.5F);
  for (const char* text : {"1.01", "-0.1", "nan", "0,5"}) {
    EXPECT_THROW(real_between(text, 0, 1), std::invalid_argument) << text;
  }
}

TEST(Quantity, Formats) {
  EXPECT_EQ(format_size(1023), "1023 B");
  EXPECT_EQ(format_size(std::int64_t{3} << 29), "1.5 GiB");
  EXPECT_EQ(format_size(256 << 20), "256 MiB");
  EXPECT_EQ(format_count(1002003), "1,002,003");
  EXPECT_EQ(format_duration(59.7), "1:00");
  EXPECT_EQ(format_duration(3845), "1:04:05");
}

}  // namespace
}  // namespace longreach::tools
