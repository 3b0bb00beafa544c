// Matmuls of one operand with several constant matrices, such as attention's queries, keys and values,
// become one matmul with those matrices side by side. Each reader then sees its own columns of the result.

#include <unordered_map>

#include <tickgraph/compiler/passes/passes.h>
#include <tickgraph/graph/ops/strided.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph {
namespace {

/// How many steps a matmul may be moved up, to its first sibling.
constexpr size_t kSiblingWindow = 16;
/// Larger weights fill a device by themselves, and joining copies them.
constexpr int64_t kMostJoinedWeights = 1 << 22;
/// Keeps each part's rows on 16 bytes, also in half precision.
constexpr int64_t kPartAlignment = 8;

/// A place where a step reads a buffer with strides of its own choice.
struct StridedRead {
  BufferId& buffer;
  Dim& offset;
  const Dims& extents;
  Dims& strides;
};

/// The same elements of a matrix `width` wide, once its rows lie `pitch` apart. Nothing if an axis runs on
/// from one row into the next.
std::optional<Affine> with_pitch(const StridedRead& read, int64_t width, int64_t pitch) {
  if (!read.offset.is_constant()) return std::nullopt;
  Dim first_column = read.offset % width;
  Dim last_column = first_column;
  Affine at{read.offset / width * pitch + last_column, read.strides};
  for (size_t axis = 0; axis < at.strides.size(); ++axis) {
    Dim& stride = at.strides[axis];
    if (const std::optional<Dim> rows = exact_quotient(stride, width)) {
      stride = *rows * pitch;
    } else if (stride.is_constant()) {
      (stride > 0 ? last_column : first_column) += (read.extents[axis] - 1) * stride;
    } else if (!read.extents[axis].same(1)) {
      return std::nullopt;
    }
  }
  const bool is_known = first_column.is_constant() && last_column.is_constant();
  return is_known && first_column >= 0 && last_column < width ? std::optional(at) : std::nullopt;
}

/// Fixed views of constants, one after the other along their last axis.
Tensor side_by_side(Emitter& emit, std::span<const View> parts) {
  std::string recipe = "side by side";
  std::vector<Tensor> sources;
  Shape shape = hints(parts.front().shape);
  shape[shape.size() - 1] = 0;
  for (const View& part : parts) {
    recipe += text(' ', part.offset, part.shape, part.strides);
    sources.push_back(emit.program().buffers[part.buffer].constant);
    shape[shape.size() - 1] += part.shape.back().hint();
  }
  return emit.constants().tensor(recipe, sources, [&] {
    Tensor result = emit.constants().allocate(sources.front().type(), shape);
    int64_t first = 0;
    for (size_t i = 0; i < parts.size(); first += parts[i++].shape.back().hint()) {
      copy_strided({sources[i], parts[i].offset.hint(), hints(parts[i].strides)},
                   {result, first, shape.strides()}, hints(parts[i].shape));
    }
    return result;
  });
}

/// Dense constant matrices of one width, one below the other.
View stacked(Emitter& emit, std::vector<View> parts) {
  const int64_t width = parts.front().shape.back().hint();
  for (View& part : parts) part = {part.buffer, part.offset, {product(part.shape)}, {1}};
  const View whole = emit.constant(side_by_side(emit, parts));
  return emit.reshape(whole, {whole.shape.front() / width, width});
}

bool has_joinable_weights(const Program& program, const MatMulStep& step) {
  return step.out.rank() == 2 && is_float(program.type_of(step.a)) && is_fixed(program, step.b);
}

bool has_joinable_weights(const Program& program, const BlockMatMulStep& step) {
  return is_fixed(program, step.codes) && is_fixed(program, step.scales) &&
         (!step.zeros || is_fixed(program, step.zeros));
}

bool have_like_weights(const Program& program, const MatMulStep& a, const MatMulStep& b) {
  return program.type_of(a.b) == program.type_of(b.b);
}

bool have_like_weights(const Program& program, const BlockMatMulStep& a, const BlockMatMulStep& b) {
  const auto are_alike = [&](const View& x, const View& y) {
    return x && y ? program.type_of(x) == program.type_of(y) && x.shape[1].same(y.shape[1]) : !x && !y;
  };
  return a.format.bits == b.format.bits && a.format.block_size == b.format.block_size &&
         a.may_round == b.may_round && are_alike(a.codes, b.codes) && are_alike(a.scales, b.scales) &&
         are_alike(a.zeros, b.zeros);
}

/// `MatMul` is MatMulStep or BlockMatMulStep.
template <class MatMul>
class MatMulJoiner {
 public:
  explicit MatMulJoiner(Emitter& emit) : emit_(emit), uses_(emit) {}

  void run() {
    const std::vector<BlockId> blocks = blocks_inside_out(emit_);
    for (const BlockId block : blocks) {
      for (Step& step : emit_.block(block).steps) note_reads(step.work);
    }
    // No step moves until all are joined, since `reads_` refers into them.
    std::vector<std::vector<bool>> dropped;
    dropped.reserve(blocks.size());
    for (const BlockId block : blocks) dropped.push_back(join_in(emit_.block(block).steps));
    for (size_t i = 0; i < blocks.size(); ++i) drop_steps(emit_.block(blocks[i]).steps, dropped[i]);
  }

 private:
  using Siblings = std::vector<MatMul*>;

  void note_reads(Work& work) {
    if (auto* matmul = std::get_if<MatMulStep>(&work)) {
      for (View* view : {&matmul->a, &matmul->b})
        reads_[view->buffer].push_back({view->buffer, view->offset, view->shape, view->strides});
    } else if (auto* attention = std::get_if<AttentionStep>(&work)) {
      for (View* view : {&attention->queries, &attention->keys, &attention->values})
        reads_[view->buffer].push_back({view->buffer, view->offset, view->shape, view->strides});
    } else if (auto* kernel = std::get_if<Kernel>(&work)) {
      for (Expr& expr : kernel->exprs) {
        if (expr.kind == ExprKind::Load && expr.args[0] == kNone)
          reads_[expr.buffer].push_back({expr.buffer, expr.at.offset, kernel->extents, expr.at.strides});
      }
    }
  }

  /// Null unless the work is a matmul that could join others.
  MatMul* joinable(Work& work) {
    auto* step = std::get_if<MatMul>(&work);
    if (step == nullptr || step->epilogue.addend || !has_joinable_weights(emit_.program(), *step) ||
        step->a.shape.back().hint() * step->out.shape.back().hint() > kMostJoinedWeights ||
        (step->epilogue.bias && !is_fixed(emit_.program(), step->epilogue.bias)))
      return nullptr;
    const BufferId result = step->out.buffer;
    const int64_t width = step->out.shape.back().hint();
    const std::vector<StridedRead>& reads = reads_[result];
    const bool can_move = width % kPartAlignment == 0 && emit_.covers_buffer(step->out) &&
                          uses_.writes[result] == 1 && std::ssize(reads) == uses_.reads[result] &&
                          std::ranges::all_of(reads, [&](const auto& read) {
                            return with_pitch(read, width, width).has_value();
                          });
    return can_move ? step : nullptr;
  }

  bool can_rise(const std::vector<Step>& steps, size_t from, size_t to) {
    const Effects effects = effects_of(emit_, steps[from].work);
    return std::none_of(&steps[to], &steps[from],
                        [&](const Step& other) { return conflict(effects, effects_of(emit_, other.work)); });
  }

  /// Gives which steps have become part of an earlier one.
  std::vector<bool> join_in(std::vector<Step>& steps) {
    std::vector<bool> dropped(steps.size());
    for (size_t at = 0; at < steps.size(); ++at) {
      const MatMul* first = dropped[at] ? nullptr : joinable(steps[at].work);
      if (first == nullptr) continue;
      Siblings siblings{&std::get<MatMul>(steps[at].work)};
      for (size_t next = at + 1; next < std::min(steps.size(), at + kSiblingWindow); ++next) {
        MatMul* other = dropped[next] ? nullptr : joinable(steps[next].work);
        if (other == nullptr || !same(other->a, first->a) || other->epilogue.low != first->epilogue.low ||
            other->epilogue.high != first->epilogue.high ||
            !have_like_weights(emit_.program(), *first, *other) || !can_rise(steps, next, at))
          continue;
        siblings.push_back(other);
        std::ranges::copy(steps[next].nodes, std::back_inserter(steps[at].nodes));
        dropped[next] = true;
      }
      if (siblings.size() > 1) join(siblings);
    }
    return dropped;
  }

  /// Each sibling's part, with `neutral` in the columns of those that have none. Undefined if none has one.
  template <class Part>
  Tensor joined(const Siblings& siblings, float neutral, const Part& part_of) {
    std::vector<View> parts;
    for (const MatMul* step : siblings) parts.push_back(part_of(*step));
    const auto present = std::ranges::find_if(parts, &View::operator bool);
    if (present == parts.end()) return {};
    const View filler = emit_.constant(converted(Tensor::scalar(neutral), emit_.type_of(*present)));
    for (size_t i = 0; i < parts.size(); ++i) {
      if (!parts[i]) parts[i] = broadcast(filler, {siblings[i]->out.shape.back()});
    }
    return side_by_side(emit_, parts);
  }

  /// Gives the first sibling the weights of all.
  void join_weights(const std::vector<MatMulStep*>& siblings) {
    const Tensor weights = joined(siblings, 0, [](const MatMulStep& step) { return step.b; });
    siblings.front()->epilogue.scale = joined(siblings, 1, [&](const MatMulStep& step) {
      return step.epilogue.scale.defined() ? emit_.constant(step.epilogue.scale) : View{};
    });
    siblings.front()->b = emit_.constant(weights);
  }

  void join_weights(const std::vector<BlockMatMulStep*>& siblings) {
    for (const auto member : {&BlockMatMulStep::codes, &BlockMatMulStep::scales, &BlockMatMulStep::zeros}) {
      std::vector<View> parts;
      std::ranges::transform(siblings, std::back_inserter(parts), member);
      if (parts.front()) siblings.front()->*member = stacked(emit_, std::move(parts));
    }
  }

  void join(const Siblings& siblings) {
    join_weights(siblings);
    const Tensor bias = joined(siblings, 0, [](const MatMul& step) { return step.epilogue.bias; });
    MatMul& whole = *siblings.front();
    int64_t pitch = 0;
    for (const MatMul* step : siblings) pitch += step->out.shape.back().hint();
    const View out = emit_.temporary(emit_.type_of(whole.out), {whole.out.shape.front(), pitch});
    for (int64_t first = 0; const MatMul* step : siblings) {
      const int64_t width = step->out.shape.back().hint();
      for (const StridedRead& read : reads_[step->out.buffer]) {
        const Affine at = with_pitch(read, width, pitch).value();
        read.buffer = out.buffer;
        read.offset = at.offset + first;
        read.strides = at.strides;
      }
      first += width;
    }
    whole.out = out;
    whole.epilogue.bias = bias.defined() ? emit_.constant(bias) : View{};
  }

  Emitter& emit_;
  const UseCounts uses_;
  std::unordered_map<BufferId, std::vector<StridedRead>> reads_;
};

}  // namespace

void join_matmuls(Emitter& emit) {
  MatMulJoiner<MatMulStep>(emit).run();
  MatMulJoiner<BlockMatMulStep>(emit).run();
}

}  // namespace tickgraph
