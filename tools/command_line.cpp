#include "tools/command_line.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "tools/option_values.h"
#include "tools/process.h"
#include "tools/quantity.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

using Text = const std::string&;

constexpr const char* kMemoryHeading = "Memory (sizes such as 8G or 512MiB)";

// Adds options to one command, under one heading of its help.
struct Section {
  CLI::App& command;
  std::string heading;

  // An option that takes one value each time it is given. `take` throws std::invalid_argument to refuse it.
  CLI::Option* value(Text names, Text kind, Text help, const std::function<void(Text)>& take) const {
    const auto take_all = [take, name = names.substr(names.rfind(',') + 1)](const CLI::results_t& texts) {
      try {
        for (Text text : texts) take(text);
      } catch (const std::invalid_argument& error) {
        throw CLI::ValidationError(name, error.what());
      }
      return true;
    };
    return command.add_option(names, CLI::callback_t(take_all), help)->type_name(kind)->group(heading);
  }

  void flag(Text names, Text help, bool& target) const {
    command
        .add_flag_callback(
            names, [&target] { target = true; }, help)
        ->group(heading);
  }
};

struct Verbosity {
  std::optional<LogLevel> level;
  bool quiet = false;
};

void add_output(CLI::App& app, bool& json, Verbosity& verbosity) {
  const Section output{app, "Output"};
  output.flag("--json", "Print one JSON object a line", json);
  output.flag("--quiet", "No progress and no notes", verbosity.quiet);
  output.value("--log-level", "LEVEL", "debug, info (default), warning or error", [&](Text text) {
    using enum LogLevel;
    verbosity.level = one_of<LogLevel>(
        text,
        {{"debug", kDebug}, {"info", kInfo}, {"warn", kWarning}, {"warning", kWarning}, {"error", kError}});
  });
}

void add_model(CLI::App& app, std::string& model) {
  Section{app, "Model"}.value("-m,--model", "NAME|DIR", "A Hugging Face name or a folder\nDefault: " + model,
                              [&](Text text) { model = not_empty(text); });
}

void add_store(const Section& section, std::filesystem::path& store) {
  store = default_store();
  section.value("--store", "DIR", "The store's folder\nDefault: $XDG_CACHE_HOME/longreach",
                [&](Text text) { store = not_empty(text); });
}

void add_engine(CLI::App& app, EngineOptions& options) {
  const Section model{app, "Model"};
  model.value("--device", "DEVICE", "auto or cpu", check_device);
  model.value("--threads", "N", "Default: the cores this process may use",
              [&](Text text) { options.threads = static_cast<int>(count_between(text, 1, 1024)); });
  model
      .value("--isa", "NAME", "auto, reference, avx2, avx512 or avx512-bf16",
             [&](Text text) { options.instruction_set = text; })
      ->envname("LONGREACH_ISA");
  model.value("--weights", "FORMAT", "auto, original or int8", [&](Text text) {
    using enum WeightFormat;
    options.weights = one_of<WeightFormat>(text, {{"auto", kAuto}, {"original", kOriginal}, {"int8", kInt8}});
  });
  model.value("--kv", "FORMAT", "auto or f16", [](Text text) {
    one_of<bool>(text, {{"auto", true}, {"f16", true}});
  });

  const Section memory{app, kMemoryHeading};
  memory.value("--ram", "SIZE", "Cap on the whole process, weights included",
               [&](Text text) { options.ram_bytes = size_cap(text); });
  memory.value("--disk", "SIZE", "Cap on the store", [&](Text text) { options.disk_bytes = size_cap(text); });
  add_store(memory, options.store);
}

void add_attention(CLI::App& app, AttentionOptions& options) {
  const Section attention{app, "Attention (token counts such as 4096 or 4K; defaults follow the model)"};
  attention.value("--attention", "MODE", "sparse (default), or dense, which is exact", [&](Text text) {
    options.mode =
        one_of<AttentionMode>(text, {{"sparse", AttentionMode::kSparse}, {"dense", AttentionMode::kDense}});
  });
  const auto length = [&](Text name, Text help, std::optional<std::int64_t>& target) {
    attention.value(name, "TOKENS", help, [&target](Text text) { target = count_between(text, 0); });
  };
  length("--sinks", "First tokens, always attended; a multiple of 32", options.sinks);
  length("--window", "Last tokens, always attended; a multiple of 256", options.window);
  length("--budget", "Far tokens attended a step; a multiple of 32", options.budget);
  length("--dense-until", "Where pruning starts", options.dense_until);
  length("--trained-length", "Where folding of positions starts", options.trained_length);
}

void add_answers(CLI::App& app, ReaderOptions& options) {
  const Section answers{app, "Answers"};
  SamplingOptions& sampling = options.sampling;
  answers.value("--system", "TEXT", "The system prompt",
                [&](Text text) { options.system = utf8_text(text); });
  answers.value("--reread", "TOKENS", "Text to read again for an answer; 0 is none",
                [&](Text text) { options.reread = count_between(text, 0); });
  answers.value("--max-tokens", "TOKENS", fmt::format("The longest answer (default {})", sampling.max_tokens),
                [&](Text text) { sampling.max_tokens = count_between(text, 1); });
  answers.value("--temperature", "X", "0 (default) is greedy",
                [&](Text text) { sampling.temperature = real_between(text, 0, 100); });
  answers.value("--top-p", "X", "Sample from this much of the probability", [&](Text text) {
    sampling.top_p = real_between(text, 0, 1);
    if (sampling.top_p == 0) throw std::invalid_argument("0 leaves no token to choose. Use 1 for no limit");
  });
  answers.value("--top-k", "N", "Sample from this many tokens; 0 is all",
                [&](Text text) { sampling.top_k = count_between(text, 0); });
  answers.value("--seed", "N", "The seed for sampling (default 0)",
                [&](Text text) { sampling.seed = parse_unsigned(text); });
}

CLI::App& add_command(CLI::App& app, AskCommand& command) {
  CLI::App& ask = *app.add_subcommand("ask", "Answer questions on text files");
  ask.footer("Example:\n  longreach ask book.txt --ram 2G -q \"Who is the captain?\"");
  ask.add_option("FILE", command.files,
                 "Text files, or - for standard input\nWith none, a question is a plain prompt")
      ->type_name("");
  const Section questions{ask, "Questions"};
  questions
      .value("-q,--question", "TEXT", "A question; may be repeated",
             [&](Text text) { command.questions.push_back(question_text(text)); })
      ->take_all();
  questions.value("--questions", "FILE", "One a line, or JSONL with \"question\"",
                  [&](Text text) { command.questions_file = not_empty(text); });
  add_answers(ask, command.reader);
  add_model(ask, command.model);
  add_engine(ask, command.engine);
  Section{ask, kMemoryHeading}.flag("--no-store", "Reuse nothing, and leave nothing behind",
                                    command.no_store);
  add_attention(ask, command.engine.attention);
  return ask;
}

CLI::App& add_command(CLI::App& app, StoreCommand& command) {
  CLI::App& store =
      *app.add_subcommand("store", "List, remove, check or print the texts that have been read");
  store.footer("Example:\n  longreach store rm book.txt");
  Section{store, "Positionals"}
      .value("ACTION", "",
             "ls: list the stored contexts\nrm: delete some\nverify: check every byte\ncat: print one's text",
             [&](Text text) {
               using enum StoreCommand::Action;
               command.action = one_of<StoreCommand::Action>(
                   text, {{"ls", kList}, {"rm", kRemove}, {"verify", kVerify}, {"cat", kCat}});
             })
      ->required();
  store.add_option("CONTEXT", command.targets, "For rm and cat: an id or its start, or a file")
      ->type_name("");
  const Section options{store, "Store"};
  options.flag("--all", "With rm, delete every context", command.all);
  add_store(options, command.store);
  return store;
}

CLI::App& add_command(CLI::App& app, TokenizeCommand& command) {
  CLI::App& tokenize = *app.add_subcommand("tokenize", "Count the tokens of a text file");
  tokenize.add_option("FILE", command.file, "A text file, or - for standard input")
      ->type_name("")
      ->required();
  add_model(tokenize, command.model);
  Section{tokenize, "Output"}.flag("--ids", "Print the ids as a JSON array", command.ids);
  return tokenize;
}

CLI::App& add_command(CLI::App& app, BenchCommand& command) {
  CLI::App& bench = *app.add_subcommand("bench", "Time prefill and decode at several depths");
  bench.footer("Example:\n  longreach bench -p 512 -n 64 -d 0,8K,32K");
  const Section tests{bench, "Tests (lists such as 0,8K,32K)"};
  tests.value("-p,--n-prompt", "LIST", "Tokens to prefill (default 512); 0 skips it",
              [&](Text text) { command.prefill = count_list(text); });
  tests.value("-n,--n-gen", "LIST", "Tokens to decode (default 64); 0 skips it",
              [&](Text text) { command.decode = count_list(text); });
  tests.value("-d,--n-depth", "LIST", "Tokens of context before a test (default 0)",
              [&](Text text) { command.depths = count_list(text); });
  tests.value("-r,--repetitions", "N", "Timed runs after one warm-up (default 3)",
              [&](Text text) { command.repetitions = count_between(text, 1, 10000); });
  tests.value("--text", "FILE", "The text (default: the system's licences)",
              [&](Text text) { command.text_file = not_empty(text); });
  add_model(bench, command.model);
  add_engine(bench, command.engine);
  bench.add_flag("--no-store")->description("Leave nothing behind, as always")->group(kMemoryHeading);
  add_attention(bench, command.engine.attention);
  return bench;
}

CLI::App& add_command(CLI::App& app, SelftestCommand& /*command*/) {
  return *app.add_subcommand("selftest", "Check this machine's kernels against their reference");
}

// Gives options their hyphens. Values and file names keep their underscores.
void hyphenate(const CLI::App& command, std::vector<std::string>& arguments) {
  for (std::size_t i = 1; i < arguments.size() && arguments[i] != "--"; ++i) {
    std::string name = arguments[i].substr(0, arguments[i].find('='));
    if (!name.starts_with('-')) continue;
    std::replace(name.begin(), name.end(), '_', '-');
    const CLI::Option* option = command.get_option_no_throw(name);
    if (option == nullptr) continue;
    arguments[i].replace(0, name.size(), name);
    if (arguments[i] == name && option->get_items_expected_min() > 0) ++i;
  }
}

void warn_of_idle_options(const CLI::App& app, const Command& command, Console& console) {
  const auto warn = [&](std::initializer_list<const char*> names, std::string_view condition) {
    for (const char* name : names) {
      if (app.count(name) > 0) console.warn(fmt::format("{} has no effect {}.", name, condition));
    }
  };
  const auto* ask = std::get_if<AskCommand>(&command);
  const auto* bench = std::get_if<BenchCommand>(&command);
  if (ask == nullptr && bench == nullptr) return;
  if ((ask != nullptr ? ask->engine : bench->engine).attention.mode == AttentionMode::kDense) {
    warn({"--budget", "--dense-until"}, "with --attention dense");
  }
  if (ask == nullptr) return;
  if (ask->reader.sampling.temperature == 0)
    warn({"--top-p", "--top-k", "--seed"}, "unless --temperature is above 0");
  if (ask->files.empty()) warn({"--reread"}, "without a file");
}

std::invalid_argument wrong_usage(std::string_view fault, const CLI::App* command) {
  return std::invalid_argument(fmt::format("{}.\nSee 'longreach {}--help'.", printable_line(fault),
                                           command != nullptr ? command->get_name() + " " : ""));
}

}  // namespace

std::optional<Command> parse_command_line(std::vector<std::string> arguments, Console& console) {
  CLI::App app("Answers questions on texts far longer than a model's context or the RAM.", "longreach");
  app.set_version_flag("--version", "longreach " LONGREACH_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");

  Verbosity verbosity;
  Command commands[] = {AskCommand(), StoreCommand(), TokenizeCommand(), BenchCommand(), SelftestCommand()};
  const Command* chosen = nullptr;
  const CLI::App* chosen_app = nullptr;
  for (Command& command : commands) {
    std::visit(
        [&](auto& options) {
          CLI::App& added = *add_command(app, options).group("Commands");
          add_output(added, options.json, verbosity);
          if (arguments.empty() || arguments[0] != added.get_name()) return;
          chosen = &command;
          chosen_app = &added;
        },
        command);
  }
  app.footer("'longreach COMMAND --help' lists a command's options.");
  if (chosen_app != nullptr) hyphenate(*chosen_app, arguments);

  const std::string first = arguments.empty() ? "" : arguments[0];
  try {
    std::reverse(arguments.begin(), arguments.end());  // CLI11 takes them from the back.
    app.parse(arguments);
  } catch (const CLI::CallForVersion& version) {
    print(fmt::format("{}\n", version.what()));
    return std::nullopt;
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return std::nullopt;
  } catch (const CLI::ExtrasError&) {
    if (chosen != nullptr)
      throw wrong_usage("unexpected argument '" + app.remaining(true).at(0) + "'", chosen_app);
  } catch (const CLI::ParseError& error) {
    if (chosen != nullptr) throw wrong_usage(error.what(), chosen_app);
  }
  if (chosen == nullptr) {
    throw wrong_usage("expected the command ask, store, tokenize, bench or selftest" +
                          (first.empty() ? "" : ", found '" + first + "'"),
                      nullptr);
  }
  console.configure(verbosity.level.value_or(verbosity.quiet ? LogLevel::kWarning : LogLevel::kInfo),
                    verbosity.quiet);
  warn_of_idle_options(*chosen_app, *chosen, console);
  return *chosen;
}

}  // namespace longreach::tools
