#include <tickgraph/graph/ops/control.h>
#include <tickgraph/graph/ops/movement/sequence.h>
#include <tickgraph/graph/samediff/lowerings/lowerings.h>

// TensorArrays. Each change gives a new token, which later ops take last. Here the token is the list itself,
// as a sequence, and the handle means nothing.
namespace tickgraph::samediff {
namespace {

/// The result of a Loop over the indices. With `carried` that is the body's last value, and otherwise all of
/// them, stacked.
Term over_indices(Term indices, Term carried, const std::function<Term(Term trip, Term carried)>& body) {
  GraphBuilder& builder = indices.builder();
  GraphBuilder::Values inputs{dim(indices, 0).id(), kNone};
  if (carried) inputs.push_back(carried.id());
  const RegionId region = builder.region(inputs.size() - 1, [&](const GraphBuilder::Values& parameters) {
    return GraphBuilder::Values{kNone,
                                body({builder, parameters.front()}, {builder, parameters.back()}).id()};
  });
  return {builder, builder.add(op::Loop{}, inputs, 1, {region}).front()};
}

Term as_data(const Call& call, Term x) { return call.floats_only() ? cast(x, DataType::Float32) : x; }

Terms create(const Call& call) {
  return {call.constant(Tensor::scalar(false)), call.add(op::SequenceMake{})};
}
Term write(const Call& call) {
  return emit(op::SequenceSet{}, {call.input(3), call.input(2), call.indices(1)});
}
Term read(const Call& call) { return emit(op::SequenceAt{}, {call.input(2), call.indices(1)}); }
Term size(const Call& call) { return as_data(call, emit(op::SequenceLength{}, {call.input(1)})); }
Term stack_all(const Call& call) { return emit(op::SequenceConcat{.new_axis = true}, {call.input(1)}); }
Term split_rows(const Call& call) { return emit(op::SequenceSplit{}, {call.input(1), call.sizes(2)}); }

Term scatter_rows(const Call& call) {
  const Term indices = call.sizes(1);
  return over_indices(indices, call.input(3), [&](Term trip, Term list) {
    return emit(op::SequenceSet{}, {list, gather(call.input(2), trip), gather(indices, trip)});
  });
}

Term gather_items(const Call& call) {
  const Term indices = call.sizes(1);
  return over_indices(indices, {}, [&](Term trip, Term) {
    return emit(op::SequenceAt{}, {call.input(2), gather(indices, trip)});
  });
}

constexpr ImportRule kListLowerings[] = {
    {"create_list", create},        {"gather_list", gather_items}, {"read_list", read},
    {"scatter_list", scatter_rows}, {"size_list", size},           {"split_list", split_rows},
    {"stack_list", stack_all},      {"write_list", write},
};

}  // namespace

ImportRules list_lowerings() { return kListLowerings; }

}  // namespace tickgraph::samediff
