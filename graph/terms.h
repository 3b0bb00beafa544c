#pragma once

#include <functional>
#include <initializer_list>
#include <vector>

#include <tickgraph/graph/builder.h>
#include <tickgraph/graph/ops/math/reduction.h>

/// Notation for lowerings: each function adds core nodes. None needs to know a rank or a type, because
/// sizes are computed in the graph, where they cost nothing at run time. A size is an Int64 vector.
namespace tickgraph::terms {

/// A value of the graph being built, or one that is left out.
class Term {
 public:
  Term() = default;
  Term(GraphBuilder& builder, ValueId id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return id_ != kNone; }
  ValueId id() const { return id_; }
  GraphBuilder& builder() const { return *builder_; }

 private:
  GraphBuilder* builder_ = nullptr;
  ValueId id_ = kNone;
};
using Terms = std::vector<Term>;

Terms to_terms(GraphBuilder& builder, const std::vector<ValueId>& ids);
std::vector<ValueId> to_ids(const Terms& terms);

/// A term, or a number that takes the type of the term beside it.
struct Number {
  Number(Term of_graph) : term(of_graph) {}
  Number(double known) : value(known) {}
  Term like(Term other) const;

  Term term;
  double value = 0;
};

/// An Int64 vector, written as integers and vectors in a row: `{shape(x, 0, 2), -1}`.
class Ints {
 public:
  struct Part {
    Part(Term vector) : term(vector) {}
    Part(int64_t known) : value(known) {}
    Term term;
    int64_t value = 0;
  };

  Ints(std::initializer_list<Part> parts) : parts_(parts) {}
  Ints(Term vector) : parts_{vector} {}
  Ints(const std::vector<int64_t>& values) : parts_(values.begin(), values.end()) {}
  /// Adds it to the graph that holds `neighbour`.
  Term beside(Term neighbour) const;

 private:
  std::vector<Part> parts_;
};

/// The first input must be present.
Term emit(Op op, const Terms& inputs);
Terms emit(Op op, const Terms& inputs, size_t outputs);
/// Only the chosen side runs.
Terms either(Term condition, const std::function<Terms()>& if_true, const std::function<Terms()>& if_false);
/// A core Loop. The limit and the condition may be left out. From the trip and the carried values, the body
/// gives (condition?, carried..., stacked...).
using LoopBody = std::function<Terms(Term trip, const Terms& carried)>;
Terms repeat(GraphBuilder& builder, Term limit, Term condition, const Terms& carried, const LoopBody& body);
/// x, once a run has checked that the condition holds throughout.
Term checked(Term x, Term condition, std::string message);

Term elementwise(ScalarOp function, Term x);
Term elementwise(ScalarOp function, Number a, Number b);
Term operator-(Term x);
Term operator+(Number a, Number b);
Term operator-(Number a, Number b);
Term operator*(Number a, Number b);
Term operator/(Number a, Number b);
Term operator&(Term a, Term b);
Term operator|(Term a, Term b);
Term operator~(Term x);
Term less(Number a, Number b);
Term less_equal(Number a, Number b);
Term equal(Number a, Number b);
Term minimum(Number a, Number b);
Term maximum(Number a, Number b);
Term clamp(Term x, Number low, Number high);
/// At least one of the choices is a term.
Term select(Term condition, Number if_true, Number if_false);
Term sqrt(Term x);
Term exp(Term x);
Term log(Term x);
Term tanh(Term x);
Term abs(Term x);
Term floor(Term x);
Term sigmoid(Term x);
/// These pass x on if the other is left out or has no effect.
Term plus(Term x, Term other);
Term times(Term x, double factor);

Term literal(double value, Term like);
Term cast(Term x, DataType type);
Term cast_like(Term x, Term like);

Term shape(Term x, int64_t start = 0, int64_t end = INT64_MAX);
Term dim(Term x, int64_t axis);
Term rank(Term x);
/// The product of the sizes from `start` to `end`.
Term extent(Term x, int64_t start = 0, int64_t end = INT64_MAX);
/// The Int64 numbers from 0 up to a size.
Term iota(Term count);
/// The numbers of the axes of x from `first` on.
Term axes_from(Term x, int64_t first);

/// A 0 is a size like any other.
Term reshape(Term x, const Ints& sizes);
Term expand(Term x, const Ints& sizes);
Term squeeze(Term x, const Ints& axes);
Term unsqueeze(Term x, const Ints& axes);
Term transpose(Term x, std::vector<int64_t> perm);
Term swap_axes(Term x, int64_t a, int64_t b);
/// Takes the first axis out and puts it where it is axis `to` of the result.
Term move_first_axis(Term x, int64_t to);
Term move_axis_first(Term x, int64_t from);
/// Appends axes of size 1 to `part`, so that its first axis meets `axis` of x when they broadcast.
Term aligned(Term part, Term x, int64_t axis);
/// The numbers from 0 along an axis of x, ready to broadcast with it.
Term positions(Term x, int64_t axis);
Term slice(Term x, int64_t axis, const Ints& start, const Ints& end, int64_t step = 1);
/// Entry `index` along an axis, which is removed.
Term pick(Term x, int64_t axis, int64_t index);
Term reverse(Term x, int64_t axis);
Term concat(const Terms& parts, int64_t axis);
Term stack(Terms parts, int64_t axis);
Terms split(Term x, int64_t axis, size_t equal_parts);
Term gather(Term x, Term indices, int64_t axis = 0);
Term matmul(Term a, Term b);
Term reduce(op::ReduceKind kind, Term x, const Ints& axes, bool keep_dims = true);

}  // namespace tickgraph::terms
