#include "tools/options/command_line.h"

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <limits>

#include "engine/cluster.h"
#include "tools/documents/input.h"
#include "tools/eval/agreement.h"
#include "tools/eval/benchmarks.h"
#include "tools/eval/perplexity.h"
#include "tools/eval/question_set.h"
#include "tools/options/command_options.h"
#include "tools/options/engine_options.h"
#include "tools/options/infllm_config.h"
#include "tools/options/option_values.h"
#include "tools/options/usage.h"
#include "tools/options/vllm_options.h"
#include "tools/process.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

struct Verbosity {
  std::optional<LogLevel> level;
  bool quiet = false;
};

void add_output(CLI::App& app, bool& json, Verbosity& verbosity) {
  const Section output{app, "Output"};
  output.flag("--json", "Print one JSON object a line", json);
  output.flag("--quiet", "No progress and no notes", verbosity.quiet);
  output.value("--log-level", "debug|info|warning|error", "Default: info", [&](Text text) {
    using enum LogLevel;
    verbosity.level = one_of<LogLevel>(
        text,
        {{"debug", kDebug}, {"info", kInfo}, {"warn", kWarning}, {"warning", kWarning}, {"error", kError}});
  });
}

// Gives options their hyphens, and returns the first that the command does not have. Values and file names
// keep their underscores.
std::optional<std::string> respell_options(const CLI::App& command, std::vector<std::string>& arguments) {
  for (std::size_t i = 1; i < arguments.size() && arguments[i] != "--"; ++i) {
    const std::string given = arguments[i].substr(0, arguments[i].find('='));
    if (given.size() < 2 || given[0] != '-' || (given[1] >= '0' && given[1] <= '9')) continue;
    // vLLM's short names have two letters.
    std::string name = given == "-tp"   ? "--tp"
                       : given == "-pp" ? "--pipeline-parallel-size"
                       : given == "-dp" ? "--data-parallel-size"
                                        : given;
    std::replace(name.begin(), name.end(), '_', '-');
    const CLI::Option* option = command.get_option_no_throw(name);
    if (option == nullptr) {
      if (command.get_option_no_throw(given.substr(0, 2)) != nullptr) continue;  // With its value attached.
      return name;
    }
    arguments[i].replace(0, given.size(), name);
    if (arguments[i] == name && option->get_items_expected_min() > 0) ++i;
  }
  return std::nullopt;
}

void warn_of_idle_options(const CLI::App& app, const Command& command, Console& console) {
  const auto warn = [&](std::initializer_list<const char*> names, std::string_view condition) {
    for (const char* name : names) {
      if (app.count(name) > 0) console.warn(fmt::format("{} has no effect {}.", name, condition));
    }
  };
  const auto* ask = std::get_if<AskCommand>(&command);
  const auto* eval = std::get_if<EvalCommand>(&command);
  const bool agreement = eval != nullptr && eval->tasks.front() == kAgreementTask;
  std::visit(
      [&](const auto& options) {
        if constexpr (requires { options.engine; }) {
          if (options.engine.attention.mode == AttentionMode::kDense)
            warn({"--budget", "--dense-until", "--selection", "--selection-life"}, "with --attention dense");
          if (app.count("--weights") > 0) warn({"--dtype"}, "with --weights");
          if (!options.engine.speculate) warn({"--draft-model"}, "with --speculate off");
          if (app.count("--kv") > 0) warn({"--quant-policy"}, "with --kv");
        }
        if constexpr (requires { options.reader; }) {
          const AttentionOptions& attention = options.engine.attention;
          if constexpr (requires { options.input; }) {
            if (options.reader.sampling.temperature == 0)
              warn({"--top-p", "--top-k", "--min-p", "--seed"}, "unless --temperature is above 0");
          }
          if (agreement || (ask != nullptr && ask->files.empty())) return;
          if (options.reader.reread != 0) {
            warn({"--focus"}, "without --reread 0");
          } else if (attention.mode == AttentionMode::kDense || attention.budget == 0) {
            warn({"--focus"}, "when no blocks are selected");
          }
        }
      },
      command);
  if (std::holds_alternative<BenchCommand>(command))
    warn({"--speculate", "--draft-model"}, "on bench, which decodes without drafts");
  if (std::holds_alternative<PlanCommand>(command))
    warn({"--draft-model"}, "on plan, which does not count its memory");
  if (eval != nullptr) {
    if (!agreement) warn({"--reference"}, "without --task agreement");
    if (agreement) {
      warn({"--length", "--per-text", "--seed", "--short-length", "--prompts", "--no-baselines", "--no-bm25",
            "--output", "--svg", "--mode", "--reread", "--focus", "--speculate", "--draft-model"},
           "on agreement");
    } else if (std::ranges::any_of(eval->tasks, find_benchmark) || eval->tasks.front() == kQuestionsTask) {
      warn({"--length", "--per-text", "--seed", "--short-length"}, "on a benchmark's file");
    } else if (eval->tasks.front() == kPerplexityTask) {
      warn({"--per-text", "--short-length", "--prompts", "--no-baselines", "--no-bm25", "--output", "--svg",
            "--keep", "--mode", "--system", "--reread", "--think", "--max-tokens", "--max-model-len",
            "--speculate", "--draft-model"},
           "on perplexity");
    } else {
      warn({"--prompts"}, "on generated tasks");
      if (eval->no_baselines) warn({"--short-length"}, "with --no-baselines");
    }
  }
  if (ask == nullptr) return;
  if (ask->reader.whole == true) {
    warn({"--attention", "--sinks", "--window", "--budget", "--dense-until", "--selection"}, "with --whole");
  }
  if (ask->files.empty()) warn({"--reread", "--focus"}, "without a file");
}

std::invalid_argument wrong_usage(std::string_view fault, const CLI::App* command) {
  return std::invalid_argument(fmt::format("{}.\nSee 'longreach {}--help'.", printable_line(fault),
                                           command != nullptr ? command->get_name() + " " : ""));
}

std::invalid_argument unknown_option(std::string_view name, const CLI::App& command) {
  const auto refusal = command.get_name() == "serve" ? vllm_refusal(name) : std::nullopt;
  return wrong_usage(refusal ? fmt::format("vLLM's {} is not supported: {}", name, *refusal)
                             : fmt::format("unknown option '{}'", name),
                     &command);
}

// Gives the options that the command line left out the values of the file that it names, if any.
void apply_config(CLI::App& command, Console& console) {
  const CLI::Option* file = command.get_option_no_throw(kConfigOption);
  if (file == nullptr || file->count() == 0) return;
  const Document document = InputReader(console).read(file->results().front());
  try {
    const InfLlmConfig config = read_infllm_config(document);
    const CLI::Option* positional_model = command.get_option_no_throw("MODEL");
    for (const auto& [name, value] : config.options) {
      if (name == "--model" && positional_model != nullptr && positional_model->count() > 0) continue;
      if (CLI::Option* option = command.get_option(name); option->count() == 0)
        option->add_result(value)->run_callback();
    }
    console.note(printable_line(config.note));
  } catch (const CLI::ParseError& error) {
    throw wrong_usage(fmt::format("{}: {}", document.name, error.what()), &command);
  } catch (const std::invalid_argument& error) {
    throw wrong_usage(error.what(), &command);
  }
}

// Reasoning is long, and so is a list or JSON.
template <class Options>
void raise_default_limit(const CLI::App& app, Options& options) {
  if constexpr (requires { options.reader; }) {
    if (app.count("--max-tokens") > 0) return;
    options.reader.whole_max_tokens = std::numeric_limits<std::int64_t>::max();
    if (options.reader.think) options.reader.sampling.max_tokens = kThinkingTokens;
    if constexpr (requires { options.json_schema_file; }) {
      if (options.json_schema_file) options.reader.sampling.max_tokens = kThinkingTokens;
    }
  }
}

// That of chat waits for the conversation that it resumes.
template <class Options>
void choose_default_model(const CLI::App& app, Options& options) {
  if constexpr (requires { options.model, options.engine; }) {
    const CLI::Option* positional = app.get_option_no_throw("MODEL");
    if (!options.model.empty() && app.count("--model") == 0 &&
        (positional == nullptr || positional->count() == 0))
      options.model = default_model(options.engine);
  }
}

// As part of the name, it reaches the other ranks and the stored conversations too.
template <class Options>
void add_revision(const CLI::App& app, Options& options) {
  if constexpr (requires { options.model; }) {
    if (app.count(kRevisionOption) == 0) return;
    std::error_code ignored;
    if (options.model.empty() || options.model.find('@') != std::string::npos ||
        std::filesystem::exists(options.model, ignored))
      throw wrong_usage("--revision needs --model with a Hugging Face name that has no @REVISION", &app);
    if constexpr (requires { options.served_name; })
      options.served_name = options.served_name.value_or(options.model);
    options.model += "@" + app.get_option(kRevisionOption)->results().back();
  }
}

}  // namespace

std::optional<Command> parse_command_line(std::vector<std::string> arguments, Console& console) {
  CLI::App app("Answers questions on texts far longer than a model's context or the RAM.", "longreach");
  app.set_version_flag("--version", "longreach " LONGREACH_VERSION, "Print the version and exit");
  bool wants_man_page = false;
  std::string completion;
  const Section own{app, "Options"};
  own.flag("--man-page", "Print the manual, in roff", wants_man_page);
  own.value("--completion", "bash|fish|zsh", "Print a shell's completion script",
            [&](Text shell) { completion = shell_completion(usage_of(app), shell); });
  app.require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");

  Verbosity verbosity;
  Command commands[] = {AskCommand(),   ChatCommand(),    ServeCommand(),    PlanCommand(),
                        StoreCommand(), ExtractCommand(), TokenizeCommand(), BenchCommand(),
                        EvalCommand(),  StressCommand(),  SelftestCommand()};
  Command* chosen = nullptr;
  CLI::App* chosen_app = nullptr;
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
  app.footer(
      "Example:\n  longreach ask book.txt -q \"Who is the captain?\"\n'longreach COMMAND --help' lists a "
      "command's options.");
  // lmdeploy's name for it.
  if (arguments.size() > 1 && arguments[0] == "serve" && arguments[1] == "api_server")
    arguments.erase(arguments.begin() + 1);
  if (const auto unknown = chosen_app != nullptr ? respell_options(*chosen_app, arguments) : std::nullopt)
    throw unknown_option(*unknown, *chosen_app);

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
    if (chosen != nullptr || first.starts_with("--completion")) throw wrong_usage(error.what(), chosen_app);
  }
  if (wants_man_page || !completion.empty()) {
    print(wants_man_page ? man_page(usage_of(app)) : completion);
    return std::nullopt;
  }
  if (chosen == nullptr) {
    throw wrong_usage(
        "expected the command ask, chat, serve, plan, store, extract, tokenize, bench, eval, stress or "
        "selftest" +
            (first.empty() ? "" : ", found '" + first + "'"),
        nullptr);
  }
  console.configure(verbosity.level.value_or(verbosity.quiet ? LogLevel::kWarning : LogLevel::kInfo),
                    verbosity.quiet);
  apply_config(*chosen_app, console);
  std::visit(
      [&](auto& options) {
        raise_default_limit(*chosen_app, options);
        choose_default_model(*chosen_app, options);
        add_revision(*chosen_app, options);
      },
      *chosen);
  if (Cluster::launched_rank().value_or(0) == 0) warn_of_idle_options(*chosen_app, *chosen, console);
  return *chosen;
}

}  // namespace longreach::tools
