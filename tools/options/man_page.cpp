#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>

#include "tools/options/usage.h"

namespace longreach::tools {
namespace {

constexpr std::string_view kOpening = R"(.TH LONGREACH 1 "" "longreach )" LONGREACH_VERSION R"("
.SH NAME
longreach \- answer questions on texts far longer than a model's context or the RAM
.SH SYNOPSIS
.B longreach
.I COMMAND
.RI [ OPTION "]... [" ARGUMENT ]...
.SH DESCRIPTION
It runs a Hugging Face model on the CPU or on NVIDIA GPUs.
A text is read once, and its keys and values are kept on the GPU, in RAM and on disk.
Results go to standard output, and progress and logs to standard error.
.PP
A size is such as 8G or 512MiB, and always binary.
A count of tokens is such as 280000 or 280K, where K is 1024.
)";

constexpr std::string_view kClosing = R"(.SH ENVIRONMENT
.TP
.BR LONGREACH_DEVICE ", " LONGREACH_ISA ", " LONGREACH_API_KEY
Defaults for \-\-device, \-\-isa and \-\-api\-key.
.TP
.B LONGREACH_RANK_TIMEOUT
Under
.BR mpirun (1),
the seconds for which a rank may be silent.
.TP
.BR HF_HOME ", " HF_TOKEN ", " HF_ENDPOINT ", " HF_HUB_OFFLINE
As for Hugging Face's own tools.
.SH FILES
.TP
.I ~/.cache/longreach
The store: the texts that have been read, unencrypted, with their keys and values.
.TP
.I ~/.cache/huggingface
The models.
.SH EXIT STATUS
0 if done, 1 if failed, 2 for wrong usage, and 130 if interrupted.
.SH SEE ALSO
README.md and docs/, in share/doc/longreach of the same installation.
)";

// The lines of --help are cut to its width, but for a default and each item of a list.
std::string roff(std::string_view text) {
  std::string escaped = "\\&";
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::string_view word = text.substr(i + 1, text.find(' ', i) - i - 1);
    if (text[i] == '\n') {
      escaped += word.ends_with(':') || word.starts_with("Default") ? "\n.br\n" : " ";
    } else {
      escaped += text[i] == '-' ? "\\-" : text[i] == '\\' ? "\\e" : std::string(1, text[i]);
    }
  }
  return escaped;
}

std::string entry_of(const OptionUsage& option) {
  return fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n",
                     roff(fmt::format("{}", fmt::join(option.names, ", "))), roff(option.kind),
                     roff(option.help));
}

}  // namespace

// An option that most commands have is listed once.
std::string man_page(const CommandUsage& program) {
  std::map<std::string, std::size_t> uses;
  for (const CommandUsage& command : program.commands) {
    for (const OptionUsage& option : command.options) ++uses[entry_of(option)];
  }
  const auto is_common = [&](const OptionUsage& option) {
    return 2 * uses[entry_of(option)] > program.commands.size();
  };

  std::string page = std::string(kOpening) + ".SH OPTIONS\n";
  for (const OptionUsage& option : program.options) page += entry_of(option);
  page += ".SH COMMANDS\n";
  for (const CommandUsage& command : program.commands) {
    page += fmt::format(".SS {}\n{}.\n.IP\n.EX\n{}\n.EE\n", command.name, roff(command.summary),
                        roff(command.example));
    for (const OptionUsage& option : command.options) page += is_common(option) ? "" : entry_of(option);
  }

  page +=
      ".SH COMMON OPTIONS\nThe commands that run or plan a model take all of these, and the others those "
      "that apply.\n";
  std::vector<OptionUsage> common = program.commands.front().options;
  std::erase_if(common, std::not_fn(is_common));
  while (!common.empty()) {
    const std::string heading = common.front().heading;
    page += fmt::format(".SS {}\n", roff(heading));
    for (const OptionUsage& option : common) page += option.heading == heading ? entry_of(option) : "";
    std::erase_if(common, [&](const OptionUsage& option) { return option.heading == heading; });
  }
  return page.append(kClosing);
}

}  // namespace longreach::tools
