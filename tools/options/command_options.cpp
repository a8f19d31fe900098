#include "tools/options/command_options.h"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <stdexcept>

#include "documents/text/encoding.h"
#include "tools/eval/agreement.h"
#include "tools/eval/benchmarks.h"
#include "tools/eval/perplexity.h"
#include "tools/eval/question_set.h"
#include "tools/options/engine_options.h"
#include "tools/options/option_values.h"
#include "tools/options/vllm_options.h"
#include "tools/quantity.h"
#include "tools/serve/access.h"
#include "tools/unicode.h"

namespace longreach::tools {
namespace {

void add_reread(const Section& answers, std::optional<std::int64_t>& reread) {
  answers.value("--reread", "TOKENS", "Text to read again for an answer; 0 is none",
                [&](Text text) { reread = count_between(text, 0); });
}

void add_max_tokens(const Section& answers, SamplingOptions& sampling) {
  answers.value("--max-tokens", "TOKENS",
                fmt::format("The longest answer (default {})",
                            sampling.max_tokens > 0 ? std::to_string(sampling.max_tokens) : "by task"),
                [&](Text text) { sampling.max_tokens = count_between(text, 1); });
}

void add_encoders(CLI::App& app, EngineOptions& engine) {
  const Section search{app, "Search"};
  search.value("--embedder", "LONGREACH_EMBEDDER", "NAME|DIR|none",
               fmt::format("Default: {}", kDefaultEmbedder),
               [&](Text text) { engine.embedder = not_empty(text); });
  search.value("--reranker", "LONGREACH_RERANKER", "NAME|DIR|none",
               fmt::format("Default: {}", kDefaultReranker),
               [&](Text text) { engine.reranker = not_empty(text); });
}

void add_mode(CLI::App& app, Mode& mode) {
  Section{app, "Search"}.value(
      "--mode", "auto|full|retrieve",
      "Prefill the whole text, or read only the best passages\nDefault: full if that takes about a minute or "
      "less",
      [&](Text text) {
        mode =
            one_of<Mode>(text, {{"auto", Mode::kAuto}, {"full", Mode::kFull}, {"retrieve", Mode::kRetrieve}});
      });
}

template <class Think>
void add_think(const Section& answers, Think& think, std::string_view more) {
  answers.value("--think", "on|off", fmt::format("Let a model that can reason do so first\n{}", more),
                [&](Text text) {
                  think = one_of<bool>(text, {{"on", true}, {"off", false}});
                });
}

void add_answers(const Section& answers, ReaderOptions& options) {
  answers.value("--system", "TEXT", "The system prompt",
                [&](Text text) { options.system = utf8_text(text); });
  add_reread(answers, options.reread);
  answers.value("--focus", "on|off",
                "With --reread 0, favour the hits of a search of the text\n(default on), or what the "
                "question attends to",
                [&](Text text) {
                  options.focus = one_of<bool>(text, {{"on", true}, {"off", false}});
                });
  add_think(answers, options.think,
            fmt::format("Default: off. With on, --max-tokens defaults to {}", kThinkingTokens));
  add_max_tokens(answers, options.sampling);
}

template <class Temperature>
void add_temperature(const Section& answers, Temperature& temperature, std::string_view usual) {
  answers.value("--temperature", "X", fmt::format("0 is greedy (default {})", usual),
                [&](Text text) { temperature = static_cast<float>(real_between(text, 0, 100)); });
}

void add_sampling(const Section& answers, SamplingOptions& sampling) {
  answers.value("--top-p", "X", "Sample from this much of the probability", [&](Text text) {
    sampling.top_p = real_between(text, 0, 1);
    if (sampling.top_p == 0) throw std::invalid_argument("0 leaves no token to choose. Use 1 for no limit");
  });
  answers.value("--top-k", "N", "Sample from this many tokens; 0 is all",
                [&](Text text) { sampling.top_k = count_between(text, 0); });
  answers.value("--min-p", "X", "Sample from tokens with this share of the best's probability",
                [&](Text text) { sampling.min_p = real_between(text, 0, 1); });
  answers.value("--repetition-penalty", "X", "Above 1, tokens that were used get less likely",
                [&](Text text) { sampling.repetition_penalty = real_between(text, 0.01, 100); });
}

void add_answers_and_sampling(const Section& answers, ReaderOptions& options) {
  add_answers(answers, options);
  add_temperature(answers, options.sampling.temperature, "0");
  add_sampling(answers, options.sampling);
  answers.value("--seed", "N", "The seed for sampling (default 0)",
                [&](Text text) { options.sampling.seed = parse_unsigned(text); });
}

void add_decoding(const Section& documents, InputOptions& input) {
  documents.value(
      "--encoding", "NAME", "Of text that is not Unicode, such as GBK\nDefault: detected", [&](Text text) {
        if (!documents::is_known_encoding(text))
          throw std::invalid_argument("'" + text +
                                      "' is unknown. Give a name such as GBK, Big5 or windows-1252");
        input.encoding = text;
      });
  documents.value("--ocr-language", "NAME", "Of scanned pages, such as deu or chi_sim+eng\nDefault: detected",
                  [&](Text text) { input.ocr_language = not_empty(text); });
}

void add_input(CLI::App& app, InputOptions& input) {
  const Section documents{app, "Documents"};
  add_decoding(documents, input);
  documents
      .value("--include", "GLOB", "Read only these of a folder's files; may be repeated",
             [&](Text text) { input.filter.include.emplace_back(not_empty(text)); })
      ->take_all();
  documents
      .value("--exclude", "GLOB", "Leave these out; may be repeated",
             [&](Text text) { input.filter.exclude.emplace_back(not_empty(text)); })
      ->take_all();
  documents.flag("--no-ignore", "Read files that git ignores too", input.filter.no_ignore);
}

void add_tiles(CLI::App& app, std::optional<std::int64_t>& max_tiles) {
  Section{app, "Images"}.value(
      "--max-tiles,--max-dynamic-patch,--max-slice-nums", "N",
      "Cut an image into so many at most, up to 40\nDefault: as the model's authors do",
      [&](Text text) { max_tiles = count_between(text, 1, kMostTiles); });
}

// For a command that keeps texts and weights unless it is told not to.
template <class KeepingCommand>
void add_no_store(CLI::App& app, const char* help, KeepingCommand& command) {
  command.engine.keep_weights_from = kLeastKeptWeights;
  Section{app, kMemoryHeading}.flag("--no-store", help, [&] {
    command.no_store = true;
    command.engine.keep_weights_from.reset();
  });
}

// What ask and chat share.
template <class ReadingCommand>
void add_reading(CLI::App& app, ReadingCommand& command) {
  add_input(app, command.input);
  add_tiles(app, command.reader.max_tiles);
  const Section answers{app, "Answers"};
  add_answers_and_sampling(answers, command.reader);
  answers.value(
      "--json-schema", "FILE",
      fmt::format("Answer in JSON of this schema\nWith it, --max-tokens defaults to {}", kThinkingTokens),
      [&](Text text) { command.json_schema_file = not_empty(text); });
  answers.flag("--allow-loops", "Do not end an answer that repeats itself", command.reader.allow_loops);
  add_mode(app, command.reader.mode);
  Section{app, "Search"}.flag("--no-whole", "Answer from passages, even a request on the whole text",
                              [&] { command.reader.whole = false; });
  add_encoders(app, command.engine);
  add_model(app, command.model);
  add_engine(app, command.engine, command.reader.context_limit);
  add_no_store(app, "Reuse nothing, and leave nothing behind", command);
}

}  // namespace

CLI::App& add_command(CLI::App& app, AskCommand& command) {
  CLI::App& ask = *app.add_subcommand("ask", "Answer questions on documents and images");
  ask.footer("Example:\n  longreach ask book.txt --ram 2G -q \"Who is the captain?\"");
  ask.add_option("FILE", command.files,
                 "Documents, images, folders, or - for standard input\nWith none, a question is "
                 "a plain prompt")
      ->type_name("");
  const Section questions{ask, "Questions"};
  questions
      .value("-q,--question", "TEXT", "A question; may be repeated",
             [&](Text text) { command.questions.push_back(question_text(text)); })
      ->take_all();
  questions.value("--questions", "FILE", "One a line, or JSONL with \"question\"",
                  [&](Text text) { command.questions_file = not_empty(text); });
  questions.flag("--whole",
                 "Go through every section, whatever is asked\nDefault: for a summary, comparison, list, "
                 "count\nor translation",
                 [&] { command.reader.whole = true; });
  questions.value("--max-batch-size", "N", "Questions that decode together (default 8)",
                  [&](Text text) { command.batch = count_between(text, 1, kLargestBatch); });
  add_reading(ask, command);
  ask.get_option("--whole")->excludes("--no-whole");
  return ask;
}

CLI::App& add_command(CLI::App& app, ChatCommand& command) {
  CLI::App& chat =
      *app.add_subcommand("chat", "Talk about documents and logs, in a context that keeps growing");
  chat.footer(
      "Example:\n  longreach chat manual.pdf --follow app.log\nIn the chat, /help lists its commands.");
  chat.add_option("FILE", command.files, "Documents, images or folders")->type_name("");
  const Section documents{chat, "Documents"};
  documents.value("--resume", "NAME",
                  "Go on with a saved conversation, and its model\nAn id from 'store ls' does as well",
                  [&](Text text) { command.resume = not_empty(text); });
  documents
      .value("--follow", "FILE", "A growing file or a pipe; may be repeated",
             [&](Text text) { command.followed.emplace_back(not_empty(text)); })
      ->take_all();
  add_reading(chat, command);
  return chat;
}

CLI::App& add_command(CLI::App& app, ServeCommand& command) {
  CLI::App& serve = *app.add_subcommand("serve", "Serve OpenAI's API and a web page");
  serve.footer("Example:\n  longreach serve HuggingFaceTB/SmolLM2-1.7B-Instruct --port 8000 --ram 8G");
  CLI::Option* model = Section{serve, "Positionals"}.value(
      "MODEL", "", "As --model", [&](Text text) { command.model = not_empty(text); });
  const Section server{serve, "Server"};
  server.value("--host,--server-name", "ADDRESS", "Where to listen (default 127.0.0.1)",
               [&](Text text) { command.host = not_empty(text); });
  server.value("--port,--server-port", "N", "Default 8000; 0 takes any that is free",
               [&](Text text) { command.port = static_cast<int>(count_between(text, 0, 65535)); });
  server.value("--api-key", "LONGREACH_API_KEY", "KEY", "Guards all but /health and the web page's own files",
               [&](Text text) { command.api_key = not_empty(trim(text)); });
  server
      .value("--allow-origin", "URL", "Let its web pages use the server; may be repeated",
             [&](Text text) { command.allowed_origins.insert(parse_origin(text)); })
      ->take_all();
  server
      .value("--allow-host", "NAME", "Another name of the server; may be repeated",
             [&](Text text) { command.allowed_hosts.insert(parse_host(text)); })
      ->take_all();
  server.value("--served-model-name,--model-name", "NAME", "What clients call the model",
               [&](Text text) { command.served_name = not_empty(utf8_text(text)); });
  server.value("--max-batch-size,--max-num-seqs", "N", "Answers that decode together (default 8)",
               [&](Text text) { command.engine.batch = count_between(text, 1, kLargestBatch); });
  server.value("--max-queue", "N", "Requests that may wait beyond those (default 64)",
               [&](Text text) { command.queue = count_between(text, 0); });
  server.value("--max-body", "SIZE", "Of a request (default 8M)", [&](Text text) {
    command.max_body = size_cap(text);
    if (command.max_body > 1 << 30) throw std::invalid_argument("expected at most 1G, found '" + text + "'");
  });
  server.value("--keep-alive", "SECONDS", "The longest silence in a response (default 10); 0 is any",
               [&](Text text) { command.keep_alive_seconds = real_between(text, 0, 86400); });
  server.value("--drain", "SECONDS", "For requests to finish after a signal (default 25)",
               [&](Text text) { command.drain_seconds = real_between(text, 0, 86400); });
  server.flag("--disable-log-requests", "No line for each request", command.quiet_requests);
  server.flag("--disable-log-stats", "No occasional line on the load", command.quiet_stats);
  const Section uploads{serve, "Uploads"};
  uploads.value("--max-upload", "SIZE", "Of a file (default 512M)",
                [&](Text text) { command.max_upload = size_cap(text); });
  add_decoding(uploads, command.input);
  add_tiles(serve, command.max_tiles);
  const Section images{serve, "Images"};
  images.value("--max-image-pixels", "N", "The largest image, for which RAM is planned (default 24M)",
               [&](Text text) { command.engine.image_pixels = count_between(text, 1, kMostPixels); });
  images.value(
      "--image-urls", "public|any|none", "The addresses to fetch from (default public)", [&](Text text) {
        using enum UrlPolicy;
        command.image_urls = one_of<UrlPolicy>(text, {{"public", kPublic}, {"any", kAny}, {"none", kNone}});
      });
  images.value("--image-timeout", "SECONDS", "For all the fetching of one request (default 20)",
               [&](Text text) { command.image_seconds = real_between(text, 0.001, 86400); });
  const Section answers{serve, "Defaults for requests"};
  add_reread(answers, command.reread);
  add_think(answers, command.think, "Default: as its chat template does");
  add_max_tokens(answers, command.sampling);
  add_temperature(answers, command.temperature, "the checkpoint's, else 0");
  add_sampling(answers, command.sampling);
  add_encoders(serve, command.engine);
  add_model(serve, command.model);
  model->excludes("--model");
  add_engine(serve, command.engine, command.context_limit);
  add_no_store(serve, "Keep no prompt and no weights, and so reuse none", command);
  add_vllm_options({serve, kOtherEnginesHeading}, command);
  serve.get_option("--enable-prefix-caching")->excludes("--no-store")->excludes("--no-enable-prefix-caching");
  return serve;
}

CLI::App& add_command(CLI::App& app, PlanCommand& command) {
  CLI::App& plan = *app.add_subcommand("plan", "Show where every byte would go, from config.json alone");
  plan.footer(
      "Example:\n  longreach plan -m Qwen/Qwen2.5-7B-Instruct --context 1M --gpus 24G --ram 64G --disk 1T");
  const Section run{plan, "The run"};
  run.value("--context", "TOKENS", "Its length, such as 280K\nDefault: the model's trained length",
            [&](Text text) { command.request.context_tokens = count_between(text, 1); });
  run.value("--gpus", "SIZES",
            "Plan for another machine, whose GPUs have this much\nfree, as in 24G, 4x24G or 24G,10G",
            [&](Text text) { command.request.gpus = gpu_sizes(text); });
  add_encoders(plan, command.engine);
  add_model(plan, command.model);
  add_engine(plan, command.engine, command.request.context_limit);
  Section{plan, kMemoryHeading}.flag("--no-store", "Plan to keep nothing in the store", command.no_store);
  return plan;
}

CLI::App& add_command(CLI::App& app, StoreCommand& command) {
  CLI::App& store =
      *app.add_subcommand("store", "List, remove, check or print the texts that have been read");
  store.footer("Example:\n  longreach store rm book.txt");
  Section{store, "Positionals"}
      .value("ACTION", "ls|rm|verify|cat",
             "ls: list the stored contexts and weights\nrm: delete some\nverify: check every page and "
             "input\ncat: print "
             "one's text",
             [&](Text text) {
               using enum StoreCommand::Action;
               command.action = one_of<StoreCommand::Action>(
                   text, {{"ls", kList}, {"rm", kRemove}, {"verify", kVerify}, {"cat", kCat}});
             })
      ->required();
  store
      .add_option("CONTEXT", command.targets,
                  "For rm and cat: an id or its start, a name, a file or a folder")
      ->type_name("");
  const Section options{store, "Store"};
  options.flag("--all", "With rm, delete all but saved conversations", command.all);
  options.flag("--saved", "With rm --all, delete those too", command.saved);
  add_store(options, command.store);
  return store;
}

CLI::App& add_command(CLI::App& app, ExtractCommand& command) {
  CLI::App& extract = *app.add_subcommand("extract", "Print the text of documents as it would be read");
  extract.footer("Example:\n  longreach extract report.pdf");
  extract.add_option("FILE", command.files, "Documents, folders, or - for standard input")
      ->type_name("")
      ->required();
  add_input(extract, command.input);
  Section{extract, "Memory"}.value("--ram", "SIZE", "A hard cap on the whole process",
                                   [&](Text text) { command.ram_bytes = size_cap(text); });
  return extract;
}

CLI::App& add_command(CLI::App& app, TokenizeCommand& command) {
  CLI::App& tokenize = *app.add_subcommand("tokenize", "Count the tokens of a document or a folder");
  tokenize.footer("Example:\n  longreach tokenize book.txt");
  tokenize.add_option("FILE", command.file, "A document, a folder, or - for standard input")
      ->type_name("")
      ->required();
  add_input(tokenize, command.input);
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
  add_engine(bench, command.engine, command.context_limit);
  Section{bench, kMemoryHeading}.idle_flag("--no-store", "Leave nothing behind, as always");
  return bench;
}

CLI::App& add_command(CLI::App& app, EvalCommand& command) {
  CLI::App& eval =
      *app.add_subcommand("eval", "Score answers on your own questions, generated tasks or a benchmark");
  eval.footer(
      "Example:\n  longreach eval --task single,multi-key --length 32K,128K --data book.txt --output "
      "run.jsonl");
  const Section tests{eval, "Tests"};
  tests.value(
      "--task", "LIST",
      "all, or some of single (default), multi-key,\nmulti-value, multi-query, reworded, unanswerable,\n"
      "tracking, common-words and frequent-words; perplexity;\nquestions, for a set of your own;\n"
      "agreement, with dense attention on such a set;\n"
      "or a task of LongBench or InfiniteBench, such as hotpotqa",
      [&](Text text) {
        command.tasks = text == "all" ? task_names() : split_list(text);
        for (Text task : command.tasks) {
          if (task != kPerplexityTask && task != kAgreementTask && task != kQuestionsTask &&
              find_benchmark(task) == nullptr)
            make_puzzle(task, 0, 0, 1);
        }
      });
  tests.value("--length", "LIST", "Tokens of each text (default 16K)",
              [&](Text text) { command.lengths = count_list(text, 1); });
  tests.value("--limit", "N",
              "Questions for each task and length\nDefault: 50, or all of a file's\nFor perplexity, "
              "texts (default 4)\nFor agreement, 50",
              [&](Text text) { command.limit = count_between(text, 1); });
  tests.value("--per-text", "N", "Questions that share a text (default 25)",
              [&](Text text) { command.per_text = count_between(text, 1, kMostProbes); });
  tests.value("--data,--text", "FILE",
              "The prose (default: the system's licences),\nor the JSONL file of questions or of a benchmark",
              [&](Text text) { command.data_file = not_empty(text); });
  tests.value("--seed", "N", "Of the facts and their places (default 0)",
              [&](Text text) { command.seed = parse_unsigned(text); });
  tests.value("--short-length", "TOKENS", "For the dense baseline (default 4K)",
              [&](Text text) { command.short_length = count_between(text, 1); });
  tests.value("--prompts", "FILE", "A benchmark's own prompts, as a JSON object",
              [&](Text text) { command.prompts_file = not_empty(text); });
  tests.flag("--no-baselines", "Score longreach alone", command.no_baselines);
  tests.flag("--no-bm25", "Leave out the two baselines that search", command.no_bm25);
  const Section output{eval, "Output"};
  output.value("--output", "FILE", "Predictions as JSONL. A run goes on from it",
               [&](Text text) { command.output = not_empty(text); });
  output.value("--svg", "FILE", "The grid as a picture", [&](Text text) { command.svg = not_empty(text); });
  output.value("--reference", "FILE",
               "For agreement: keeps dense attention's predictions,\nwhich later runs reuse",
               [&](Text text) { command.reference = not_empty(text); });
  add_answers({eval, "Answers"}, command.reader);
  add_mode(eval, command.reader.mode);
  add_encoders(eval, command.engine);
  add_model(eval, command.model);
  add_engine(eval, command.engine, command.reader.context_limit);
  const Section memory{eval, kMemoryHeading};
  memory.idle_flag("--no-store", "Leave nothing behind, which is the default");
  memory.flag("--keep", "Keep the texts in the store, to try other settings", command.keep);
  eval.get_option("--keep")->excludes("--no-store");
  return eval;
}

CLI::App& add_command(CLI::App& app, StressCommand& command) {
  CLI::App& stress =
      *app.add_subcommand("stress", "Plant facts in a long text, ask for them, and report the peaks");
  stress.footer("Example:\n  longreach stress --length 280K --ram 2G");
  const Section test{stress, "Test"};
  test.value("--length", "TOKENS", "Of the text (default 200K)",
             [&](Text text) { command.length = count_between(text, 1); });
  test.value("--facts", "N", "1 to 25 (default 25)",
             [&](Text text) { command.facts = count_between(text, 1, kMostProbes); });
  test.value("--text", "FILE", "The prose (default: the system's licences)",
             [&](Text text) { command.text_file = not_empty(text); });
  test.value("--seed", "N", "Of the facts and their places (default 0)",
             [&](Text text) { command.seed = parse_unsigned(text); });
  add_answers({stress, "Answers"}, command.reader);
  add_encoders(stress, command.engine);
  add_model(stress, command.model);
  add_engine(stress, command.engine, command.reader.context_limit);
  Section{stress, kMemoryHeading}.idle_flag("--no-store", "Leave nothing behind, as always");
  return stress;
}

CLI::App& add_command(CLI::App& app, SelftestCommand& command) {
  CLI::App& selftest =
      *app.add_subcommand("selftest", "Check this machine's kernels against their reference");
  selftest.footer("Example:\n  longreach selftest --device cpu");
  add_device({selftest, "Devices (auto is all)"}, command.device, command.gpus);
  return selftest;
}

}  // namespace longreach::tools
