#pragma once

#include <tickgraph/graph/generation/request.h>

namespace tickgraph::generation {

/// What a search carries from token to token. The first axis of each is the row.
struct Sequences {
  /// Int64 [rows, 1]: the token that the decoder reads next, and the sequence's length with it.
  Term token;
  Term lengths;
  /// The tokens that it has read, with padding on the left, and its caches of them.
  Term history;
  /// Bool [rows, vocabulary]: the tokens that the repetition penalty applies to. Without one, it is empty.
  Term seen;
  Terms caches;

  /// As a loop carries them, after `own` values of the search itself.
  Terms after(Terms own) const;
  static Sequences from(const Terms& carried, size_t own_count);
  /// The rows that an Int64 vector lists.
  Sequences rows(Term chosen) const;
  /// With the token that comes next.
  Sequences followed_by(Term next) const;
};

/// All that the parts of a generation share.
struct Generation {
  ModelBuilder& builder;
  const Settings& settings;
  const Decoder& decoder;
  Request request;
  Context context;
};

/// Reads all of the prompt but its last token, which the first trip of the search reads like any other. So no
/// logits are worked out for the prompt. It completes the context.
Sequences read_prompt(Generation& generation);
/// Reads each row's next token, which joins its history. Gives the logits of the one after it.
Term read_token(const Generation& generation, Sequences& sequences);

/// What a search gives.
struct Found {
  /// [new tokens, rows].
  Term tokens;
  /// Caches for a later run, and the tokens that they were made from.
  Term history;
  Terms caches;
};

}  // namespace tickgraph::generation
