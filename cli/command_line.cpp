#include <charconv>
#include <cmath>
#include <filesystem>

#include <CLI/CLI.hpp>

#include <tickgraph/runtime/api/printable.hpp>
#include <tickgraph/runtime/api/tickgraph.hpp>

#include "arguments.h"

namespace tickgraph::cli {
namespace {

using Units = std::map<std::string, double>;

/// Reads a number that is not negative and a unit, which `units` lists in lower case.
double parse_quantity(const std::string& flag, const std::string& word, const Units& units,
                      const std::string& example) {
  double number = -1;
  const char* end = std::from_chars(word.data(), word.data() + word.size(), number).ptr;
  const auto unit = units.find(CLI::detail::to_lower(CLI::detail::trim_copy(end)));
  if (number >= 0 && unit != units.end() && number * unit->second < 9e18) return number * unit->second;
  throw CLI::ValidationError(flag, "expected an amount such as " + example + ", got '" + word + "'");
}

/// Reads `NAME=1x576`. Commas do as well, and `NAME=` is a scalar.
std::pair<std::string, Sizes> parse_shape(const std::string& word) {
  const size_t equals = word.rfind('=');
  const char* const end = word.data() + word.size();
  bool valid = equals != std::string::npos;
  Sizes sizes;
  for (const char* next = word.data() + equals + 1; valid && next != end;) {
    if (!sizes.empty()) valid = std::string_view("xX,").find(*next++) != std::string_view::npos;
    const auto [after, error] = std::from_chars(next, end, sizes.emplace_back());
    valid = valid && error == std::errc() && sizes.back() >= 0;
    next = after;
  }
  if (!valid) throw CLI::ValidationError("--shape", "expected NAME=1x576, got '" + word + "'");
  return {word.substr(0, equals), sizes};
}

std::string check_device(const std::string& name) {
  const size_t colon = std::min(name.find(':'), name.size());
  const std::string kind = name.substr(0, colon);
  const bool numbered =
      colon + 1 < name.size() && name.find_first_not_of("0123456789", colon + 1) == std::string::npos;
  const bool valid =
      name == "cpu" || ((kind == "cuda" || kind == "opencl") && (colon == name.size() || numbered));
  return valid ? "" : "expected cpu, cuda[:N] or opencl[:N], got '" + name + "'";
}

/// A result must not replace the file that it is made from. Only a `.tg` file may be imported over itself.
void refuse_overwriting(const Arguments& given) {
  for (const std::filesystem::path source : given.paths) {
    if (given.command == import_model && source.extension() == ".tg") continue;
    for (const std::string& result : {given.output_file, given.state_file, given.trace_file, given.html_file,
                                      given.record_file, given.dot_file.value_or("")}) {
      if (std::error_code missing; std::filesystem::equivalent(source, result, missing))
        throw UsageError("writing " + result + " would replace the model: choose another name");
    }
  }
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", std::string("tickgraph ") + tg_version());
    app_.require_subcommand(0, 1);
    app_.footer(
        "MODEL is a .tg, ONNX or SameDiff file, or the folder of an exported decoder.\n"
        "`tickgraph COMMAND --help` lists a command's flags.\n"
        "The exit status is 0 for success, 1 if the model, an input or a run failed, and 2 for wrong usage.");
    app_.failure_message([](const CLI::App*, const CLI::Error& error) {
      const std::string name = "tickgraph: ";
      const std::string what = detail::printable(error.what());
      return (what.starts_with(name) ? what : name + what) + "\nRun with --help for the usage.\n";
    });
    add_common_flags(app_, "");
    add_model_commands();
    add_measuring_commands();
    add_comparing_commands();
    command("devices", "List the devices, and what is missing for the others", list_devices);
    for (CLI::App* each : app_.get_subcommands({})) add_common_flags(*each, "Common flags");
  }

  std::variant<Arguments, ExitStatus> parse(int count, char** words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kSuccess : kWrongUsage;
    }
    refuse_overwriting(to_);
    if (to_.command) return std::move(to_);
    std::cerr << app_.help();
    return kWrongUsage;
  }

 private:
  CLI::App& command(const char* name, const char* summary, ExitStatus (*function)(const Arguments&)) {
    return *app_.add_subcommand(name, summary)->footer("")->callback([this, function] {
      to_.command = function;
    });
  }

  CLI::App& model_command(const char* name, const char* summary, ExitStatus (*function)(const Arguments&)) {
    CLI::App& app = command(name, summary, function);
    option(app, "MODEL", "", "A .tg, ONNX or SameDiff file, or a decoder's folder",
           [this](const std::string& path) { to_.paths = {path}; })
        ->required();
    return app;
  }

  static CLI::Option* option(CLI::App& app, const char* flag, const char* value, const char* help,
                             const std::function<void(const std::string&)>& take) {
    return app.add_option_function<std::string>(flag, take, help)->type_name(value);
  }

  /// The value is the position of the word among `words`.
  static CLI::Option* choice(CLI::App& app, const char* flag, const std::vector<std::string>& words,
                             const char* help, int32_t& value) {
    const auto take = [words, &value](const std::string& word) {
      value = static_cast<int32_t>(std::ranges::find(words, word) - words.begin());
    };
    return option(app, flag, CLI::detail::join(words, "|").c_str(), help, take)
        ->check(CLI::IsMember(words).description(""));
  }

  static CLI::Option* count(CLI::App& app, const char* flag, int64_t least, const char* help,
                            const std::function<void(int64_t)>& take) {
    return app.add_option_function<int64_t>(flag, take, help)
        ->type_name("N")
        ->check(CLI::Range(least, int64_t{INT32_MAX}).description(""));
  }

  /// An empty `group` hides them from the help.
  void add_common_flags(CLI::App& app, const char* group) {
    const auto memory_limit = [this](const std::string& word) {
      const Units units{{"", 1},         {"b", 1},        {"kb", 1e3},    {"mb", 1e6},   {"gb", 1e9},
                        {"tb", 1e12},    {"k", 0x1p10},   {"m", 0x1p20},  {"g", 0x1p30}, {"kib", 0x1p10},
                        {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}};
      // To the library 0 means no limit, here and for the timeout.
      to_.session.memory_limit =
          static_cast<uint64_t>(std::max(1.0, parse_quantity("--memory-limit", word, units, "512MiB")));
    };
    const auto timeout = [this](const std::string& word) {
      const Units units{{"ns", 1},  {"us", 1e3}, {"µs", 1e3},   {"ms", 1e6},  {"", 1e9},
                        {"s", 1e9}, {"m", 6e10}, {"min", 6e10}, {"h", 3.6e12}};
      to_.timeout = std::chrono::nanoseconds(
          std::llround(std::max(1.0, parse_quantity("--timeout", word, units, "2s or 50ms"))));
    };
    for (CLI::Option* flag :
         {app.add_option("--device", to_.session.device, "cpu (the default), cuda[:N] or opencl[:N]")
              ->type_name("NAME")
              ->check(check_device),
          count(app, "--threads", 1, "CPU threads, or all (default 1)",
                [this](int64_t n) { to_.session.threads = static_cast<int>(n); })
              ->transform([](const std::string& word) {
                return word == "all" ? std::to_string(core_count()) : word;
              }),
          app.add_flag_callback(
              "--no-optimize", [this] { to_.session.optimize = false; }, "Fuse nothing"),
          app.add_flag_callback(
              "--copy-weights", [this] { to_.load.copy_weights = true; },
              "Read the model's files into memory instead of mapping them"),
          option(app, "--memory-limit", "SIZE", "The most to take from the device, as 512MiB", memory_limit),
          option(app, "--timeout", "TIME", "The longest that one run may take, as 2s", timeout),
          choice(app, "--precision", {"fp32", "tf32", "fp16", "bf16"}, "Of large matmuls and convolutions",
                 to_.session.precision),
          choice(app, "--control", {"auto", "host", "conditional", "persistent"},
                 "How a GPU runs branches and loops", to_.session.control),
          app.add_flag_callback(
              "--json", [this] { to_.json = true; }, "Print JSON, and nothing else, to standard output"),
          app.add_flag_function(
              "-v,--verbose", [this](int64_t n) { to_.verbosity += static_cast<int>(n); },
              "Log to standard error; twice for more")})
      flag->group(group);
  }

  void add_input_flags(CLI::App& app) {
    app.add_option("-i,--input", to_.inputs,
                   "NAME=FILE (.npy, .npz or .pb), NAME=LITERAL, FILE.npz or a folder")
        ->type_name("INPUT");
    const auto shapes = [this](const std::vector<std::string>& words) {
      for (const std::string& word : words) to_.shapes.push_back(parse_shape(word));
    };
    app.add_option_function<std::vector<std::string>>("--shape", shapes,
                                                      "The shape of an input that is random or one literal")
        ->type_name("NAME=1x576");
  }

  void add_rows_flag(CLI::App& app) {
    count(app, "--rows", 0, "Rows in each table (default 20); 0 shows all, with whole names",
          [this](int64_t n) { to_.rows = n; });
  }

  void add_model_commands() {
    CLI::App& import = model_command("import", "Convert a model to a .tg file", import_model);
    import.add_option("-o", to_.output_file, "The file to write")->type_name("FILE.tg")->required();

    CLI::App& inspect = model_command(
        "inspect", "Show a model's inputs, outputs, ops, weights and memory plan", inspect_model);
    add_input_flags(inspect);
    add_rows_flag(inspect);
    option(inspect, "--dot", "[FILE]", "Draw the graph for Graphviz instead",
           [this](const std::string& file) { to_.dot_file = file; })
        ->expected(0, 1);

    CLI::App& run = model_command("run", "Run a model once", run_model);
    add_input_flags(run);
    run.add_option("--output", to_.outputs,
                   "A value to give instead of the outputs; NAME@3 is that of trip 3")
        ->type_name("NAME")
        ->allow_extra_args(false);
    run.add_option("-o", to_.output_file, "Save the results")->type_name("FILE.npz");
    run.add_option("--state", to_.state_file, "Save every node's state, also if the run fails")
        ->type_name("FILE.json");
    run.add_flag("--profile", to_.session.profile, "Put times in the node states");
    run.add_flag("--check-finite", to_.check_finite, "Stop at the first node to make a NaN or an infinity");
  }

  void add_measuring_commands() {
    CLI::App& profile =
        model_command("profile", "Show where the time goes, and which way the branches went", profile_model);
    CLI::App& bench = model_command("bench", "Time warm runs, from call to result", bench_model);
    for (CLI::App* app : {&profile, &bench}) {
      add_input_flags(*app);
      count(*app, "--runs", 1, "Measured runs of each input (default: a second's worth)",
            [this](int64_t n) { to_.runs = n; });
      count(*app, "--warmup", 0, "Runs of each input before those (default: up to 50)",
            [this](int64_t n) { to_.warmup = n; });
    }
    const std::map<std::string, tg_format> tables{{"layer", TG_FORMAT_TEXT},
                                                  {"node", TG_FORMAT_TEXT_BY_NODE},
                                                  {"op", TG_FORMAT_TEXT_BY_OP},
                                                  {"scope", TG_FORMAT_TEXT_BY_SCOPE}};
    option(profile, "--by", "layer|node|op|scope",
           "What the table's rows are; layer sums the same node of each layer",
           [this, tables](const std::string& word) { to_.table = tables.at(word); })
        ->check(CLI::IsMember(tables).description(""));
    profile.add_flag_callback(
        "--no-roofline", [this] { to_.roofline = false; },
        "Do not measure the device's best rates afterwards");
    add_rows_flag(profile);
    profile.add_option("--trace", to_.trace_file, "Write a timeline for Perfetto")->type_name("FILE.json");
    profile.add_option("--html", to_.html_file, "Write one offline page with the graph, table and timeline")
        ->type_name("FILE.html");
    profile.add_option("--record", to_.record_file, "Write a run record, for diff")->type_name("FILE.tgrun");
  }

  void add_comparing_commands() {
    CLI::App& check =
        command("check", "Compare results with the expected ones, or with another device's", check_models);
    check
        .add_option("DIR", to_.paths,
                    "A folder in ONNX's test layout, a folder of those or, with --against, a model")
        ->type_name("")
        ->required();
    check
        .add_option("--against", to_.against,
                    "Expect this device's unfused results, and show each node's error")
        ->type_name("DEVICE")
        ->check(check_device);
    add_input_flags(check);
    add_rows_flag(check);
    option(check, "--rtol", "X", "Relative tolerance (default 1e-3)", [this](const std::string& word) {
      to_.tolerance.rtol = parse_quantity("--rtol", word, {{"", 1}}, "1e-3");
    });
    option(check, "--atol", "X", "Absolute tolerance (default 1e-4)", [this](const std::string& word) {
      to_.tolerance.atol = parse_quantity("--atol", word, {{"", 1}}, "1e-4");
    });

    CLI::App& diff = command("diff", "Show what changed between two run records", diff_records);
    diff.add_option("RECORDS", to_.paths, "BEFORE.tgrun AFTER.tgrun")->type_name("")->expected(2)->required();
    option(diff, "--fail-over", "10%", "Fail if the median run is this much slower",
           [this](const std::string& word) {
             to_.fail_over = parse_quantity("--fail-over", word, {{"%", 0.01}}, "10%");
           });
    add_rows_flag(diff);
    diff.add_option("--html", to_.html_file, "Write one offline page, coloured by what changed")
        ->type_name("FILE.html");
  }

  CLI::App app_{"Runs graphs that branch and loop, and tells you what each node did.", "tickgraph"};
  Arguments to_;
};

}  // namespace

std::variant<Arguments, ExitStatus> parse_command_line(int count, char** words) {
  return CommandLine().parse(count, words);
}

}  // namespace tickgraph::cli
