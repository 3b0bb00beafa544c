#pragma once

#include <tickgraph/graph/generation/decoder.h>

namespace tickgraph::generation {

/// Stands for no token in a prompt or a history.
inline constexpr double kPadding = -1;

/// A run's inputs, checked and in the forms that the rest of the graph needs. Options are scalars.
struct Request {
  /// [rows, n], with padding moved to the left.
  Term prompt;
  /// [rows, 1], without the padding.
  Term lengths;
  /// One for each input of the encoder.
  Terms encoder_inputs;
  /// What an earlier run left, if the decoder resumes.
  Term cache;
  Term cached_tokens;

  /// `max_new_tokens`, or fewer if the model has no positions for them.
  Term limit;
  Term temperature;
  Term top_k;
  Term top_p;
  /// Never negative.
  Term seed;
  Term repetition_penalty;
  /// A size.
  Term beams;
  Term length_penalty;
  /// A vector that ends with an entry that is no token, so that it is never empty.
  Term stop_tokens;
  /// What follows the stop token in a row that ends before others.
  Term pad_token;
};

/// Declares the graph's inputs, and adds the node that checks them.
Request read_request(ModelBuilder& builder, const Export& source, const Decoder& decoder);

/// Whether each of the tokens ends its sequence.
Term is_stop_token(Term tokens, const Request& request);

}  // namespace tickgraph::generation
