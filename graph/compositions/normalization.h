#pragma once

#include <tickgraph/graph/terms.h>

/// The usual normalisations, out of core ops. Where channels matter, x is [batch, channels, ...].
namespace tickgraph::terms {

/// See op::Normalize.
Term normalize(Term x, int64_t axis, double epsilon, bool center = true);
/// The mean and the inverse deviation that `normalize` uses, in `type`, with the reduced axes kept.
Terms normalization_statistics(Term x, int64_t axis, double epsilon, bool center, DataType type);

/// `x * scale + bias`, with one entry of each for every channel.
Term scale_channels(Term x, Term scale, Term bias);
/// With given statistics. The factor and the offset are worked out first, so that they fold to constants.
Term batch_normalize(Term x, Term mean, Term variance, Term scale, Term bias, double epsilon);
/// x less its mean over some axes. The mean of what is left is taken off too, since a large mean is rounded
/// to steps that may be as large as the deviations.
Term deviations(Term x, const Ints& axes);
/// Each channel's mean and variance over the batch.
Terms batch_statistics(Term x);
/// Normalises each group of channels, and gives [batch, groups, channels / groups, ...].
Term normalize_groups(Term x, int64_t groups, double epsilon);

/// What to divide x by so that no square or sum of it overflows or vanishes: its largest magnitude along the
/// axes that `reduce_max` reduces and keeps, or 1 if that is zero or infinite.
Term safe_scale(Term x, const std::function<Term(Term)>& reduce_max);
/// Divides by the 1-norm or the 2-norm along an axis. Where that is zero, so is the result.
Term lp_normalize(Term x, int64_t axis, int64_t p);
/// `x / (bias + alpha * m) ^ beta`, where m is the mean square over `size` neighbouring channels.
Term local_response_normalize(Term x, int64_t size, double alpha, double beta, double bias);

}  // namespace tickgraph::terms
