#include <ranges>

#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/ops/movement/sequence.h>

namespace tickgraph::onnx_import {
namespace {

/// The arguments of `repeat`.
struct LoopParts {
  Term limit;
  Term condition;
  Terms carried;
  LoopBody body;
  /// Whether this is the loop whose trips the node's state counts.
  bool reported = true;
};

/// A loop around the user's nodes, whose lowerings may ask for the parameters' types.
Terms loop(const Call& call, const LoopParts& parts) {
  GraphBuilder& builder = call.builder();
  return repeat(builder, parts.limit, parts.condition, parts.carried, [&](Term trip, const Terms& carried) {
    if (parts.reported) call.report(ControlKind::Loop, {{"body", builder.current_region()}});
    builder.info(trip.id()).declared.type = DataType::Int64;
    for (size_t i = 0; i < carried.size(); ++i)
      builder.info(carried[i].id()).declared.type = call.type(parts.carried[i]);
    const Terms results = parts.body(trip, carried);
    // After no trips, a stack has nothing else to take its type from.
    for (const Term row : results | std::views::drop(1 + carried.size())) {
      if (!row) continue;
      const DataType type = call.type(row);
      if (type != DataType::Undefined) builder.info(row.id()).declared.type = type;
    }
    return results;
  });
}

Terms joined(Terms first, const Terms& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Terms required_inputs(const Call& call, size_t first, size_t end) {
  Terms inputs;
  for (size_t i = first; i < end; ++i) inputs.push_back(call.input(i));
  return inputs;
}

Terms branch(const Call& call) {
  GraphBuilder& builder = call.builder();
  std::vector<Arm> arms;
  for (const char* name : {"else_branch", "then_branch"}) {
    const size_t outputs = call.graph(name).outputs.size();
    if (outputs != call.output_count()) {
      fail(ErrorCode::InvalidModel, name, " has ", outputs, " outputs, expected ", call.output_count());
    }
    arms.push_back(
        {name, builder.region(0, [&](const auto&) { return to_ids(call.inline_graph(name, {})); })});
  }
  call.report(ControlKind::Branch, arms);
  return to_terms(builder, builder.add(op::Branch{}, {call.input(0).id()}, call.output_count(),
                                       {arms[0].region, arms[1].region}));
}

/// Some bodies declare the trip and the condition as vectors of one element.
Term as_declared(Term scalar, const SourceGraph& body, size_t input) {
  const bool vector = input < body.inputs.size() && body.inputs[input].declared.shape &&
                      body.inputs[input].declared.shape->size() == 1;
  return vector ? unsqueeze(scalar, {0}) : scalar;
}

Terms general_loop(const Call& call) {
  const SourceGraph& graph = call.graph("body");
  const auto body = [&](Term trip, const Terms& carried) {
    const Term going_on = call.constant(Tensor::scalar(true));
    return call.inline_graph("body",
                             joined({as_declared(trip, graph, 0), as_declared(going_on, graph, 1)}, carried));
  };
  return loop(call,
              {call.optional(0), call.optional(1), required_inputs(call, 2, call.inputs().size()), body});
}

/// An attribute with one entry for each scanned input or output, or none for zeros.
std::vector<int64_t> per_value(const Call& call, std::string_view name, size_t count) {
  std::vector<int64_t> values = call.integers(name);
  if (!values.empty() && values.size() != count) {
    fail(ErrorCode::InvalidModel, "attribute '", name, "' has ", values.size(), " entries, expected ", count);
  }
  values.resize(count);
  return values;
}

/// The first of some one-element lengths, once the others have been checked against it.
Term common_length(const Terms& lengths, const std::string& message) {
  if (lengths.size() == 1) return lengths[0];
  return checked(lengths[0], equal(stack(lengths, 0), lengths[0]), message);
}

/// x or, if that axis is empty, one entry of zeros. With no steps the body can then still be compiled, which
/// tells the shapes of its rows.
Term with_an_entry(Term x, int64_t axis) {
  return emit(op::Pad{}, {x, Ints{0, maximum(1 - dim(x, axis), 0)}.beside(x), {}, Ints{axis}.beside(x)});
}

Terms scan_once(const Call& call, const Terms& inputs) {
  const auto scanned_count = static_cast<size_t>(call.count("num_scan_inputs"));
  if (scanned_count > inputs.size()) {
    fail(ErrorCode::InvalidModel, "num_scan_inputs is ", scanned_count, ", but there are ", inputs.size(),
         " inputs");
  }
  const size_t states = inputs.size() - scanned_count;
  const std::vector<int64_t> axes = per_value(call, "scan_input_axes", scanned_count);
  const auto backwards =
      per_value(call, call.opset() < 9 ? "directions" : "scan_input_directions", scanned_count);
  Terms lengths;
  Terms scanned;
  for (size_t i = 0; i < scanned_count; ++i) {
    lengths.push_back(squeeze(dim(inputs[states + i], axes[i]), {0}));
    scanned.push_back(with_an_entry(inputs[states + i], axes[i]));
  }

  const auto body = [&](Term trip, Terms arguments) {
    for (size_t i = 0; i < scanned_count; ++i) {
      arguments.push_back(gather(scanned[i], backwards[i] != 0 ? -1 - trip : trip, axes[i]));
    }
    return joined({Term()}, call.inline_graph("body", arguments));
  };
  const Term limit = common_length(lengths, "the scanned inputs differ in length");
  Terms outputs = loop(call, {limit, {}, Terms(inputs.begin(), inputs.begin() + states), body});

  const std::vector<int64_t> output_axes = per_value(call, "scan_output_axes", outputs.size() - states);
  const std::vector<int64_t> reversed = per_value(call, "scan_output_directions", outputs.size() - states);
  for (size_t i = 0; i < output_axes.size(); ++i) {
    Term& output = outputs[states + i];
    output = move_first_axis(reversed[i] != 0 ? reverse(output, 0) : output, output_axes[i]);
  }
  return outputs;
}

Terms scan(const Call& call) {
  if (call.opset() >= 9) return scan_once(call, required_inputs(call, 0, call.inputs().size()));
  // Opset 8 gives every input and output a batch axis.
  if (call.optional(0)) fail(ErrorCode::Unsupported, "the sequence_lens input of opset 8");
  const auto each_batch = [&](Term batch, const Terms&) {
    Terms inputs = required_inputs(call, 1, call.inputs().size());
    for (Term& input : inputs) input = gather(input, batch);
    return joined({Term()}, scan_once(call, inputs));
  };
  return loop(call, {.limit = squeeze(dim(call.input(1), 0), {0}), .body = each_batch, .reported = false});
}

/// Whether an input of SequenceMap is mapped over, or handed to each trip whole.
bool is_mapped(const Call& call, size_t input) { return input == 0 || call.is_sequence(call.input(input)); }

Terms sequence_map(const Call& call) {
  Terms lengths;
  for (size_t i = 0; i < std::max<size_t>(call.inputs().size(), 1); ++i) {
    if (is_mapped(call, i)) lengths.push_back(emit(op::SequenceLength{}, {call.input(i)}));
  }
  Terms empties(call.graph("body").outputs.size());
  for (Term& empty : empties) empty = {call.builder(), call.builder().add(op::SequenceMake{}, {})};
  const auto body = [&](Term trip, const Terms& sequences) {
    Terms arguments = call.inputs();
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (is_mapped(call, i)) arguments[i] = emit(op::SequenceAt{}, {arguments[i], trip});
    }
    Terms items = call.inline_graph("body", arguments);
    for (size_t i = 0; i < items.size(); ++i) items[i] = emit(op::SequenceInsert{}, {sequences[i], items[i]});
    return joined({Term()}, items);
  };
  return loop(call, {common_length(lengths, "the sequences differ in length"), {}, empties, body});
}

constexpr ImportRule kControlLowerings[] = {
    {"If", branch},
    {"Loop", general_loop},
    {"Scan", scan},
    {"SequenceMap", sequence_map},
};

}  // namespace

ImportRules control_lowerings() { return kControlLowerings; }

}  // namespace tickgraph::onnx_import
