#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/lowerings/ml/parts.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>

namespace tickgraph::onnx_import {
namespace {

Term stored(const Call& call, std::string_view name) { return call.constant(call.tensor(name)); }
Term features(const Call& call) { return as_rows(cast(call.input(0), DataType::Float32)); }

Term linear_scores(const Call& call) {
  const Term x = features(call);
  const Term scores = matmul(x, transpose(reshape(stored(call, "coefficients"), {-1, dim(x, 1)}), {1, 0}));
  return call.has("intercepts") ? scores + stored(call, "intercepts") : scores;
}

Term linear_regressor(const Call& call) { return transformed(linear_scores(call), named_transform(call)); }

Terms linear_classifier(const Call& call) {
  // It tells how the model was trained. The transform says what becomes of the scores.
  call.ignore({"multi_class"});
  const Term scores = linear_scores(call);
  if (call.reals("intercepts").size() != 1)
    return {best_label(call, scores), transformed(scores, named_transform(call))};
  // One score decides between two classes.
  const Term both = concat({-scores, scores}, 1);
  const Transform transform = named_transform(call);
  return {best_label(call, both),
          transform == Transform::None ? concat({1 - scores, scores}, 1) : transformed(both, transform)};
}

/// The kernel function of each row and each support vector.
Term kernel_values(const Call& call) {
  std::vector<double> parameters = call.reals("kernel_params");
  parameters.resize(3);
  const auto [gamma, offset, degree] = std::array{parameters[0], parameters[1], parameters[2]};
  const Term x = features(call);
  const Term vectors = reshape(stored(call, "support_vectors"), {-1, dim(x, 1)});
  const size_t kernel = call.choice("kernel_type", {"LINEAR", "POLY", "SIGMOID", "RBF"});
  if (kernel == 3) {
    const Term difference = unsqueeze(x, {1}) - vectors;
    return exp(reduce(op::ReduceKind::Sum, difference * difference, {2}, false) * -gamma);
  }
  const Term products = matmul(x, transpose(vectors, {1, 0}));
  if (kernel == 0) return products;
  return kernel == 1 ? elementwise(ScalarOp::Pow, products * gamma + offset, degree)
                     : tanh(products * gamma + offset);
}

Term svm_regressor(const Call& call) {
  call.accept("post_transform", "NONE");
  const bool has_kernel = call.flag("n_supports");
  if (!has_kernel) call.ignore({"kernel_params", "kernel_type", "support_vectors"});
  const Term basis = has_kernel ? kernel_values(call) : features(call);
  const Term y = matmul(basis, unsqueeze(stored(call, "coefficients"), {1})) + stored(call, "rho");
  return call.flag("one_class") ? select(less(0, y), literal(1, y), -1) : y;
}

/// The probabilities that agree best with the chances [rows, i, j] that class i beats class j, by the second
/// method of Wu, Lin and Weng (2004). Each row stops where LIBSVM would, so that it has the same error.
Term coupled(const Call& call, Term chances, int64_t classes) {
  const Term count = call.constant(Tensor::scalar(classes));
  const Term diagonal = one_hot(iota(count), count);
  const Term against = transpose(chances, {0, 2, 1});
  const Term own = reduce(op::ReduceKind::Sum, against * against, {2}, false);
  const Term form = select(diagonal, unsqueeze(own, {2}), -(chances * against));
  const auto errors = [&](Term p) {
    const Term slopes = reduce(op::ReduceKind::Sum, form * unsqueeze(p, {1}), {2}, false);
    return reduce(op::ReduceKind::Sum, p * slopes, {1}) - slopes;
  };
  const auto improve_class = [&](Term i, const Terms& p) {
    const Term moved = p[0] + select(gather(diagonal, i), errors(p[0]) / own, 0);
    return Terms{{}, moved / reduce(op::ReduceKind::Sum, moved, {1})};
  };
  const auto sweep = [&](Term, const Terms& p) {
    const Term open =
        less_equal(0.005 / static_cast<double>(classes), reduce(op::ReduceKind::Max, abs(errors(p[0])), {1}));
    const Term improved = repeat(call.builder(), count, {}, p, improve_class)[0];
    return Terms{emit(op::Reduce{op::ReduceKind::Max}, {open}), select(open, improved, p[0])};
  };
  const Term even = expand(literal(1 / static_cast<double>(classes), own), shape(own));
  return repeat(call.builder(), call.constant(Tensor::scalar<int64_t>(100)), {}, {even}, sweep)[0];
}

/// From the decisions between the classes `firsts` and `seconds`.
Term probabilities(const Call& call, Term decisions, Term firsts, Term seconds, int64_t classes) {
  const Term wins =
      clamp(sigmoid(-(decisions * stored(call, "prob_a") + stored(call, "prob_b"))), 1e-7, 1 - 1e-7);
  const Term size = call.ints({classes});
  const Term both = concat({wins, 1 - wins}, 1);
  const Term places = concat({firsts * size + seconds, seconds * size + firsts}, 0);
  const Term chances = emit(op::ScatterElements{1}, {expand(literal(0, wins), {dim(wins, 0), size * size}),
                                                     expand(places, shape(both)), both});
  return coupled(call, reshape(chances, {dim(wins, 0), size, size}), classes);
}

/// Each pair of classes has a decision, which is a vote for one of them.
Terms svm_classifier(const Call& call) {
  const std::vector<int64_t> counts = call.integers("vectors_per_class");
  if (counts.size() < 2) fail(ErrorCode::Unsupported, "a model without support vectors for two classes");
  const Terms kernels = emit(op::Split{1}, {kernel_values(call), call.ints(counts)}, counts.size());
  const Term all_weights = reshape(stored(call, "coefficients"), {std::ssize(counts) - 1, -1});
  const Terms weights =
      emit(op::Split{0}, {transpose(all_weights, {1, 0}), call.ints(counts)}, counts.size());
  Terms against;
  for (size_t i = 0; i < counts.size(); ++i) against.push_back(matmul(kernels[i], weights[i]));
  // Class i has a column for each other class.
  std::vector<int64_t> firsts;
  std::vector<int64_t> seconds;
  std::vector<int64_t> first_columns;
  std::vector<int64_t> second_columns;
  const int64_t others = std::ssize(counts) - 1;
  for (int64_t i = 0; i <= others; ++i) {
    for (int64_t j = i + 1; j <= others; ++j) {
      firsts.push_back(i);
      seconds.push_back(j);
      first_columns.push_back(i * others + j - 1);
      second_columns.push_back(j * others + i);
    }
  }
  const Term sums = concat(against, 1);
  const Term decisions = gather(sums, call.ints(first_columns), 1) +
                         gather(sums, call.ints(second_columns), 1) + stored(call, "rho");
  const Term winners = select(less(0, decisions), call.ints(firsts), call.ints(seconds));
  const Term votes = reduce(op::ReduceKind::Sum,
                            cast(one_hot(winners, call.ints({others + 1})), DataType::Int32), {1}, false);
  Term scores = decisions;
  if (!call.reals("prob_a").empty()) {
    scores = probabilities(call, decisions, call.ints(firsts), call.ints(seconds), others + 1);
  } else if (others == 1) {
    scores = concat({-decisions, decisions}, 1);
  }
  return {best_label(call, votes), transformed(scores, named_transform(call))};
}

constexpr ImportRule kPredictorLowerings[] = {
    {"ai.onnx.ml:LinearClassifier", linear_classifier},
    {"ai.onnx.ml:LinearRegressor", linear_regressor},
    {"ai.onnx.ml:SVMClassifier", svm_classifier},
    {"ai.onnx.ml:SVMRegressor", svm_regressor},
};

}  // namespace

ImportRules predictor_lowerings() { return kPredictorLowerings; }

}  // namespace tickgraph::onnx_import
