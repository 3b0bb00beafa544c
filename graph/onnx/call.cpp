#include <tickgraph/graph/onnx/importer.h>
#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/payload.h>

namespace tickgraph::onnx_import {
namespace {

const Attribute* find_named(const std::vector<Attribute>& attributes, std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

bool is_empty_list(const Attribute& attribute) {
  const auto is_empty = []<class T>(const T& value) {
    if constexpr (std::ranges::range<T> && !std::is_same_v<T, std::string>) return value.empty();
    return false;
  };
  return std::visit(is_empty, attribute.value);
}

}  // namespace

Call::Call(Importer& importer, const Scope& scope, const SourceNode& source, Terms inputs)
    : importer_(importer),
      scope_(scope),
      source_(source),
      inputs_(std::move(inputs)),
      read_inputs_(inputs_.size()),
      read_attributes_(source.attributes.size()) {}

int64_t Call::opset() const {
  if (scope_.function != nullptr) {
    const auto own = scope_.function->opsets.find(source_.domain);
    if (own != scope_.function->opsets.end()) return own->second;
  }
  const Opsets& opsets = importer_.model().opsets;
  if (const auto found = opsets.find(source_.domain); found != opsets.end()) return found->second;
  if (source_.domain.empty()) fail(ErrorCode::InvalidModel, "the model does not say which opset it uses");
  return 1;
}

const Terms& Call::inputs() const {
  read_inputs_.assign(inputs_.size(), true);
  return inputs_;
}

Term Call::optional(size_t index) const {
  if (index >= inputs_.size()) return {};
  read_inputs_[index] = true;
  return inputs_[index];
}

Term Call::input(size_t index) const {
  if (!optional(index)) fail(ErrorCode::InvalidModel, "input ", index, " is missing");
  return inputs_[index];
}

Term Call::list(std::string_view attribute, size_t input_index) const {
  const std::vector<int64_t> values = integers(attribute);
  return values.empty() ? optional(input_index) : ints(values);
}

const Attribute* Call::find(std::string_view name) const {
  ignore({name});
  return peek(name);
}

const Attribute* Call::peek(std::string_view name) const {
  const Attribute* attribute = find_named(source_.attributes, name);
  if (attribute == nullptr || attribute->reference.empty()) return attribute;
  if (scope_.caller == nullptr)
    fail(ErrorCode::InvalidModel, "attribute '", name, "' is a reference, outside a function");
  const Attribute* given = scope_.caller->find(attribute->reference);
  return given != nullptr ? given : find_named(scope_.function->defaults, attribute->reference);
}

ForeignAttributes Call::attributes() const {
  ForeignAttributes result;
  for (const Attribute& listed : source_.attributes) {
    const Attribute* attribute = peek(listed.name);
    if (attribute != nullptr && !attribute->graph) result.emplace_back(listed.name, find(listed.name)->value);
  }
  return result;
}

template <class T>
const T& Call::get(std::string_view name, std::string_view expected) const {
  const Attribute* attribute = find(name);
  if (attribute == nullptr) fail(ErrorCode::InvalidModel, "attribute '", name, "' is missing");
  const T* value = attribute->graph ? nullptr : std::get_if<T>(&attribute->value);
  if (value == nullptr) fail(ErrorCode::InvalidModel, "attribute '", name, "' must be ", expected);
  return *value;
}

int64_t Call::integer(std::string_view name) const { return get<int64_t>(name, "an integer"); }
int64_t Call::integer(std::string_view name, int64_t otherwise) const {
  return has(name) ? integer(name) : otherwise;
}

int64_t Call::count(std::string_view name) const {
  const int64_t value = integer(name);
  if (value < 1 || value > kMaxElements) {
    fail(ErrorCode::InvalidModel, "attribute '", name, "' is ", value, ", expected a positive size");
  }
  return value;
}

double Call::real(std::string_view name, double otherwise) const {
  if (!has(name)) return otherwise;
  const auto* whole = std::get_if<int64_t>(&find(name)->value);
  return whole != nullptr ? static_cast<double>(*whole) : get<double>(name, "a number");
}

std::string Call::string(std::string_view name, std::string_view otherwise) const {
  return has(name) ? get<std::string>(name, "a string") : std::string(otherwise);
}

std::vector<int64_t> Call::integers(std::string_view name) const {
  return has(name) ? get<std::vector<int64_t>>(name, "a list of integers") : std::vector<int64_t>();
}

std::vector<double> Call::reals(std::string_view name) const {
  return has(name) ? get<std::vector<double>>(name, "a list of floats") : std::vector<double>();
}

std::vector<std::string> Call::strings(std::string_view name) const {
  return has(name) ? get<std::vector<std::string>>(name, "a list of strings") : std::vector<std::string>();
}

void Call::name_columns(Term matrix, Tensor keys) const {
  importer_.name_columns(matrix.id(), std::move(keys));
}

Tensor Call::tensor(std::string_view name) const {
  if (const Attribute* attribute = find(name); attribute != nullptr && !attribute->graph) {
    const ForeignAttribute* value = &attribute->value;
    if (const auto* one = std::get_if<int64_t>(value)) return Tensor::scalar(*one);
    if (const auto* one = std::get_if<double>(value)) return Tensor::scalar(static_cast<float>(*one));
    if (const auto* one = std::get_if<std::string>(value)) return Tensor::scalar(*one);
    if (const auto* all = std::get_if<std::vector<int64_t>>(value)) return Tensor::vector(*all);
    if (const auto* all = std::get_if<std::vector<std::string>>(value)) return Tensor::vector(*all);
    if (const auto* all = std::get_if<std::vector<double>>(value)) {
      return Tensor::vector(std::vector<float>(all->begin(), all->end()));
    }
  }
  return get<Tensor>(name, "a tensor");
}

DataType Call::data_type(std::string_view name, DataType otherwise) const {
  const int64_t number = integer(name, 0);
  return number == 0 ? otherwise : element_type(number);
}

size_t Call::position(std::string_view name, std::initializer_list<std::string_view> names) const {
  const std::string value = string(name);
  const auto* found = std::ranges::find(names, value);
  if (found == names.end())
    fail(ErrorCode::InvalidModel, "attribute '", name, "' is '", value, "', expected one of ", names);
  return found - names.begin();
}

void Call::ignore(std::initializer_list<std::string_view> attributes) const {
  for (size_t i = 0; i < read_attributes_.size(); ++i) {
    if (std::ranges::count(attributes, source_.attributes[i].name) > 0) read_attributes_[i] = true;
  }
}

void Call::ignore_inputs(std::initializer_list<size_t> indices) const {
  for (const size_t index : indices) optional(index);
}

void Call::accept(std::string_view name, double only) const {
  if (real(name, only) != only)
    fail(ErrorCode::Unsupported, "the attribute '", name, "', unless it is ", only);
}

void Call::accept(std::string_view name, std::string_view only) const {
  if (string(name, only) != only)
    fail(ErrorCode::Unsupported, "the attribute '", name, "', unless it is '", only, "'");
}

std::vector<std::string_view> Call::unread_attributes() const {
  std::vector<std::string_view> names;
  for (size_t i = 0; i < read_attributes_.size(); ++i) {
    const Attribute* given = read_attributes_[i] ? nullptr : peek(source_.attributes[i].name);
    if (given != nullptr && !is_empty_list(*given)) names.emplace_back(source_.attributes[i].name);
  }
  return names;
}

std::vector<size_t> Call::unread_inputs() const {
  std::vector<size_t> indices;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] && !read_inputs_[i]) indices.push_back(i);
  }
  return indices;
}

GraphBuilder& Call::builder() const { return importer_.builder(); }
Term Call::constant(Tensor value) const { return {builder(), builder().constant(std::move(value))}; }
DataType Call::type(Term term) const { return importer_.facts().type(term.id()); }
bool Call::is_sequence(Term term) const { return importer_.facts().is_sequence(term.id()); }
const Node* Call::producer(Term term) const { return importer_.facts().producer(term.id()); }
Tensor Call::value(Term term) const { return importer_.facts().constant(term.id()); }

QuantizedValues& Call::quantized_values() const { return importer_.quantized_values(); }

DataType Call::known_type(Term term) const {
  const DataType result = type(term);
  if (result == DataType::Undefined) {
    fail(ErrorCode::Unsupported, "the model must declare the type of '", builder().info(term.id()).name, "'");
  }
  return result;
}

Terms Call::as(std::string_view op, Terms inputs) const {
  const Call other(importer_, scope_, source_, std::move(inputs));
  other.read_attributes_ = read_attributes_;
  Terms outputs = (*all_lowerings().at(op))(other);
  read_attributes_ = other.read_attributes_;
  return outputs;
}

const SourceGraph& Call::graph(std::string_view attribute) const {
  const Attribute* found = find(attribute);
  if (found == nullptr || !found->graph)
    fail(ErrorCode::InvalidModel, "attribute '", attribute, "' must be a graph");
  return *found->graph;
}

Terms Call::inline_graph(std::string_view attribute, const Terms& arguments) const {
  return importer_.lower_subgraph(graph(attribute), attribute, scope_, arguments);
}

void Call::report(ControlKind control, std::vector<Arm> arms) const {
  if (scope_.caller != nullptr) return;
  Origin& origin = builder().origin(builder().current_origin());
  origin.control = control;
  origin.arms = std::move(arms);
}

}  // namespace tickgraph::onnx_import
