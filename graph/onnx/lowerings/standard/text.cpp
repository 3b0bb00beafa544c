#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/ml/strings.h>
#include <tickgraph/graph/ops/ml/vocabulary.h>
#include <tickgraph/graph/ops/movement/indexing.h>

namespace tickgraph::onnx_import {
namespace {

Term join_strings(const Call& call) {
  const Term a = expand(call.input(0), shape(call.input(1)));
  return emit(op::StringConcat{}, {a, expand(call.input(1), shape(a))});
}

Terms split_strings(const Call& call) {
  return emit(op::StringSplit{call.string("delimiter"), call.integer("maxsplit", -1)}, call.inputs(), 2);
}

/// If every word is a stop word, one empty string is left.
Term normalize_strings(const Call& call) {
  Term x = call.input(0);
  if (!call.strings("stopwords").empty()) {
    const auto comparable = [&](Term words) {
      return call.flag("is_case_sensitive") ? words : emit(op::StringCase{}, {words});
    };
    const Term stop_words = comparable(call.constant(call.tensor("stopwords")));
    const Term is_kept =
        equal(emit(op::Lookup{}, {comparable(reshape(x, extent(x))), stop_words}), shape(stop_words));
    x = gather(x, squeeze(emit(op::NonZero{}, {is_kept}), {0}), -1);
    const Term filler = expand(call.constant(Tensor::scalar(std::string())), {shape(x, 0, -1), 1});
    x = slice(concat({x, filler}, -1), -1, {0}, maximum(dim(x, -1), 1));
  }
  const size_t action = call.choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  return action == 0 ? x : emit(op::StringCase{action == 2}, {x});
}

/// The count of each n-gram of the pool. Tokens become their first position in it.
Term count_pool(const Call& call) {
  const Tensor stored = call.tensor(call.has("pool_strings") ? "pool_strings" : "pool_int64s");
  const Term pool = call.constant(stored);
  const Term tokens = emit(op::Lookup{}, {call.input(0), pool});
  const Term pool_tokens = emit(op::Lookup{}, {pool, pool});
  std::vector<int64_t> starts = call.integers("ngram_counts");
  starts.push_back(stored.elements());
  if (starts.size() < 2 || starts[0] < 0 || !std::ranges::is_sorted(starts)) {
    fail(ErrorCode::InvalidModel, "attribute 'ngram_counts' must list rising positions in the pool");
  }
  Terms counts;
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    const int64_t grams = (starts[n] - starts[n - 1]) / n;
    const Term rows = reshape(slice(pool_tokens, 0, {starts[n - 1]}, {starts[n]}), {grams, n});
    const bool counted = n >= call.integer("min_gram_length") && n <= call.integer("max_gram_length");
    counts.push_back(counted ? emit(op::CountNGrams{call.integer("max_skip_count")}, {tokens, rows})
                             : expand(call.constant(Tensor::scalar(0.0F)), {shape(tokens, 0, -1), grams}));
  }
  return concat(counts, -1);
}

Term tf_idf(const Call& call) {
  const std::vector<int64_t> columns = call.integers("ngram_indexes");
  if (columns.empty()) fail(ErrorCode::InvalidModel, "attribute 'ngram_indexes' is missing");
  Term scores = count_pool(call);
  const size_t mode = call.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == 1) scores = minimum(scores, 1);
  const Term zeros =
      expand(literal(0, scores), {shape(scores, 0, -1), call.ints({std::ranges::max(columns)}) + 1});
  const Term y = emit(op::ScatterElements{-1, op::ScatterMode::Add},
                      {zeros, expand(call.ints(columns), shape(scores)), scores});
  // Exporters order the weights by column, although ONNX describes them as ordered like the pool.
  return mode != 0 && call.has("weights")
             ? y * slice(call.constant(call.tensor("weights")), 0, {0}, dim(y, -1))
             : y;
}

constexpr ImportRule kTextLowerings[] = {
    {"StringConcat", join_strings},
    {"StringNormalizer", normalize_strings},
    {"StringSplit", split_strings},
    {"TfIdfVectorizer", tf_idf},
};

}  // namespace

ImportRules text_lowerings() { return kTextLowerings; }

}  // namespace tickgraph::onnx_import
