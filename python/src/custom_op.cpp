#include "custom_op.h"

#include <cstring>

#include "arrays.h"

namespace tickgraph::python {
namespace {

/// Python may keep what it is given, so it never sees the run's own memory.
nb::object copy_of(const tg_tensor& tensor) { return array_view(tensor, nullptr, nb::none()).attr("copy")(); }

nb::object to_python(const tg_attribute& attribute) {
  if (attribute.tensor != nullptr) return copy_of(*attribute.tensor);
  nb::list items;
  for (size_t i = 0; i < attribute.count; ++i) {
    if (attribute.integers != nullptr) items.append(attribute.integers[i]);
    if (attribute.reals != nullptr) items.append(attribute.reals[i]);
    if (attribute.strings != nullptr)
      items.append(to_str({attribute.strings[i].data, attribute.strings[i].length}));
  }
  return items;
}

/// Calls `function(inputs, attributes)`, and checks that it gives one result for each output.
template <class Convert>
nb::list results_of(nb::handle function, const OpCall& call, const Convert& convert) {
  nb::list inputs;
  for (size_t i = 0; i < call.input_count(); ++i)
    inputs.append(call.input(i).type == TG_UNDEFINED ? nb::none() : convert(call.input(i)));
  nb::dict attributes;
  for (size_t i = 0; i < call.raw().attribute_count; ++i)
    attributes[to_str(call.raw().attributes[i].name)] = to_python(call.raw().attributes[i]);
  const nb::object results = function(inputs, attributes);
  if (!is_list(results) || nb::len(results) != call.output_count())
    refuse("the op must give a list of " + std::to_string(call.output_count()) + ", one for each output");
  return nb::list(results);
}

void infer(nb::handle definition, const OpCall& call) {
  const nb::list results = results_of(definition.attr("infer"), call, [](const tg_tensor& input) {
    return nb::object(nb::make_tuple(dtype_of(input.type), to_tuple(shape_of(input))));
  });
  for (size_t i = 0; i < call.output_count(); ++i) {
    const nb::object result = results[i];
    call.set_output(i, to_type(result[0]), to_sizes(result[1]));
  }
}

void compute(nb::handle definition, const OpCall& call) {
  const nb::list results = results_of(definition.attr("compute"), call, copy_of);
  const nb::object as_array = nb::module_::import_("numpy").attr("asarray");
  for (size_t i = 0; i < call.output_count(); ++i) {
    const tg_tensor& output = call.output(i);
    const Value result = from_array(as_array(results[i]), false);
    if (result.type() != output.type || result.shape() != shape_of(output)) {
      refuse("output " + std::to_string(i) + " must be " + tg_type_name(output.type) + " of shape " +
             to_text(nb::repr(to_tuple(shape_of(output)))) + ", as the shape rule says");
    }
    if (result.size() != 0)
      std::memcpy(output.data, result.tensor().data, result.size() * tg_type_size(output.type));
  }
}

CustomOp::Function calling(void (*function)(nb::handle, const OpCall&),
                           std::shared_ptr<PyObject> definition) {
  return [function, definition = std::move(definition)](const OpCall& call) {
    const GilHeld gil;
    try {
      function(definition.get(), call);
    } catch (nb::python_error& error) {
      const std::string message = error.what();
      // Left pending, a KeyboardInterrupt is what the run raises.
      if (!error.matches(PyExc_Exception)) error.restore();
      throw Error(TG_RUN_FAILED, message);
    }
  };
}

}  // namespace

CustomOp to_custom_op(nb::handle definition) {
  const std::shared_ptr<PyObject> kept(definition.inc_ref().ptr(), release_object);
  return {to_text(definition.attr("domain")), to_text(definition.attr("name")), calling(infer, kept),
          calling(compute, kept)};
}

}  // namespace tickgraph::python
