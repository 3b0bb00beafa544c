#include <numeric>

#include <tickgraph/runtime/profile/recording/histogram.h>

namespace tickgraph {

void Histogram::cover(uint32_t bucket) {
  if (counts.empty()) first_bucket = bucket;
  if (bucket < first_bucket) {
    counts.insert(counts.begin(), first_bucket - bucket, 0);
    first_bucket = bucket;
  }
  counts.resize(std::max<size_t>(counts.size(), bucket - first_bucket + 1));
}

void Histogram::merge(const Histogram& other) {
  if (other.counts.empty()) return;
  cover(other.first_bucket);
  cover(other.first_bucket + other.counts.size() - 1);
  for (size_t i = 0; i < other.counts.size(); ++i)
    counts[other.first_bucket - first_bucket + i] += other.counts[i];
  sum += other.sum;
  least = std::min(least, other.least);
  most = std::max(most, other.most);
}

uint64_t Histogram::count() const { return std::accumulate(counts.begin(), counts.end(), uint64_t{0}); }

double Histogram::quantile(double fraction) const {
  double rank = fraction * static_cast<double>(count());
  for (size_t i = 0; i < counts.size(); ++i) {
    const auto here = static_cast<double>(counts[i]);
    if (here > 0 && rank <= here) {
      const double low = std::max(least, start_of(first_bucket + i));
      const double high = std::min(most, start_of(first_bucket + i + 1));
      return std::min(most, low + (high - low) * rank / here);
    }
    rank -= here;
  }
  return most;
}

}  // namespace tickgraph
