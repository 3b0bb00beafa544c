#include <cmath>
#include <map>

#include <tickgraph/base/checked.h>
#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/onnx/lowerings/ml/parts.h>
#include <tickgraph/graph/ops/ml/trees.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::onnx_import {
namespace {

/// From a list of floats or, for doubles, from its twin that is a tensor.
std::vector<double> numbers(const Call& call, const std::string& name) {
  const std::string twin = name + "_as_tensor";
  return call.has(twin)   ? to_reals(call.tensor(twin))
         : call.has(name) ? to_reals(call.tensor(name))
                          : std::vector<double>();
}

std::vector<int64_t> column(const Call& call, const std::string& name, size_t size) {
  std::vector<int64_t> values = call.integers(name);
  if (values.size() != size)
    fail(ErrorCode::InvalidModel, "attribute '", name, "' has ", values.size(), " entries, expected ", size);
  return values;
}

using Entries = std::vector<std::vector<std::pair<int64_t, double>>>;

void store_entries(const Entries& entries, op::TreeEnsemble& trees) {
  trees.starts = {0};
  for (const auto& own : entries) {
    for (const auto& [target, value] : own) {
      trees.entry_targets.push_back(target);
      trees.entry_values.push_back(value);
    }
    trees.starts.push_back(std::ssize(trees.entry_values));
  }
}

constexpr auto kLeaf = static_cast<int64_t>(op::TreeTest::Leaf);

/// The older ops name a node by its tree and its number there, and list votes under `prefix`.
op::TreeEnsemble read_numbered_trees(const Call& call, const std::string& prefix) {
  constexpr std::array<std::string_view, 8> kTests{"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                                   "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
  op::TreeEnsemble trees{.thresholds = numbers(call, "nodes_values"),
                         .nan_is_true = call.integers("nodes_missing_value_tracks_true")};
  for (const std::string& mode : call.strings("nodes_modes"))
    trees.tests.push_back(std::ranges::find(kTests, mode) - kTests.begin());
  const size_t size = trees.tests.size();
  trees.nan_is_true.resize(size);
  trees.features = column(call, "nodes_featureids", size);
  trees.if_true = column(call, "nodes_truenodeids", size);
  trees.if_false = column(call, "nodes_falsenodeids", size);
  const std::vector<int64_t> tree_of = column(call, "nodes_treeids", size);
  const std::vector<int64_t> number_of = column(call, "nodes_nodeids", size);
  std::map<std::pair<int64_t, int64_t>, int64_t> nodes;
  for (size_t i = 0; i < size; ++i) {
    nodes[{tree_of[i], number_of[i]}] = static_cast<int64_t>(i);
    if (i == 0 || tree_of[i] != tree_of[i - 1]) trees.roots.push_back(static_cast<int64_t>(i));
  }
  const auto find = [&](int64_t tree, int64_t number) {
    const auto found = nodes.find({tree, number});
    if (found == nodes.end()) fail(ErrorCode::InvalidModel, "tree ", tree, " has no node ", number);
    return found->second;
  };
  for (size_t i = 0; i < size; ++i) {
    const bool leaf = trees.tests[i] == kLeaf;
    if (leaf) trees.features[i] = 0;
    for (int64_t* child : {&trees.if_true[i], &trees.if_false[i]})
      *child = leaf ? 0 : find(tree_of[i], *child);
  }

  const std::vector<double> weights = numbers(call, prefix + "_weights");
  const std::vector<int64_t> voting_trees = column(call, prefix + "_treeids", weights.size());
  const std::vector<int64_t> voters = column(call, prefix + "_nodeids", weights.size());
  const std::vector<int64_t> targets = column(call, prefix + "_ids", weights.size());
  Entries entries(size);
  for (size_t i = 0; i < weights.size(); ++i)
    entries[find(voting_trees[i], voters[i])].emplace_back(targets[i], weights[i]);
  store_entries(entries, trees);
  return trees;
}

Term tree_scores(const Call& call, op::TreeEnsemble trees) {
  std::vector<double> base = numbers(call, "base_values");
  base.resize(std::min<size_t>(base.size(), trees.targets));
  const Term scores = emit(std::move(trees), {as_rows(call.input(0))});
  return cast(base.empty() ? scores : scores + cast_like(call.constant(Tensor::vector(base)), scores),
              DataType::Float32);
}

Term tree_regressor(const Call& call) {
  op::TreeEnsemble trees = read_numbered_trees(call, "target");
  trees.targets = call.integer("n_targets", 1);
  trees.aggregate =
      call.choice("aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"}, op::TreeAggregate::Sum);
  return transformed(tree_scores(call, std::move(trees)), named_transform(call));
}

/// With two classes, the trees may score only the second: as a probability if no weight is negative and
/// there is no transform, and otherwise as a margin.
Terms tree_classifier(const Call& call) {
  op::TreeEnsemble trees = read_numbered_trees(call, "class");
  trees.targets = class_labels(call).elements();
  const Transform transform = named_transform(call);
  const bool one_score =
      trees.targets == 2 &&
      std::ranges::adjacent_find(trees.entry_targets, std::not_equal_to()) == trees.entry_targets.end();
  const bool probability = transform == Transform::None &&
                           std::ranges::all_of(trees.entry_values, [](double weight) { return weight >= 0; });
  if (one_score) {
    trees.targets = 1;
    std::ranges::fill(trees.entry_targets, 0);
  }
  Term scores = tree_scores(call, std::move(trees));
  if (one_score) scores = concat({probability ? 1 - scores : -scores, scores}, 1);
  return {best_label(call, scores), transformed(scores, transform)};
}

/// Here leaves have lists of their own. They become nodes that follow the others.
Term tree_ensemble(const Call& call) {
  op::TreeEnsemble trees{.targets = call.integer("n_targets", 1),
                         .aggregate = static_cast<op::TreeAggregate>(call.integer("aggregate_function", 1)),
                         .roots = call.integers("tree_roots"),
                         .tests = to_integers(call.tensor("nodes_modes")),
                         .thresholds = numbers(call, "nodes_splits"),
                         .nan_is_true = call.integers("nodes_missing_value_tracks_true")};
  const size_t inner = trees.tests.size();
  trees.features = column(call, "nodes_featureids", inner);
  const auto children = [&](const std::string& side) {
    std::vector<int64_t> nodes = column(call, text("nodes_", side, "nodeids"), inner);
    const std::vector<int64_t> is_leaf = column(call, text("nodes_", side, "leafs"), inner);
    for (size_t i = 0; i < inner; ++i)
      nodes[i] = checked_add(nodes[i], is_leaf[i] != 0 ? std::ssize(nodes) : 0);
    return nodes;
  };
  trees.if_true = children("true");
  trees.if_false = children("false");

  // Each set of members ends with a NaN.
  Entries entries(inner);
  const std::vector<double> members = numbers(call, "membership_values");
  for (size_t node = 0, next = 0; node < inner; ++node) {
    if (trees.tests[node] != static_cast<int64_t>(op::TreeTest::Member)) continue;
    for (; next < members.size() && !std::isnan(members[next]); ++next)
      entries[node].emplace_back(0, members[next]);
    ++next;
  }
  const std::vector<double> weights = numbers(call, "leaf_weights");
  const std::vector<int64_t> targets = column(call, "leaf_targetids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i) entries.push_back({{targets[i], weights[i]}});
  store_entries(entries, trees);
  trees.tests.resize(entries.size(), kLeaf);
  trees.thresholds.resize(trees.thresholds.size() + weights.size());
  for (auto* list : {&trees.features, &trees.if_true, &trees.if_false, &trees.nan_is_true})
    list->resize(entries.size());
  const Term scores = emit(std::move(trees), {call.input(0)});
  return cast_like(transformed(scores, static_cast<Transform>(call.integer("post_transform", 0))),
                   call.input(0));
}

constexpr ImportRule kTreeLowerings[] = {
    {"ai.onnx.ml:TreeEnsemble", tree_ensemble},
    {"ai.onnx.ml:TreeEnsembleClassifier", tree_classifier},
    {"ai.onnx.ml:TreeEnsembleRegressor", tree_regressor},
};

}  // namespace

ImportRules tree_lowerings() { return kTreeLowerings; }

}  // namespace tickgraph::onnx_import
