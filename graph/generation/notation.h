#pragma once

#include <tickgraph/graph/model_builder.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/terms.h>

/// What this folder adds to graph/terms.h.
namespace tickgraph::generation {

using namespace terms;

/// As `either` and `repeat`, but each is a node with a state of its own, and holds the nodes begun inside it.
inline Terms branch_node(ModelBuilder& builder, std::string name, Term condition,
                         const std::function<Terms()>& if_true, const std::function<Terms()>& if_false) {
  return to_terms(builder, builder.branch(std::move(name), condition.id(), 2, [&](size_t arm) {
    return to_ids(arm == 1 ? if_true() : if_false());
  }));
}

/// It has no trip limit, which would count as a size, and so be compiled into the programs before the loop.
inline Terms loop_node(ModelBuilder& builder, std::string name, Term condition, Terms carried,
                       const LoopBody& body) {
  carried.insert(carried.begin(), {Term(), condition});
  return to_terms(builder, builder.loop(std::move(name), to_ids(carried), [&](const auto& parameters) {
    const Terms given = to_terms(builder, parameters);
    return to_ids(body(given.front(), {given.begin() + 1, given.end()}));
  }));
}

inline Term stored(Tensor value, Term neighbour) {
  return {neighbour.builder(), neighbour.builder().constant(std::move(value))};
}

/// A tensor of that shape, and of the type that `value` has.
template <class T>
Term filled(T value, const Ints& sizes, Term neighbour) {
  return expand(stored(Tensor::scalar(value), neighbour), sizes);
}

/// Along the last axis, which stays with a size of 1.
inline Term row_max(Term x) { return reduce(op::ReduceKind::Max, x, {-1}); }
inline Term row_min(Term x) { return reduce(op::ReduceKind::Min, x, {-1}); }
inline Term row_sum(Term x) { return reduce(op::ReduceKind::Sum, x, {-1}); }
inline Term row_argmax(Term x) { return emit(op::ArgReduce{.axis = -1, .keep_dims = true}, {x}); }
/// From each row of a matrix, the columns that the same row of `columns` lists.
inline Term from_each_row(Term x, Term columns) { return emit(op::GatherElements{1}, {x, columns}); }

/// Whether any element of a Bool tensor is true, as a scalar.
inline Term any_true(Term x) { return emit(op::Reduce{.kind = op::ReduceKind::Max}, {x}); }

}  // namespace tickgraph::generation
