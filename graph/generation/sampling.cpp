#include <cmath>

#include <tickgraph/graph/generation/scores.h>
#include <tickgraph/graph/generation/searches.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/math/random.h>

namespace tickgraph::generation {
namespace {

Term word(uint64_t bits, Term neighbour) {
  return stored(Tensor::scalar(static_cast<int64_t>(bits)), neighbour);
}

/// With zeros coming in, where the shift of a signed integer keeps the sign.
Term shifted_right(Term x, int bits) {
  return elementwise(ScalarOp::ShiftRight, x, bits) & word(UINT64_MAX >> bits, x);
}

/// Draw number `count` of the op::CounterSeries that `key` starts. That op takes its seed as an attribute.
Term draw(Term key, Term count) {
  Term x = key + (count + 1) * word(op::CounterSeries::kStride, key);
  for (const auto [shift, factor] : op::CounterSeries::kRounds) {
    x = elementwise(ScalarOp::Xor, x, shifted_right(x, shift));
    if (factor != 1) x = x * word(factor, x);
  }
  return x;
}

/// With this added to logits, the largest is a draw from their softmax.
Term gumbel_noise(Term key, Term tokens) {
  constexpr int kBits = 23;
  const Term top =
      cast(cast(shifted_right(draw(key, tokens), 64 - kBits), DataType::Int32), DataType::Float32);
  return -log(-log((top + 0.5) * std::ldexp(1.0, -kBits)));
}

/// The column of the largest `noisy` among the likeliest ones whose probabilities reach `top_p`. Sorting a
/// vocabulary would cost as much as the decoder, so it tries the largest, and while that is outside, the
/// largest of those that are likelier. Each try leaves half of the probability on average.
Term largest_in_nucleus(Term logits, Term noisy, Term top_p) {
  const Term probabilities = emit(op::Softmax{}, {logits});
  const auto attempt = [&](Term /*trip*/, const Terms& carried) {
    const Term column = row_argmax(select(less(carried[0], logits), noisy, -INFINITY));
    const Term logit = from_each_row(logits, column);
    const Term likelier = row_sum(select(less(logit, logits), probabilities, 0));
    const Term is_outside = less_equal(top_p, likelier) & less(0, likelier);
    return Terms{any_true(is_outside), select(is_outside, logit, carried[0]), column};
  };
  const Ints one_a_row{dim(logits, 0), 1};
  const Terms start{filled(-INFINITY, one_a_row, logits), filled<int64_t>(0, one_a_row, logits)};
  return repeat(logits.builder(), {}, stored(Tensor::scalar(true), logits), start, attempt)[1];
}

/// One of the candidates in each row. The noise follows from the seed, the row, the position and the token.
Term draw_token(const Generation& generation, Term scores, Term candidates, Term lengths) {
  const Request& request = generation.request;
  Term logits = (scores - row_max(scores)) / request.temperature;
  if (generation.settings.min_p > 0)
    logits = select(less(logits, std::log(std::min(generation.settings.min_p, 1.0))), -INFINITY, logits);
  const Term rows = unsqueeze(iota(dim(scores, 0)), {1});
  const Term noisy = logits + gumbel_noise(draw(draw(request.seed, rows), lengths), candidates);
  const Terms column = either(
      less(request.top_p, 1), [&] { return Terms{largest_in_nucleus(logits, noisy, request.top_p)}; },
      [&] { return Terms{row_argmax(noisy)}; });
  return from_each_row(candidates, column[0]);
}

Term choose_token(const Generation& generation, Term scores, Term lengths, Term is_random) {
  ModelBuilder& builder = generation.builder;
  const auto at_random = [&] {
    builder.begin_node("sample", "Sample");
    const Term vocabulary = dim(scores, 1);
    const Term count = minimum(reshape(generation.request.top_k, {1}), vocabulary);
    const auto among_all = [&] {
      return Terms{draw_token(generation, scores, expand(iota(vocabulary), shape(scores)), lengths)};
    };
    const auto among_best = [&] {
      const Terms best = emit(op::TopK{}, {scores, count}, 2);
      return Terms{draw_token(generation, best[0], best[1], lengths)};
    };
    return either(equal(count, 0), among_all, among_best);
  };
  const auto greedily = [&] {
    builder.begin_node("greedy", "ArgMax");
    return Terms{row_argmax(scores)};
  };
  return branch_node(builder, "choose_token", is_random, at_random, greedily)[0];
}

}  // namespace

Found sample(const Generation& generation, Sequences start) {
  ModelBuilder& builder = generation.builder;
  const Request& request = generation.request;
  builder.begin_node("start_rows", "StartSearch");
  start.seen = seen_in_prompt(generation);
  const Term is_random = less(0, request.temperature);
  const Terms carried = start.after({filled(false, shape(start.token), start.token)});

  const auto trip = [&](Term number, const Terms& values) {
    const Term had_stopped = values.front();
    Sequences sequences = Sequences::from(values, 1);
    const Term scores = adjust_scores(generation, read_token(generation, sequences), number, sequences);
    const Term token = choose_token(generation, scores, sequences.lengths, is_random);

    builder.begin_node("stop_test", "StopTest");
    const Term has_stopped = had_stopped | is_stop_token(token, request);
    const Term goes_on = any_true(~has_stopped) & less(number + 1, request.limit);
    Terms results = sequences.followed_by(token).after({goes_on, has_stopped});
    results.push_back(squeeze(select(had_stopped, request.pad_token, token), {1}));
    return results;
  };
  Terms results = loop_node(builder, "generate", less(0, request.limit), carried, trip);
  const Term tokens = results.back();
  results.pop_back();
  const Sequences end = Sequences::from(results, 1);
  return {tokens, end.history, end.caches};
}

}  // namespace tickgraph::generation
