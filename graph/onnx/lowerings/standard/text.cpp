#include <tickgraph/base/checked.h>
#include <tickgraph/graph/onnx/lowerings/lowerings.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/ml/patterns.h>
#include <tickgraph/graph/ops/ml/strings.h>
#include <tickgraph/graph/ops/ml/vocabulary.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/memory/convert.h>

namespace tickgraph::onnx_import {
namespace {

Terms split_strings(const Call& call) {
  return emit(op::StringSplit{call.string("delimiter"), call.integer("maxsplit", -1)}, call.inputs(), 2);
}

Term match_strings(const Call& call) {
  return emit(op::StringMatch{call.string("pattern")}, {call.input(0)});
}

/// An input with no strings is passed on as it is.
Term tokenize(const Call& call) {
  op::StringTokenize tokenizer{.patterns = call.strings("separators"),
                               .shortest = call.count("mincharnum"),
                               .marks = call.flag("mark"),
                               .padding = call.string("pad_value")};
  tokenizer.separates = !tokenizer.patterns.empty();
  const std::string expression = call.string("tokenexp");
  if (tokenizer.separates != expression.empty())
    fail(ErrorCode::InvalidModel, "it needs either the attribute 'separators' or the attribute 'tokenexp'");
  if (!tokenizer.separates) tokenizer.patterns = {expression};
  // Either of these asks for single characters, line ends among them.
  if (tokenizer.patterns == std::vector<std::string>{tokenizer.separates ? "" : "."}) {
    tokenizer.patterns = {"(?s)."};
    tokenizer.separates = false;
  }
  const Term x = call.input(0);
  return either(
      equal(extent(x), 0), [&] { return Terms{x}; }, [&] { return Terms{emit(tokenizer, {x})}; })[0];
}

/// If every word is a stop word, one empty string is left.
Term normalize_strings(const Call& call) {
  Term x = call.input(0);
  // Only these languages change the case of single letters by rules of their own.
  const std::string locale = call.string("locale");
  const std::string language = locale.substr(0, locale.find_first_of("_-."));
  if (language == "tr" || language == "az") fail(ErrorCode::Unsupported, "the locale '", locale, "'");
  const bool is_case_sensitive = call.flag("is_case_sensitive");
  if (!call.strings("stopwords").empty()) {
    const auto comparable = [&](Term words) {
      return is_case_sensitive ? words : emit(op::StringCase{}, {words});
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

/// Where each token of the pool first occurs in it. The compiler would fold neither strings nor a large pool.
std::vector<int64_t> first_positions(const Tensor& pool) {
  std::array<Value, 2> inputs{pool, pool};
  Value positions;
  Evaluation call{inputs, {&positions, 1}};
  Op(op::Lookup{}).run(call);
  return to_integers(positions.tensor());
}

/// The count of each n-gram of the pool, in its column. Tokens become their first position in the pool.
Term count_pool(const Call& call, const std::vector<int64_t>& columns) {
  const Tensor stored = call.tensor(call.strings("pool_strings").empty() ? "pool_int64s" : "pool_strings");
  const Term tokens = emit(op::Lookup{}, {call.input(0), call.constant(stored)});
  const std::vector<int64_t> pool_tokens = first_positions(stored);
  std::vector<int64_t> starts = call.integers("ngram_counts");
  starts.push_back(stored.elements());
  if (starts.size() < 2 || starts[0] < 0 || !std::ranges::is_sorted(starts)) {
    fail(ErrorCode::InvalidModel, "attribute 'ngram_counts' must list rising positions in the pool");
  }
  const int64_t shortest = call.integer("min_gram_length");
  const int64_t longest = call.integer("max_gram_length");
  const op::CountNGrams count{call.integer("max_skip_count"),
                              checked_add(std::ranges::max(columns), int64_t{1})};
  const auto part = [&](const std::vector<int64_t>& list, int64_t first, const Shape& sizes) {
    const auto start = list.begin() + first;
    return call.constant(
        Tensor::vector(std::vector<int64_t>(start, start + sizes.elements())).reshaped(sizes));
  };
  Term counts;
  int64_t earlier = 0;
  for (int64_t n = 1; n < std::ssize(starts); ++n) {
    const int64_t grams = (starts[n] - starts[n - 1]) / n;
    if (n >= shortest && n <= longest && earlier + grams <= std::ssize(columns)) {
      counts = plus(emit(count, {tokens, part(pool_tokens, starts[n - 1], {grams, n}),
                                 part(columns, earlier, {grams})}),
                    counts);
    }
    earlier += grams;
  }
  if (earlier != std::ssize(columns)) {
    fail(ErrorCode::InvalidModel, "attribute 'ngram_indexes' has ", columns.size(), " entries, for ", earlier,
         " n-grams");
  }
  return counts ? counts : expand(call.constant(Tensor::scalar(0.0F)), {shape(tokens, 0, -1), count.width});
}

Term tf_idf(const Call& call) {
  const std::vector<int64_t> columns = call.integers("ngram_indexes");
  if (columns.empty()) fail(ErrorCode::InvalidModel, "attribute 'ngram_indexes' is missing");
  const size_t mode = call.choice("mode", {"TF", "IDF", "TFIDF"});
  const Term counts = count_pool(call, columns);
  const Term y = mode == 1 ? minimum(counts, 1) : counts;
  // Exporters order the weights by column, although ONNX describes them as ordered like the pool.
  return call.has("weights") && mode != 0
             ? y * slice(call.constant(call.tensor("weights")), 0, {0}, dim(y, -1))
             : y;
}

constexpr ImportRule kTextLowerings[] = {
    {"RegexFullMatch", match_strings},
    {"StringConcat", same_as<op::StringConcat>},
    {"StringNormalizer", normalize_strings},
    {"StringSplit", split_strings},
    {"TfIdfVectorizer", tf_idf},
    {"com.microsoft:Tokenizer", tokenize},
};

}  // namespace

ImportRules text_lowerings() { return kTextLowerings; }

}  // namespace tickgraph::onnx_import
