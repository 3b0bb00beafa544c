#include <tickgraph/graph/generation/scores.h>
#include <tickgraph/graph/generation/searches.h>
#include <tickgraph/graph/ops/math/ordering.h>

namespace tickgraph::generation {
namespace {

/// Added to a score that must lose. Unlike minus infinity, it keeps the order among the losers.
constexpr float kRuledOut = -1e9F;

/// What the search knows of each prompt. The sequences themselves have a row for each beam of each prompt.
struct Beams {
  /// [prompts, beams]: the summed log probabilities of the sequences that go on, the best first.
  Term running;
  /// The same of those that have ended, scaled by the length penalty, and whether a place is taken.
  Term finished;
  Term is_finished;
  /// [prompts, 1]: whether a running sequence may still earn a place among those.
  Term may_improve;
  /// The best that has ended: its history, its last token, and how many of its tokens are new.
  Term best_history;
  Term best_token;
  Term best_count;

  static constexpr size_t kCount = 7;
  Terms list() const {
    return {running, finished, is_finished, may_improve, best_history, best_token, best_count};
  }
  static Beams from(const Terms& list) {
    return {list[0], list[1], list[2], list[3], list[4], list[5], list[6]};
  }
};

/// The best continuations of each prompt's beams, [prompts, count], the best first.
struct Candidates {
  Term scores;
  /// The rows of the sequences that they continue.
  Term parents;
  Term tokens;
  /// Whether they end the sequence.
  Term ends;
};

Term ruled_out_if(Term condition, Term scores) { return select(condition, scores + kRuledOut, scores); }
Term flattened(Term x) { return reshape(x, extent(x)); }

class BeamSearch {
 public:
  explicit BeamSearch(const Generation& generation)
      : generation_(generation), request_(generation_.request), prompts_(dim(request_.prompt, 0)) {}

  /// Gives every beam a copy of its prompt. Only the first counts, or all would choose alike.
  Terms begin(Sequences start) {
    const Term beams = request_.beams;
    const Ints table{prompts_, beams};
    const Ints column{prompts_, 1};
    const Term losing = filled(kRuledOut, table, beams);
    const Beams state{select(equal(iota(beams), 0), 0, losing),
                      losing,
                      filled(false, table, beams),
                      filled(true, column, beams),
                      start.history,
                      start.token,
                      filled<int64_t>(0, column, beams)};
    const Term owners = iota(prompts_ * beams) / beams;
    for (auto& [name, value] : generation_.context) value = gather(value, owners);
    start.seen = seen_in_prompt(generation_);
    return start.rows(owners).after(state.list());
  }

  Terms trip(Term number, const Terms& carried) const {
    Beams state = Beams::from(carried);
    Sequences sequences = Sequences::from(carried, Beams::kCount);
    const Term logits = read_token(generation_, sequences);
    generation_.builder.begin_node("log_probabilities", "LogSoftmax");
    const Term scores =
        adjust_scores(generation_, emit(op::Softmax{.log = true}, {logits}), number, sequences);

    generation_.builder.begin_node("choose_beams", "ChooseBeams");
    const Term count = number + 1;
    const Candidates candidates = best_candidates(scores, state.running, count);
    note_finished(state, candidates, sequences.history, count);
    const Terms kept =
        emit(op::TopK{}, {ruled_out_if(candidates.ends, candidates.scores), request_.beams}, 2);
    state.running = kept[0];
    const Term goes_on = judge_prospects(state, count) & any_true(~candidates.ends);
    const Term tokens = unsqueeze(flattened(from_each_row(candidates.tokens, kept[1])), {1});

    generation_.builder.begin_node("reorder_caches", "Gather");
    const Sequences parents = sequences.rows(flattened(from_each_row(candidates.parents, kept[1])));
    Terms results = parents.followed_by(tokens).after(state.list());
    results.insert(results.begin(), goes_on);
    return results;
  }

  /// Stacks the new tokens of each prompt's best sequence.
  Term stack_best(const Beams& state) const {
    ModelBuilder& builder = generation_.builder;
    builder.begin_node("best_sequences", "BestSequences");
    const Term longest = emit(op::Reduce{.kind = op::ReduceKind::Max}, {state.best_count});
    const Term padded = concat({state.best_history, state.best_token}, 1);
    const Term first = dim(request_.prompt, 1);
    const auto trip = [&](Term number, const Terms& /*carried*/) {
      builder.begin_node("next_token", "Gather");
      const Term count = number + 1;
      const Term earlier = gather(padded, minimum(first + number, dim(padded, 1) - 1), 1);
      const Term later = select(equal(count, state.best_count), state.best_token, request_.pad_token);
      return Terms{less(count, longest), squeeze(select(less(count, state.best_count), earlier, later), {1})};
    };
    return loop_node(builder, "give_tokens", less(0, longest), {}, trip)[0];
  }

 private:
  /// Enough of them that as many as there are beams go on, however many are stop tokens.
  Candidates best_candidates(Term scores, Term running, Term count) const {
    const Term beams = request_.beams;
    const Term vocabulary = dim(scores, 1);
    const Term totals = reshape(scores, {prompts_, beams, vocabulary}) + unsqueeze(running, {2});
    const Term wanted = minimum(maximum(dim(request_.stop_tokens, 0), 2), vocabulary) * beams;
    const Terms best = emit(op::TopK{}, {reshape(totals, {prompts_, beams * vocabulary}), wanted}, 2);
    const Term tokens = elementwise(ScalarOp::Mod, best[1], vocabulary);
    return {best[0], best[1] / vocabulary + unsqueeze(iota(prompts_) * beams, {1}), tokens,
            is_stop_token(tokens, request_) | less_equal(request_.limit, count)};
  }

  Term per_length(Term scores, Term count) const {
    return scores / elementwise(ScalarOp::Pow, cast(count, DataType::Float32), request_.length_penalty);
  }

  void note_finished(Beams& state, const Candidates& candidates, Term history, Term count) const {
    const Term beams = request_.beams;
    const Term finishes = candidates.ends & less(iota(dim(candidates.scores, 1)), beams);
    Term is_open = state.may_improve;
    if (generation_.settings.beam_stop == BeamStop::WhenEnoughAreFinished)
      is_open = is_open & ~row_min(state.is_finished);
    const Term scores = ruled_out_if(~(finishes & is_open), per_length(candidates.scores, count));
    const Terms kept = emit(op::TopK{}, {concat({state.finished, scores}, 1), beams}, 2);
    state.finished = kept[0];
    state.is_finished = from_each_row(concat({state.is_finished, finishes}, 1), kept[1]);

    const Term leader = slice(kept[1], 1, {0}, {1}) - beams;
    const Term is_new = less_equal(0, leader);
    const auto of_leader = [&](Term values) { return from_each_row(values, maximum(leader, 0)); };
    state.best_history = select(is_new, gather(history, flattened(of_leader(candidates.parents))),
                                concat({state.best_history, state.best_token}, 1));
    state.best_token = select(is_new, of_leader(candidates.tokens), state.best_token);
    state.best_count = select(is_new, count, state.best_count);
  }

  /// Updates `may_improve`, and tells whether the search has anything left to gain.
  Term judge_prospects(Beams& state, Term count) const {
    const BeamStop stop = generation_.settings.beam_stop;
    if (stop == BeamStop::WhenImpossible)
      count = select(less(0, request_.length_penalty), request_.limit, count);
    const Term hope = per_length(slice(state.running, 1, {0}, {1}), count);
    const Term to_beat = select(state.is_finished, row_min(state.finished), kRuledOut);
    state.may_improve = state.may_improve & row_max(less(to_beat, hope));
    const Term has_prospects = any_true(state.may_improve);
    return stop == BeamStop::WhenEnoughAreFinished ? has_prospects & any_true(~state.is_finished)
                                                   : has_prospects;
  }

  /// Its context has a row for each beam.
  Generation generation_;
  const Request& request_;
  Term prompts_;
};

}  // namespace

Found beam_search(const Generation& generation, const Sequences& start) {
  const Request& request = generation.request;
  generation.builder.begin_node("start_beams", "StartSearch");
  const Term starts = checked(less(0, request.limit), equal(request.temperature, 0),
                              "beam search does not sample: set temperature to 0, or num_beams to 1");
  BeamSearch search(generation);
  const Terms end =
      loop_node(generation.builder, "beam_search", starts, search.begin(start),
                [&](Term number, const Terms& carried) { return search.trip(number, carried); });
  return {search.stack_best(Beams::from(end)), start.history, start.caches};
}

}  // namespace tickgraph::generation
