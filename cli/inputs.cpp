#include "inputs.h"

#include <cmath>
#include <cstring>
#include <map>
#include <random>

#include "json.h"
#include "terminal.h"
#include "value_files.h"

namespace tickgraph::cli {
namespace {

namespace fs = std::filesystem;

bool is_float(tg_type type) {
  return std::string_view(tg_type_name(type)).find("float") != std::string_view::npos;
}
bool is_folder(const Path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

/// Throws if more than the rounding of a float would be lost.
Value converted(const Value& tensor, tg_type type) {
  const tg_type from = tensor.type();
  if (from == type || type == TG_UNDEFINED) return tensor;
  const std::string mismatch = join("expected ", tg_type_name(type), ", got ", tg_type_name(from));
  if (from == TG_STRING || type == TG_STRING) fail(mismatch);
  Value result = cast(tensor, type);
  const std::vector<double> before = cast(tensor, TG_FLOAT64).to_vector<double>();
  const std::vector<double> after = cast(result, TG_FLOAT64).to_vector<double>();
  const bool may_round = is_float(from) && is_float(type) && tg_type_size(type) > 1;
  for (size_t i = 0; i < before.size(); ++i) {
    if (before[i] == after[i] || (std::isnan(before[i]) && std::isnan(after[i])) ||
        (may_round && std::isfinite(after[i])))
      continue;
    fail(mismatch, ", and converting would change ", before[i], " to ", after[i]);
  }
  // Doubles cannot tell large integers apart.
  if (!is_float(from) && !compare(cast(result, from), tensor).empty())
    fail(mismatch, ", and converting would round an integer");
  return result;
}

/// Gives a file's value the kind and type that the port declares, and says so.
Value fitted(const Value& value, const Port& port) {
  if (value.kind() == TG_VALUE_NONE) return value;
  const bool sequence = value.kind() == TG_VALUE_SEQUENCE;
  std::vector<Value> tensors;
  for (size_t i = 0; i < (sequence ? value.size() : 1); ++i) {
    const Value given = sequence ? value.item(i) : value;
    tensors.push_back(converted(given, port.type));
    if (i == 0 && given.type() != tensors[0].type())
      note(join("input '", port.name, "' was converted from ", tg_type_name(given.type()), " to ",
                tg_type_name(port.type)));
  }
  return sequence ? Value::sequence(tensors) : tensors.front();
}

Value filled(const Value& scalar, const Sizes& shape) {
  const bool strings = scalar.type() == TG_STRING;
  Value result = Value::zeros(strings ? TG_UINT8 : scalar.type(), shape);
  if (strings) return Value::strings(shape, std::vector(result.size(), std::string(scalar.string(0))));
  const tg_tensor from = scalar.tensor();
  char* const to = static_cast<char*>(result.tensor().data);
  const size_t size = tg_type_size(from.type);
  for (size_t i = 0, count = result.size(); i < count; ++i) std::memcpy(to + i * size, from.data, size);
  return result;
}

/// Floats from 0 to 1, which suit logarithms and roots, and integers 0 or 1, which suit indices and masks.
Value random_tensor(tg_type type, const Sizes& shape, std::mt19937& random) {
  Value reals = Value::zeros(TG_FLOAT32, shape);
  const float scale = is_float(type) ? 0x1p-24F : 1;
  const int shift = is_float(type) ? 8 : 31;
  std::generate_n(reals.data<float>(), reals.size(),
                  [&] { return static_cast<float>(random() >> shift) * scale; });
  return cast(reals, type);
}

class InputCollector {
 public:
  InputCollector(const Model& model, const Arguments& arguments) : ports_(model.inputs()) {
    for (const Port& port : ports_)
      if (!port.has_default && !port.optional) required_.push_back(port);
    for (const auto& [name, shape] : arguments.shapes) {
      shapes_[name] = shape;
      learn_labels(port_named(name), shape);
    }
    for (const std::string& argument : arguments.inputs) add(argument);
  }

  InputSets finish(Missing missing) && {
    if (result_.sets.empty()) result_.sets.emplace_back();
    for (Inputs& set : result_.sets) {
      for (const NamedValue& input : common_) put(set, input);
      for (NamedValue& input : set) {
        const Port& port = port_named(input.name);
        input.value = about("input '" + port.name + "'", [&] { return fitted(input.value, port); });
        if (input.value.kind() == TG_VALUE_TENSOR) learn_labels(port, input.value.shape());
      }
      for (const auto& [name, text] : literals_)
        put(set, {name, about("input '" + name + "'", [&] { return literal(port_named(name), text); })});
      if (missing == Missing::Invent) invent(set);
    }
    return std::move(result_);
  }

 private:
  /// A later value for a name replaces an earlier one.
  static void put(Inputs& set, NamedValue input) {
    std::erase_if(set, [&](const NamedValue& other) { return other.name == input.name; });
    set.push_back(std::move(input));
  }

  const Port& port_named(const std::string& name) const {
    if (const Port* port = find_port(ports_, name)) return *port;
    fail("the model has no input named '", name, "'; its inputs are ", port_names(ports_));
  }
  const Port* sole_port() const { return required_.size() == 1 ? required_.data() : nullptr; }

  void add(const std::string& argument) {
    // Names and paths may both hold an equals sign.
    size_t equals = argument.rfind('=');
    while (equals != std::string::npos && !find_port(ports_, argument.substr(0, equals)))
      equals = equals == 0 ? std::string::npos : argument.rfind('=', equals - 1);
    if (equals != std::string::npos)
      return add_named(port_named(argument.substr(0, equals)), argument.substr(equals + 1));
    if (is_folder(argument)) return add_folder(argument);
    if (!is_present(argument) && argument.find('=') != std::string::npos)
      port_named(argument.substr(0, argument.find('=')));
    for (NamedValue& input : read_values(argument, ports_, sole_port())) add_value(std::move(input));
  }

  void add_named(const Port& port, const std::string& text) {
    const bool file =
        has_value_extension(text) || (port.type != TG_STRING && !parse_literal(text) && is_present(text));
    if (file) return add_value({port.name, read_value(text, port).value});
    literals_[port.name] = text;
  }

  void add_value(NamedValue input) {
    literals_.erase(input.name);
    put(common_, std::move(input));
  }

  void add_folder(const Path& folder) {
    const auto add_set = [&](const Path& source, Inputs set) {
      if (set.empty()) return;
      result_.sets.push_back(std::move(set));
      result_.sources.push_back(source);
    };
    const size_t before = result_.sets.size();
    add_set(folder, read_numbered_values(folder, "input", ports_));
    if (result_.sets.size() > before) return;
    for (const Path& entry : list_folder(folder)) {
      if (is_folder(entry))
        add_set(entry, read_numbered_values(entry, "input", ports_));
      else if (has_value_extension(entry))
        add_set(entry, read_values(entry, ports_, sole_port()));
    }
    if (result_.sets.size() == before)
      fail(folder.string(), " holds no .npy, .npz or .pb files, and no folders with input_0.pb");
  }

  void learn_labels(const Port& port, const Sizes& shape) {
    for (size_t axis = 0; axis < port.labels.size() && shape.size() == port.labels.size(); ++axis)
      if (!port.labels[axis].empty()) labels_[port.labels[axis]] = shape[axis];
  }

  /// A dynamic axis is as long as a known one with the same label, or else 1.
  Sizes shape_for(const Port& port) const {
    if (const auto given = shapes_.find(port.name); given != shapes_.end()) return given->second;
    Sizes shape = port.shape.value_or(Sizes());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto known = labels_.find(port.labels[axis]);
      if (shape[axis] < 0) shape[axis] = known == labels_.end() ? 1 : known->second;
    }
    return shape;
  }

  Value literal(const Port& port, const std::string& text) const {
    if (port.optional && (text == "none" || text == "None" || text == "null")) return Value::none();
    if (port.sequence && text == "[]") return Value::sequence({});
    Value value = parse_literal(text);
    if (port.type == TG_STRING && (!value || value.type() != TG_STRING)) value = Value::strings({}, {text});
    if (!value)
      fail('\'', text, "' is neither a file nor a literal such as 3, 0.5, true or [[1, 2], [3, 4]]");
    value = converted(is_float(port.type) && value.type() != TG_STRING ? cast(value, TG_FLOAT64) : value,
                      port.type);
    return value.shape().empty() ? filled(value, shape_for(port)) : value;
  }

  void invent(Inputs& set) {
    std::string invented;
    for (const Port& port : ports_) {
      const bool wanted = shapes_.contains(port.name) || find_port(required_, port.name);
      if (!wanted || std::ranges::count(set, port.name, &NamedValue::name) > 0) continue;
      const Value tensor = about("input '" + port.name + "'", [&] {
        return random_tensor(port.type == TG_UNDEFINED ? TG_FLOAT32 : port.type, shape_for(port), random_);
      });
      invented += join(invented.empty() ? "'" : ", '", port.name, "' ", type_text(tensor));
      set.push_back({port.name, port.sequence ? Value::sequence({tensor}) : tensor});
    }
    if (!invented.empty() && !std::exchange(result_.invented, true))
      note("using seeded random data for " + invented);
  }

  std::vector<Port> ports_;
  std::vector<Port> required_;
  std::map<std::string, Sizes> shapes_;
  std::map<std::string, int64_t> labels_;
  /// These go into every set.
  Inputs common_;
  std::map<std::string, std::string> literals_;
  InputSets result_;
  std::mt19937 random_{1};
};

}  // namespace

const Inputs& InputSets::only() const {
  if (sets.size() > 1)
    throw UsageError(join("this command takes one set of inputs, and -i names ", sets.size()));
  return sets.front();
}

Outputs InputSets::run(Session& session, size_t index, const RunOptions& options) const {
  stop_if_interrupted();
  try {
    return session.run(sets[index], options);
  } catch (const Error& error) {
    const bool hint = invented && (error.status() == TG_RUN_FAILED || error.status() == TG_INVALID_ARGUMENT);
    throw Error(error.status(),
                join(sets.size() > 1 ? sources[index] + ": " : "", error.what(),
                     hint ? " (if the random inputs do not suit the model, give -i or --shape)" : ""));
  }
}

InputSets gather_inputs(const Model& model, const Arguments& arguments, Missing missing) {
  return InputCollector(model, arguments).finish(missing);
}

Inputs read_numbered_values(const Path& folder, const std::string& prefix, const std::vector<Port>& ports) {
  std::vector<Port> in_order = ports;
  std::ranges::stable_sort(in_order, {}, &Port::has_default);
  Inputs values;
  for (Path file; is_present(file = folder / join(prefix, '_', values.size(), ".pb"));) {
    if (values.size() == ports.size())
      fail(file.string(), " is one too many: the model's ", prefix, "s are ", port_names(ports));
    const Port& port = in_order[values.size()];
    values.push_back(read_value(file, port));
    if (!find_port(ports, values.back().name)) values.back().name = port.name;
  }
  return values;
}

RunOptions run_options(const Arguments& arguments) {
  return {.outputs = arguments.outputs, .timeout = arguments.timeout, .interrupted = interrupted};
}

}  // namespace tickgraph::cli
