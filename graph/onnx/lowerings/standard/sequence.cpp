#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/movement/sequence.h>

namespace tickgraph::onnx_import {
namespace {

Term split_to_sequence(const Call& call) {
  return emit(op::SequenceSplit{call.integer("axis", 0), call.flag("keepdims", true)}, call.inputs());
}

Term concat_from_sequence(const Call& call) {
  return emit(op::SequenceConcat{call.integer("axis"), call.flag("new_axis")}, call.inputs());
}

Term empty_sequence(const Call& call) {
  const Term sequence = same_as<op::SequenceMake>(call);
  call.builder().info(sequence.id()).declared = {.type = call.data_type("dtype", DataType::Float32),
                                                 .sequence = true};
  return sequence;
}

Term optional(const Call& call) {
  // An empty optional needs no type here.
  call.ignore({"type"});
  return call.optional(0) ? call.input(0) : Term(call.builder(), call.builder().add(op::OptionalNone{}, {}));
}

Term has_element(const Call& call) {
  return call.optional(0) ? same_as<op::OptionalHas>(call) : call.constant(Tensor::scalar(false));
}

constexpr ImportRule kSequenceLowerings[] = {
    {"ConcatFromSequence", concat_from_sequence},
    {"Optional", optional},
    {"OptionalGetElement", same_as<op::OptionalGet>},
    {"OptionalHasElement", has_element},
    {"SequenceAt", same_as<op::SequenceAt>},
    {"SequenceConstruct", same_as<op::SequenceMake>},
    {"SequenceEmpty", empty_sequence},
    {"SequenceErase", same_as<op::SequenceErase>},
    {"SequenceInsert", same_as<op::SequenceInsert>},
    {"SequenceLength", same_as<op::SequenceLength>},
    {"SplitToSequence", split_to_sequence},
};

}  // namespace

ImportRules sequence_lowerings() { return kSequenceLowerings; }

}  // namespace tickgraph::onnx_import
