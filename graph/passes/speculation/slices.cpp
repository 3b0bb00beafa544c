#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/passes/speculation/slice_at.h>
#include <tickgraph/graph/passes/speculation/speculation.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph {
namespace {

/// How many nodes back a bound is followed.
constexpr int kMaxDepth = 16;

/// The elements of short integer values, as expressions in the values that cannot be looked into. Each of
/// those is taken to have one element.
class Formulas {
 public:
  struct Formula {
    Dims elements;
    /// It depends on a loop's trip or carried values.
    bool moves = false;
    /// It looks through a Cast, which may have rounded a float or wrapped an integer, so a run must check it.
    bool is_assumed = false;
  };

  explicit Formulas(const GraphEditor& editor) : editor_(editor) {
    for (const Region& region : editor.graph().regions)
      parameters_.insert(region.parameters.begin(), region.parameters.end());
  }

  const Formula& of(ValueId value, int depth = 0) {
    if (const auto found = known_.find(value); found != known_.end()) return found->second;
    const Node* node = depth < kMaxDepth ? editor_.producer(value) : nullptr;
    std::optional<Formula> formula = node != nullptr ? look_into(*node, depth + 1) : std::nullopt;
    if (!formula || formula->elements.empty() || formula->elements.size() > kMaxRank)
      formula = {{symbols_.add_symbol(1)}, parameters_.contains(value)};
    return known_[value] = *std::move(formula);
  }

  std::optional<std::vector<int64_t>> constants(ValueId value) {
    if (of(value).is_assumed) return std::nullopt;
    const Dims& elements = of(value).elements;
    return std::ranges::all_of(elements, &Dim::is_constant) ? std::optional(Sizes()(elements)) : std::nullopt;
  }

 private:
  std::optional<Formula> look_into(const Node& node, int depth) {
    const Op& op = node.op;
    if (const auto* constant = op.as<op::Constant>()) {
      const Tensor& tensor = constant->value;
      if (!is_integer(tensor.type()) || tensor.elements() > static_cast<int64_t>(kMaxRank))
        return std::nullopt;
      return Formula{to_dims(to_integers(tensor))};
    }
    if (op.is<op::Identity>() || op.is<op::Reshape>() || op.is<op::Squeeze>() || op.is<op::Unsqueeze>())
      return of(node.inputs.front(), depth);
    const auto* cast = op.as<op::Cast>();
    if (cast != nullptr && (cast->to == DataType::Int64 || cast->to == DataType::Int32)) {
      Formula formula = of(node.inputs.front(), depth);
      const Node* source = editor_.producer(editor_.source_of(node.inputs.front()));
      const auto fits = [](const Dim& x) { return x.is_constant() && x >= INT32_MIN && x <= INT32_MAX; };
      formula.is_assumed = node.inputs.size() > 1 || source == nullptr || !source->op.is<op::Constant>() ||
                           !std::ranges::all_of(formula.elements, fits);
      return formula;
    }
    if (op.is<op::Concat>()) {
      Formula joined;
      for (const ValueId input : node.inputs) {
        const Formula& part = of(input, depth);
        joined.elements.insert(joined.elements.end(), part.elements.begin(), part.elements.end());
        joined.moves |= part.moves;
        joined.is_assumed |= part.is_assumed;
      }
      return joined;
    }
    const auto* elementwise = op.as<op::Elementwise>();
    if (elementwise == nullptr || node.inputs.size() != 2) return std::nullopt;
    return combine(elementwise->function, of(node.inputs[0], depth), of(node.inputs[1], depth));
  }

  static std::optional<Formula> combine(ScalarOp function, const Formula& a, const Formula& b) {
    if (function != ScalarOp::Add && function != ScalarOp::Sub && function != ScalarOp::Mul)
      return std::nullopt;
    Formula result{.moves = a.moves || b.moves, .is_assumed = a.is_assumed || b.is_assumed};
    for (size_t i = 0; i < std::max(a.elements.size(), b.elements.size()); ++i) {
      const Dim& x = a.elements[i % a.elements.size()];
      const Dim& y = b.elements[i % b.elements.size()];
      // A long product would be pinned to its hint, which means nothing here.
      if (function == ScalarOp::Mul && !x.is_constant() && !y.is_constant()) return std::nullopt;
      result.elements.push_back(function == ScalarOp::Add   ? x + y
                                : function == ScalarOp::Sub ? x - y
                                                            : x * y);
    }
    return result;
  }

  const GraphEditor& editor_;
  SymbolTable symbols_;
  std::unordered_set<ValueId> parameters_;
  std::unordered_map<ValueId, Formula> known_;
};

/// The starts of a Slice or, unless its bounds are what the formulas say, ones at which a SliceAt fails.
/// `moves` is 1 for an entry of which `ends` holds only the distance from its start, and 0 for a fixed one.
ValueId checked_starts(GraphEditor& editor, NodeId id, const std::vector<int64_t>& starts,
                       const std::vector<int64_t>& ends, const std::vector<int64_t>& moves) {
  const auto apply = [&](ScalarOp function, std::vector<ValueId> inputs) {
    return editor.insert(id, op::Elementwise{function}, std::move(inputs));
  };
  const auto bound = [&](size_t input) {
    const ValueId wide =
        editor.insert(id, op::Cast{DataType::Int64}, {editor.graph().nodes[id].inputs[input]});
    return editor.insert(id, op::Reshape{}, {wide, editor.integers(id, {std::ssize(starts)})});
  };
  const ValueId real_starts = bound(1);
  const ValueId shift = apply(ScalarOp::Mul, {real_starts, editor.integers(id, moves)});
  const auto agrees = [&](ValueId real, const std::vector<int64_t>& assumed) {
    return apply(ScalarOp::Equal, {apply(ScalarOp::Sub, {real, shift}), editor.integers(id, assumed)});
  };
  ValueId holds = agrees(bound(2), ends);
  // A lone entry moves, so nothing is assumed of its start.
  if (starts.size() > 1) {
    holds = editor.insert(id, op::Reduce{op::ReduceKind::Min},
                          {apply(ScalarOp::And, {holds, agrees(real_starts, starts)})});
  }
  return apply(ScalarOp::Select, {holds, real_starts, editor.integers(id, {-1})});
}

void fix_size(GraphEditor& editor, Formulas& formulas, NodeId id) {
  std::vector<ValueId> inputs = editor.graph().nodes[id].inputs;
  inputs.resize(5, kNone);
  if (!formulas.of(inputs[1]).moves) return;
  const Dims starts = formulas.of(inputs[1]).elements;
  const Dims ends = formulas.of(inputs[2]).elements;
  std::vector<int64_t> first_axes(starts.size());
  std::iota(first_axes.begin(), first_axes.end(), 0);
  const auto axes = inputs[3] == kNone ? first_axes : formulas.constants(inputs[3]);
  const auto steps =
      inputs[4] == kNone ? std::vector<int64_t>(starts.size(), 1) : formulas.constants(inputs[4]);
  if (!axes || !steps || ends.size() != starts.size() || axes->size() != starts.size() ||
      steps->size() != starts.size()) {
    return;
  }

  // The axes that move are taken whole by what remains of the Slice, which still checks the list of axes.
  std::vector<op::SliceAt> moving;
  std::vector<int64_t> fixed_starts(starts.size(), 0);
  std::vector<int64_t> fixed_ends(starts.size(), INT64_MAX);
  for (int64_t i = 0; i < std::ssize(starts); ++i) {
    if (starts[i].is_constant() && ends[i].is_constant()) {
      fixed_starts[i] = starts[i].hint();
      fixed_ends[i] = ends[i].hint();
      continue;
    }
    const Dim count = ends[i] - starts[i];
    if (!count.is_constant() || count.hint() <= 0 || (*steps)[i] != 1) return;
    moving.push_back({(*axes)[i], count.hint(), i, std::ssize(starts)});
  }
  if (moving.empty()) return;
  ValueId moving_starts = inputs[1];
  if (formulas.of(inputs[1]).is_assumed || formulas.of(inputs[2]).is_assumed) {
    std::vector<int64_t> assumed_ends = fixed_ends;
    std::vector<int64_t> moves(starts.size());
    for (const op::SliceAt& slice : moving) {
      assumed_ends[slice.entry] = slice.count;
      moves[slice.entry] = 1;
    }
    moving_starts = checked_starts(editor, id, fixed_starts, assumed_ends, moves);
  }
  ValueId x = editor.insert(
      id, op::Slice{},
      {inputs[0], editor.integers(id, fixed_starts), editor.integers(id, fixed_ends), inputs[3], inputs[4]});
  for (const op::SliceAt& slice : moving) x = editor.insert(id, slice, {x, moving_starts});
  editor.replace(id, op::Identity{}, {x, inputs[1], inputs[2]});
}

}  // namespace

void speculate_slice_sizes(GraphEditor& editor) {
  Formulas formulas(editor);
  for (NodeId id = 0, end = static_cast<NodeId>(editor.graph().nodes.size()); id < end; ++id) {
    try {
      if (editor.graph().nodes[id].op.is<op::Slice>()) fix_size(editor, formulas, id);
    } catch (const Error&) {
      continue;  // A bound that overflows has no fixed size.
    }
  }
}

}  // namespace tickgraph
