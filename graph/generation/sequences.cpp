#include <tickgraph/graph/generation/saved_cache.h>
#include <tickgraph/graph/generation/sequences.h>

namespace tickgraph::generation {
namespace {

/// The prompt as the decoder wants it, and which of its tokens are no padding.
StepInputs laid_out_prompt(const Request& request, const Decoder& decoder) {
  const Term prompt = request.prompt;
  const Term width = dim(prompt, 1);
  const Term columns = expand(iota(width), shape(prompt));
  const Term padding = width - request.lengths;
  if (!decoder.packs_rows())
    return {maximum(prompt, 0), maximum(columns - padding, 0), less_equal(0, prompt)};
  // What follows a short row is read as tokens, which that row's later ones overwrite.
  return {from_each_row(prompt, minimum(columns + padding, width - 1)), columns,
          filled(true, shape(prompt), prompt)};
}

}  // namespace

Terms Sequences::after(Terms own) const {
  own.insert(own.end(), {token, lengths, history, seen});
  own.insert(own.end(), caches.begin(), caches.end());
  return own;
}

Sequences Sequences::from(const Terms& carried, size_t own_count) {
  const auto at = carried.begin() + static_cast<ptrdiff_t>(own_count);
  return {at[0], at[1], at[2], at[3], {at + 4, carried.end()}};
}

Sequences Sequences::rows(Term chosen) const {
  Terms values = after({});
  for (Term& value : values) value = gather(value, chosen);
  return from(values, 0);
}

Sequences Sequences::followed_by(Term next) const { return {next, lengths + 1, history, seen, caches}; }

Sequences read_prompt(Generation& generation) {
  const Request& request = generation.request;
  const Decoder& decoder = generation.decoder;
  const Term prompt = request.prompt;
  generation.builder.begin_node("prompt_inputs", "DecoderInputs");
  StepInputs inputs = laid_out_prompt(request, decoder);
  inputs.caches = decoder.resumes() ? restore_caches(request, decoder) : decoder.empty_caches(dim(prompt, 0));
  const Term start = dim(inputs.caches.front(), decoder.caches().front().length_axis);
  const Term last = dim(prompt, 1) - 1;
  // A decoder needs a token to read, also to make its cross-attention's caches.
  const Term end = maximum(last, start + 1);
  inputs.tokens = slice(inputs.tokens, 1, start, end);
  inputs.positions = slice(inputs.positions, 1, start, end);
  inputs.mask = slice(inputs.mask, 1, {0}, end);

  Terms caches = decoder.read_prompt(inputs, generation.context);
  for (size_t i = 0; i < caches.size(); ++i)
    caches[i] = slice(caches[i], decoder.caches()[i].length_axis, {0}, last);
  return {slice(prompt, 1, last, {INT64_MAX}), request.lengths, slice(prompt, 1, {0}, last), {}, caches};
}

Term read_token(const Generation& generation, Sequences& sequences) {
  generation.builder.begin_node("decoder_inputs", "DecoderInputs");
  sequences.history = concat({sequences.history, sequences.token}, 1);
  const Terms results = generation.decoder.step(
      {sequences.token, sequences.lengths - 1, less_equal(0, sequences.history), sequences.caches},
      generation.context);
  sequences.caches = {results.begin() + 1, results.end()};
  return results.front();
}

}  // namespace tickgraph::generation
