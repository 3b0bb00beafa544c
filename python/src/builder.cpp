#include "builder.h"

#include "arrays.h"
#include "custom_op.h"

namespace tickgraph::python {
namespace {

Edges to_edges(Builder& builder, nb::handle numbers) {
  Edges edges;
  for (const nb::handle number : numbers) edges.push_back({&builder, nb::cast<tg_edge>(number)});
  return edges;
}

nb::list to_numbers(const Edges& edges) {
  nb::list numbers;
  for (const Edge& edge : edges) numbers.append(edge.id);
  return numbers;
}

/// An array is a tensor, a dtype is the number of its type, and anything else is one item or a list of them.
Attribute to_attribute(std::string name, nb::handle value) {
  if (is_array(value)) return {std::move(name), from_array(value, false)};
  if (PyType_Check(value.ptr()) || nb::isinstance(value, nb::module_::import_("numpy").attr("dtype")))
    return {std::move(name), to_type(value)};
  Sizes integers;
  std::vector<double> reals;
  std::vector<std::string> strings;
  const nb::tuple items = is_list(value) ? nb::tuple(value) : nb::make_tuple(value);
  for (const nb::handle item : items) {
    if (PyUnicode_Check(item.ptr()) || PyBytes_Check(item.ptr())) strings.push_back(to_text(item));
    if (int64_t integer = 0; PyIndex_Check(item.ptr()) != 0 && nb::try_cast(item, integer))
      integers.push_back(integer);
    if (double real = 0; nb::try_cast(item, real)) reals.push_back(real);
  }
  if (integers.size() == items.size()) return {std::move(name), std::move(integers)};
  if (strings.size() == items.size()) return {std::move(name), std::move(strings)};
  if (reals.size() == items.size()) return {std::move(name), std::move(reals)};
  refuse("attribute '" + name + "' must be numbers, strings, a dtype or an array");
}

tg_edge add_input(Builder& self, nb::handle name, nb::handle dtype, nb::handle sizes, const nb::list& labels,
                  nb::handle default_value) {
  Port port{to_text(name), to_type(dtype)};
  if (!sizes.is_none()) port.shape = to_sizes(sizes);
  for (const nb::handle label : labels) port.labels.push_back(to_text(label));
  return self.input(port, default_value.is_none() ? Value() : from_array(default_value, false)).id;
}

nb::list add_op(Builder& self, nb::handle op, nb::handle inputs, size_t output_count, const nb::dict& given,
                nb::handle name) {
  Attributes attributes;
  for (const auto [key, value] : given) attributes.push_back(to_attribute(to_text(key), value));
  const Edges edges = to_edges(self, inputs);
  return to_numbers(nb::hasattr(op, "compute")
                        ? self.add_many(to_custom_op(op), edges, output_count, attributes, to_text(name))
                        : self.add_many(to_text(op), edges, output_count, attributes, to_text(name)));
}

nb::list add_branch(Builder& self, tg_edge selector, size_t arm_count, nb::handle fill, nb::handle name) {
  std::vector<Builder::Arm> arms;
  arms.reserve(arm_count);
  for (size_t arm = 0; arm < arm_count; ++arm)
    arms.emplace_back([&, arm] { return to_edges(self, fill(arm)); });
  return to_numbers(self.branch({&self, selector}, arms, to_text(name)));
}

/// `inputs` and what `fill` takes and gives are as in tg_builder_loop.
nb::list add_loop(Builder& self, nb::handle inputs, nb::handle fill, nb::handle name) {
  const Edges given = to_edges(self, inputs);
  const auto body = [&](Edge trip, Edges parameters) {
    const auto carried = std::ssize(parameters);
    parameters.insert(parameters.begin(), trip);
    const Edges results = to_edges(self, fill(to_numbers(parameters)));
    const auto stacked = results.begin() + 1 + carried;
    return Trip{{results.begin() + 1, stacked}, results.front(), {stacked, results.end()}};
  };
  return to_numbers(
      self.loop(given.at(0), given.at(1), {given.begin() + 2, given.end()}, body, to_text(name)));
}

nb::dict add_call(Builder& self, const Model& model, const nb::dict& inputs, nb::handle name) {
  NamedEdges arguments;
  for (const auto [port, number] : inputs) arguments[to_text(port)] = {&self, nb::cast<tg_edge>(number)};
  nb::dict outputs;
  for (const auto& [port, edge] : self.call(model, arguments, to_text(name))) outputs[to_str(port)] = edge.id;
  return outputs;
}

}  // namespace

void bind_builder(nb::module_& module) {
  nb::class_<Builder>(module, "Builder")
      .def("__init__", [](Builder* self, nb::handle name) { new (self) Builder(to_text(name)); })
      .def("input", add_input, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none())
      .def("output",
           [](Builder& self, nb::handle name, tg_edge edge) { self.output(to_text(name), {&self, edge}); })
      .def("constant", [](Builder& self, nb::handle array,
                          tg_edge like) { return self.constant(from_array(array, false), {&self, like}).id; })
      .def("add", add_op)
      .def("branch", add_branch)
      .def("loop", add_loop)
      .def("call", add_call);
}

}  // namespace tickgraph::python
