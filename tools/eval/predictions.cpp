#include "tools/eval/predictions.h"

#include <fmt/core.h>
#include <sys/file.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <stdexcept>
#include <utility>

#include "tools/eval/json_lines.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

// Far above any answer with its question.
constexpr std::size_t kLongestPrediction = 4 << 20;

}  // namespace

Predictions::Predictions(const std::optional<std::filesystem::path>& file, const Json& settings) {
  if (!file) return;
  path_ = *file;
  file_.reset(std::fopen(path_.c_str(), "ae"));
  if (!file_) fail(fmt::format("it cannot be written: {}", std::strerror(errno)));
  if (flock(fileno(file_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    fail("another run is writing it");
  if (!std::filesystem::is_regular_file(path_) || !read(settings))
    unwritten_settings_ = Json::object({{"settings", settings}});
}

const Grade* Predictions::find(const Trial& trial, const std::string& hash) const {
  const auto found = grades_.find(trial);
  if (found == grades_.end()) return nullptr;
  if (found->second.hash != hash)
    fail(fmt::format("its question {} of {} is not this run's", trial.question + 1, trial.task));
  return &found->second;
}

void Predictions::add(const Trial& trial, const Grade& grade, const Json::Members& details) {
  Json::Members fields{{"task", trial.task},      {"method", trial.method}, {"length", trial.length},
                       {"index", trial.question}, {"depth", grade.depth},   {"score", grade.score},
                       {"found", grade.found},    {"hash", grade.hash},     {"doubtful", grade.doubtful}};
  fields.insert(fields.end(), details.begin(), details.end());
  if (unwritten_settings_) append(*std::exchange(unwritten_settings_, std::nullopt));
  append(Json::object(fields));
  grades_[trial] = grade;
}

bool Predictions::read(const Json& settings) {
  std::ifstream in(path_, std::ios::binary);
  bool started = false;
  std::int64_t whole_bytes = 0;
  for (std::int64_t number = 1; in.peek() != EOF; ++number) {
    const std::optional<std::string> line = read_line(in, kLongestPrediction);
    if (!line) fail(fmt::format("line {} is too long", number));
    const bool unended = !line->ends_with('\n');
    const nlohmann::json record = parse_shallow(*line);
    if (started && unended && record.is_discarded()) {
      std::filesystem::resize_file(path_, whole_bytes);
      break;
    }
    whole_bytes += std::ssize(*line);
    if (is_blank(*line)) continue;
    try {
      if (std::exchange(started, true)) {
        const auto maybe = [&](const char* key) {
          return record.at(key).is_null() ? std::nullopt : std::optional(record.at(key).get<double>());
        };
        const nlohmann::json& doubtful = record.at("doubtful");
        grades_[{record.at("task"), record.at("method"), record.at("length"), record.at("index")}] = {
            record.at("score"), maybe("found"), maybe("depth"), record.at("hash"),
            doubtful.is_null() ? std::nullopt : std::optional(doubtful.get<bool>())};
      } else {
        const nlohmann::json wanted = parse_shallow(settings.line());
        for (const auto& [key, value] : wanted.items()) {
          if (const nlohmann::json had = record.at("settings").value(key, nlohmann::json()); had != value)
            fail(fmt::format("its {} is {}, and this run's is {}", key, had.dump(), value.dump()));
        }
      }
    } catch (const nlohmann::json::exception&) {
      fail(fmt::format("line {} is not one that eval writes", number));
    }
    if (unended) std::fputc('\n', file_.get());
  }
  return started;
}

void Predictions::append(const Json& record) const {
  if (!file_) return;
  if (std::fputs(record.line().c_str(), file_.get()) < 0 || std::fflush(file_.get()) != 0)
    fail(fmt::format("it cannot be written: {}", std::strerror(errno)));
}

void Predictions::fail(std::string_view fault) const {
  throw std::runtime_error(
      fmt::format("{}: {}.\nGive another --output.", printable_line(path_.native()), printable_line(fault)));
}

}  // namespace longreach::tools
