#include "engine/store.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>
#include <stdexcept>

#include "tools/base64.h"
#include "tools/commands.h"
#include "tools/documents/input.h"
#include "tools/json.h"
#include "tools/process.h"
#include "tools/progress.h"
#include "tools/quantity.h"
#include "tools/stored.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

using Contexts = std::vector<StoredContext>;
using AllWeights = std::vector<StoredWeights>;

// Of a folder's files, a row names only the first.
constexpr std::size_t kMostNamedFiles = 8;

bool is_damaged(const StoredContext& context) {
  return !context.readable || context.lost_records > 0 || context.damaged_pages > 0 ||
         context.damaged_states > 0;
}

std::string title_of(const StoredContext& context) {
  std::vector<std::string> names = files_of(context);
  if (const std::size_t files = names.size(); files > kMostNamedFiles) {
    names.resize(kMostNamedFiles);
    names.back() = fmt::format("and {} more", files - kMostNamedFiles + 1);
  }
  if (!context.input.name.empty()) names.insert(names.begin(), fmt::format("\"{}\"", context.input.name));
  return printable_line(fmt::format("{}", fmt::join(names, ", ")));
}

std::string state_of(const StoredContext& context) {
  if (!context.readable || context.lost_records > 0) return "text damaged";
  if (context.damaged_pages > 0)
    return fmt::format("{} of {} pages damaged", context.damaged_pages, context.pages);
  if (context.damaged_states > 0) return format_counted(context.damaged_states, "state") + " damaged";
  if (context.stored_pages == context.pages)
    return context.in_use ? "in use" : context.pages == 0 ? "no KV" : "whole";
  return fmt::format("{}%{}", 100 * context.stored_pages / context.pages, context.in_use ? ", in use" : "");
}

Json::Members members_of(const StoredContext& context) {
  const std::vector<std::string> files = files_of(context);
  const std::time_t last_use = std::chrono::system_clock::to_time_t(context.last_use);
  return {{"id", id_of(context)},
          {"name", context.input.name.empty() ? Json(nullptr) : Json(context.input.name)},
          {"files", Json::array(std::vector<Json>(files.begin(), files.end()))},
          {"model", context.input.model},
          {"tokens", context.tokens},
          {"bytes", context.bytes},
          {"last_use", fmt::format("{:%FT%T}Z", fmt::gmtime(last_use))},
          {"pages", context.pages},
          {"stored_pages", context.stored_pages},
          {"damaged_pages", context.damaged_pages},
          {"damaged_states", context.damaged_states},
          {"damaged", is_damaged(context)},
          {"in_use", context.in_use}};
}

Json to_json(const StoredContext& context) { return Json::object(members_of(context)); }

// Weights are shown as a context without a text, so that every row and every line has the same fields.
StoredContext as_context(const StoredWeights& weights) {
  return {.id = weights.id,
          .input = {weights.model},
          .readable = !weights.damaged,
          .in_use = weights.in_use,
          .bytes = weights.bytes,
          .last_use = weights.last_use};
}

std::string title_of(const StoredWeights& weights) {
  return weights.form.empty() ? "(weights)" : fmt::format("(weights: {})", printable_line(weights.form));
}

std::string state_of(const StoredWeights& weights) {
  if (weights.damaged) return "damaged";
  return weights.in_use ? "in use" : weights.form.empty() ? "unfinished" : "whole";
}

Json to_json(const StoredWeights& weights) {
  Json::Members members = members_of(as_context(weights));
  members.emplace_back("weights", weights.form);
  return Json::object(members);
}

void print_table(const Contexts& contexts, const AllWeights& all_weights) {
  using Row = std::array<std::string, 7>;
  std::vector<Row> rows{{"ID", "LAST USE", "TOKENS", "SIZE", "STORED", "MODEL", "FILES"}};
  const auto add = [&](const StoredContext& context, const auto& item) {
    // Weights have none, and those of a text that is only indexed are not recorded.
    const std::string tokens = context.tokens > 0 ? format_count(context.tokens) : "-";
    const std::time_t last_use = std::chrono::system_clock::to_time_t(context.last_use);
    rows.push_back({id_of(context), fmt::format("{:%F %R}", fmt::localtime(last_use)), tokens,
                    format_size(context.bytes), state_of(item), printable_line(context.input.model),
                    title_of(item)});
  };
  for (const StoredContext& context : contexts) add(context, context);
  for (const StoredWeights& weights : all_weights) add(as_context(weights), weights);
  std::array<int, std::tuple_size_v<Row>> widths{};
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], columns(row[i]));
  }
  for (const Row& row : rows) {
    print(fmt::format("{:<{}}  {:<{}}  {:>{}}  {:>{}}  {:<{}}  {:<{}}  {}\n", row[0], widths[0], row[1],
                      widths[1], row[2], widths[2], row[3], widths[3], row[4], widths[4], row[5], widths[5],
                      row[6]));
  }
}

// Carries out one action, on the store that the command names.
class Keeper {
 public:
  Keeper(const StoreCommand& command, Console& console)
      : command_(command),
        console_(console),
        path_(printable_line(command.store.native())),
        store_(command.store, [&console](std::string_view warning) { console.warn(warning); }) {}

  void list() const {
    const Contexts contexts = store_.list();
    const AllWeights weights = store_.list_weights();
    show(contexts, weights);
    if (!contexts.empty() || !weights.empty())
      console_.note(fmt::format("The store in {} takes {}.", path_, format_size(store_.disk_bytes())));
  }

  void remove() const {
    const Contexts all = store_.list();
    AllWeights weights = store_.list_weights();
    Contexts named = all;
    std::ranges::transform(weights, std::back_inserter(named), as_context);
    std::set<std::uint64_t> chosen;
    for (const std::string& target : command_.targets) {
      for (const StoredContext& context : find_contexts(target, named, command_.store)) {
        const std::string& name = context.input.name;
        if (name.empty() || name == target || has_id(context, target)) {
          chosen.insert(context.id);
        } else {
          console_.warn(
              fmt::format("the saved conversation '{}' has that file too. It goes only by its name or id.",
                          printable_line(name)));
        }
      }
    }
    std::vector<std::uint64_t> ids;
    Contexts removed;
    std::int64_t saved = 0;
    for (const StoredContext& context : all) {
      const bool spared = command_.all && !command_.saved && !context.input.name.empty();
      saved += spared ? 1 : 0;
      if (command_.all ? spared : !chosen.contains(context.id)) continue;
      ids.push_back(context.id);
      removed.push_back(context);
    }
    std::erase_if(weights,
                  [&](const StoredWeights& one) { return !command_.all && !chosen.contains(one.id); });
    std::ranges::transform(weights, std::back_inserter(ids), &StoredWeights::id);
    const std::int64_t before = store_.disk_bytes();
    store_.remove(ids);
    const auto announce = [&](const auto& item) {
      print(command_.json ? to_json(item).line()
                          : fmt::format("Removed {:016x}  {}\n", item.id, title_of(item)));
    };
    std::ranges::for_each(removed, announce);
    std::ranges::for_each(weights, announce);
    console_.note(
        fmt::format("Freed {}.", format_size(std::max<std::int64_t>(0, before - store_.disk_bytes()))));
    if (saved > 0) {
      console_.warn(fmt::format("kept {}. Remove one by its name, or all with --all --saved.",
                                format_counted(saved, "saved conversation")));
    }
  }

  void verify() const {
    ProgressMeter meter(console_);
    const Observer observer = meter.observer();
    const auto progress = [&](std::int64_t done, std::int64_t total) {
      observer.progress({Stage::kVerify, {}, done, total});
    };
    const Contexts contexts = store_.verify(progress);
    const AllWeights weights = store_.verify_weights(progress);
    console_.clear_status();
    show(contexts, weights);
    if (const auto damaged = std::ranges::count_if(contexts, is_damaged); damaged > 0) {
      throw std::runtime_error(
          fmt::format("the store in {} has damage in {} of its {} contexts.\n"
                      "Ask of the same files again to repair them, or remove them with 'longreach store rm'.",
                      path_, damaged, contexts.size()));
    }
    if (std::ranges::any_of(weights, &StoredWeights::damaged)) {
      throw std::runtime_error(fmt::format(
          "the store in {} has damaged weights.\nThe next use of their model replaces them.", path_));
    }
    if (!contexts.empty() || !weights.empty()) console_.note("No damage was found.");
  }

  // Of several contexts with the file, the most recent.
  void cat() const {
    Input input =
        store_.read(find_contexts(command_.targets.front(), store_.list(), command_.store).front().id);
    std::erase_if(input.parts, is_annotation);
    const bool terminal = terminal_width(STDOUT_FILENO) > 0;
    for (const auto& [role, file, line, text] : input.parts) {
      const bool image = role == kImageRole;
      if (command_.json) {
        Json::Members members{{"role", role}, {"file", file}, {"line", line}, {"text", image ? "" : text}};
        if (image) members.emplace_back("base64", to_base64(text));
        print(Json::object(members).line());
        continue;
      }
      if (input.parts.size() > 1)
        print(fmt::format("==> {} <==\n", printable_line(file.empty() ? role : file)));
      if (!image) {
        print(terminal ? printable(text) : text);
        print("\n");
      } else {
        print(terminal || input.parts.size() > 1
                  ? fmt::format("(An image of {}; --json gives its bytes.)\n", format_size(std::ssize(text)))
                  : text);
      }
    }
  }

 private:
  void show(const Contexts& contexts, const AllWeights& all_weights) const {
    if (contexts.empty() && all_weights.empty())
      return console_.note(fmt::format("The store in {} is empty.", path_));
    if (!command_.json) return print_table(contexts, all_weights);
    for (const StoredContext& context : contexts) print(to_json(context).line());
    for (const StoredWeights& weights : all_weights) print(to_json(weights).line());
  }

  const StoreCommand& command_;
  Console& console_;
  std::string path_;
  Store store_;
};

void require_usage(bool right, const char* usage) {
  if (!right) throw std::invalid_argument(fmt::format("{}.\nSee 'longreach store --help'.", usage));
}

}  // namespace

void run(const StoreCommand& command, Console& console) {
  const Keeper keeper(command, console);
  const std::size_t targets = command.targets.size();
  require_usage(std::ranges::count(command.targets, "") == 0, "an id or a file's name is empty");
  require_usage(command.all || !command.saved, "--saved goes only with 'store rm --all'");
  switch (command.action) {
    case StoreCommand::Action::kList:
      require_usage(targets == 0 && !command.all, "'store ls' takes no id, file or --all");
      return keeper.list();
    case StoreCommand::Action::kRemove:
      require_usage((targets > 0) != command.all, "'store rm' takes either ids and files, or --all");
      return keeper.remove();
    case StoreCommand::Action::kVerify:
      require_usage(targets == 0 && !command.all, "'store verify' takes no id, file or --all");
      return keeper.verify();
    case StoreCommand::Action::kCat:
      require_usage(targets == 1 && !command.all, "'store cat' takes one id or file");
      return keeper.cat();
  }
}

}  // namespace longreach::tools
