#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "tools/eval/predictions.h"
#include "tools/json.h"

namespace longreach::tools {

struct Mean {
  double sum = 0;
  std::int64_t count = 0;

  void add(double value) {
    sum += value;
    ++count;
  }
  std::optional<double> percent() const {
    return count > 0 ? std::optional(100 * sum / static_cast<double>(count)) : std::nullopt;
  }
};

// The scores of one task at one length.
struct GridRow {
  static constexpr int kDepths = 5;

  void add(const Trial& trial, const Grade& grade);

  std::string task;
  std::int64_t length = 0;  // 0 for a benchmark, whose texts differ.
  std::array<Mean, kDepths> by_depth;
  Mean all, found, dense, bm25, retrieval;
  Mean bm25_found, retrieval_found;
  Mean warned;   // Of the answers that score nothing, those that drew the warning.
  Mean trusted;  // Of the wholly right answers, those that drew no warning.
};

std::string markdown_head();
std::string to_markdown(const GridRow& row);
std::string to_svg(std::span<const GridRow> rows);
Json to_json(const GridRow& row);

}  // namespace longreach::tools
