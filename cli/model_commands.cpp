// The commands that load a model and run it at most once.

#include "inputs.h"
#include "json.h"
#include "terminal.h"
#include "value_files.h"

namespace tickgraph::cli {
namespace {

constexpr size_t kMostShown = 8;

std::string elements_text(const Value& tensor) {
  const std::string_view type = tg_type_name(tensor.type());
  const bool real = type.find("float") != std::string_view::npos;
  const Value shown = tensor.type() == TG_STRING ? tensor
                                                 : cast(tensor, real                      ? TG_FLOAT64
                                                                : type.starts_with("int") ? TG_INT64
                                                                                          : TG_UINT64);
  std::string out;
  for (size_t i = 0; i < std::min(shown.size(), kMostShown); ++i) {
    out += i == 0 ? " = " : ", ";
    switch (shown.type()) {
      case TG_STRING: out += join('\'', shown.string(i), '\''); break;
      case TG_FLOAT64: out += join(shown.data<double>()[i]); break;
      case TG_INT64: out += join(shown.data<int64_t>()[i]); break;
      default:
        out += tensor.type() != TG_BOOL ? join(shown.data<uint64_t>()[i])
               : tensor.data<bool>()[i] ? "true"
                                        : "false";
    }
  }
  return shown.size() > kMostShown ? out + ", ..." : out;
}

void print_value(const std::string& name, const Value& value) {
  if (value.kind() == TG_VALUE_TENSOR)
    return print_line(join(name, ": ", type_text(value), elements_text(value)));
  if (value.kind() == TG_VALUE_NONE) return print_line(name + ": none");
  print_line(join(name, ": a sequence of ", value.size()));
  for (size_t i = 0; i < std::min(value.size(), kMostShown); ++i)
    print_value(join("  ", name, '[', i, ']'), value.item(i));
}

}  // namespace

ExitStatus import_model(const Arguments& arguments) {
  const Model model = Model::load(arguments.paths.front(), arguments.load);
  stop_if_interrupted();
  model.save(arguments.output_file);
  if (arguments.json) {
    print(to_json({{"file", arguments.output_file}, {"nodes", uint64_t{model.node_count()}}}));
  } else {
    print_line(join("wrote ", arguments.output_file, ": ", model.node_count(),
                    model.node_count() == 1 ? " node" : " nodes"));
  }
  return kSuccess;
}

ExitStatus inspect_model(const Arguments& arguments) {
  const Model model = Model::load(arguments.paths.front(), arguments.load);
  if (arguments.dot_file) {
    const std::string dot = inspect(model, TG_FORMAT_DOT);
    arguments.dot_file->empty() ? print(dot) : write_file(*arguments.dot_file, dot);
    return kSuccess;
  }
  const tg_format format = arguments.json ? TG_FORMAT_JSON : TG_FORMAT_TEXT;
  Session session(model, arguments.session);
  // A plan comes from a run. On inputs that the user did not choose, that run may fail or never end.
  const bool chosen = !arguments.inputs.empty() || !arguments.shapes.empty();
  RunOptions options = run_options(arguments);
  if (!chosen && options.timeout.count() == 0) options.timeout = std::chrono::seconds(10);
  try {
    const InputSets inputs = gather_inputs(model, arguments, Missing::Invent);
    inputs.only();
    inputs.run(session, 0, options);
  } catch (const Error& error) {
    if (chosen || error.status() == TG_CANCELLED) throw;
    print(inspect(model, format, arguments.rows));
    note(join("there is no plan to show, since the trial run failed: ", error.what()));
    return kSuccess;
  }
  print(inspect(session, format, arguments.rows));
  return kSuccess;
}

ExitStatus run_model(const Arguments& arguments) {
  const Model model = Model::load(arguments.paths.front(), arguments.load);
  const InputSets inputs = gather_inputs(model, arguments, Missing::Refuse);
  inputs.only();
  Session session(model, arguments.session);
  if (arguments.check_finite) check_finite(session);
  const auto save_states = [&] {
    if (!arguments.state_file.empty()) write_file(arguments.state_file, states_json(session.node_states()));
  };
  Outputs outputs;
  try {
    outputs = inputs.run(session, 0, run_options(arguments));
    stop_if_interrupted();
  } catch (const Error& error) {
    complain(error.what());
    save_states();
    return kFailure;
  }
  save_states();
  if (!arguments.output_file.empty()) write_values(arguments.output_file, outputs);
  if (arguments.json) {
    print(outputs_json(outputs, arguments.output_file.empty()));
  } else {
    for (const auto& [name, value] : outputs) print_value(name, value);
  }
  return kSuccess;
}

ExitStatus list_devices(const Arguments& arguments) {
  std::vector<Fields> list;
  for (const auto& [name, description, memory_bytes, available] : devices()) {
    list.push_back({{"name", name},
                    {"available", available},
                    {"description", description},
                    {"memory_bytes", memory_bytes}});
    if (arguments.json) continue;
    constexpr size_t kNameWidth = 9;
    print_line(join(name, std::string(kNameWidth - std::min(kNameWidth, name.size()), ' '), ' ',
                    available ? "" : "not available: ", description,
                    memory_bytes > 0 ? join(", ", memory_bytes >> 20, " MiB") : ""));
  }
  if (arguments.json) print(to_json({}, "devices", list));
  return kSuccess;
}

}  // namespace tickgraph::cli
