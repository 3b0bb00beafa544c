#include <algorithm>
#include <cstdlib>

#include <tickgraph/program/kernel/merge.h>

namespace tickgraph {
namespace {

/// Bounds that keep a kernel within a device's registers and arguments.
constexpr size_t kMaxExprs = 96;
constexpr size_t kMaxAccesses = 32;
/// A producer that would be computed again at each point that it is broadcast to must be this cheap, and
/// the consumer this small. One that reduces is bound by memory, and may be larger.
constexpr size_t kMaxRepeatedExprs = 6;
constexpr int64_t kMaxRepeatedPoints = 1 << 12;
constexpr int64_t kMaxRepeatedReducedPoints = 1 << 20;

/// A length equals a fixed size only by chance, and a guard on that would fail on the next trip.
bool equivalent(const Dim& a, const Dim& b) {
  return a.hint() == b.hint() && a.is_run_time() == b.is_run_time() && a == b;
}

struct Digit {
  AxisSource source;
  Dim extent;
  Dim stride;
};

/// The axes along which `at` moves, slowest first, or else those along which it does not.
std::vector<Digit> digits(const Dims& extents, const Affine& at, bool moving) {
  std::vector<Digit> result;
  for (int32_t axis = 0; axis < std::ssize(extents); ++axis) {
    if (!extents[axis].same(1) && at.strides[axis].same(0) != moving)
      result.push_back({{axis}, extents[axis], at.strides[axis]});
  }
  std::ranges::sort(result, {}, [](const Digit& digit) {
    return std::pair(-std::abs(digit.stride.hint()), digit.source.axis);
  });
  return result;
}

/// Takes `extent` steps off the fastest digit.
bool consume(std::vector<Digit>& rest, const Dim& extent) {
  Digit& digit = rest.back();
  if (equivalent(digit.extent, extent)) {
    rest.pop_back();
    return true;
  }
  const std::optional<Dim> left = exact_quotient(digit.extent, extent);
  if (left) digit = {{digit.source.axis, digit.source.scale * extent}, *left, digit.stride * extent};
  return left.has_value();
}

bool pair_digits(std::vector<Digit> first, std::vector<Digit> second, std::vector<CommonAxis>& axes) {
  while (!first.empty() && !second.empty()) {
    if (!equivalent(first.back().stride, second.back().stride)) return false;
    const Dim extent =
        (first.back().extent.hint() <= second.back().extent.hint() ? first : second).back().extent;
    axes.push_back({extent, first.back().source, second.back().source});
    if (!consume(first, extent) || !consume(second, extent)) return false;
  }
  return first.empty() && second.empty();
}

bool is_plain_load(const Expr& expr) {
  return expr.kind == ExprKind::Load && expr.args[0] == kNone && expr.args[1] == kNone;
}

bool stores_to(const Kernel& kernel, BufferId buffer) {
  return std::ranges::count(kernel.stores, buffer, &Store::buffer) > 0;
}

size_t access_count(const Kernel& kernel) {
  return kernel.stores.size() + std::ranges::count(kernel.exprs, ExprKind::Load, &Expr::kind);
}

bool is_cheap_to_repeat(const Kernel& producer, const Kernel& consumer) {
  const auto is_cheap = [](const Expr& expr) {
    using enum ScalarOp;
    return expr.kind != ExprKind::Apply || std::ranges::count(std::array{Add, Sub, Mul, Neg, Min, Max, Equal,
                                                                         Less, LessEqual, Not, And, Select},
                                                              expr.function) > 0;
  };
  double points = 1;
  for (const Dim& extent : consumer.extents) points *= static_cast<double>(extent.hint());
  return producer.exprs.size() <= kMaxRepeatedExprs && !producer.can_fail() &&
         std::ranges::all_of(producer.exprs, is_cheap) &&
         points <=
             static_cast<double>(consumer.inner_rank > 0 ? kMaxRepeatedReducedPoints : kMaxRepeatedPoints);
}

/// Two kernels brought onto one box of points.
struct Aligned {
  Kernel producer;
  Kernel consumer;
  /// The producer now runs more than once for each of its elements, so none of its stores can stay.
  bool repeats = false;
};

std::optional<Aligned> align(const Kernel& producer, const Store& store, const Kernel& consumer,
                             const Expr& load) {
  std::optional<std::vector<CommonAxis>> axes =
      align_accesses(producer.extents, store.at, consumer.extents, load.at);
  if (!axes) return std::nullopt;
  const std::vector<Digit> row = digits(producer.extents, store.at, false);
  const std::vector<Digit> spread = digits(consumer.extents, load.at, false);
  if (row.empty() || spread.empty()) {
    for (const Digit& digit : row) axes->push_back({digit.extent, digit.source, {}});
    for (const Digit& digit : spread) axes->push_back({digit.extent, {}, digit.source});
  } else if (!pair_digits(row, spread, *axes)) {
    return std::nullopt;
  }

  const auto in_row = [](const Kernel& kernel, const AxisSource& source) {
    return source.axis >= static_cast<int32_t>(kernel.outer_rank());
  };
  const auto is_inner = [&](const CommonAxis& axis) {
    return producer.inner_rank > 0 ? in_row(producer, axis.first) : in_row(consumer, axis.second);
  };
  bool repeats = false;
  for (const CommonAxis& axis : *axes) {
    if (consumer.inner_rank > 0 && in_row(consumer, axis.second) != is_inner(axis)) return std::nullopt;
    repeats = repeats || (row.empty() && !spread.empty() && (axis.first.axis == kNone) != is_inner(axis));
    if (producer.inner_rank > 0 && axis.first.axis == kNone) return std::nullopt;
  }
  if (repeats && !is_cheap_to_repeat(producer, consumer)) return std::nullopt;

  std::ranges::reverse(*axes);
  const size_t inner_rank = std::ranges::stable_partition(*axes, std::not_fn(is_inner)).size();
  Dims extents;
  std::vector<AxisSource> from_producer;
  std::vector<AxisSource> from_consumer;
  for (const CommonAxis& axis : *axes) {
    extents.push_back(axis.extent);
    from_producer.push_back(axis.first);
    from_consumer.push_back(axis.second);
  }
  Aligned aligned{producer, consumer, repeats};
  remap_axes(aligned.producer, from_producer, extents, inner_rank);
  remap_axes(aligned.consumer, from_consumer, extents, inner_rank);
  return aligned;
}

/// For each of the consumer's expressions, the producer's that has its value, or kNone. Nothing if the
/// merged kernel would read an element that another point writes.
std::optional<std::vector<ExprId>> find_forwards(const Kernel& producer, const Kernel& consumer) {
  const auto is_safe = [&](const Expr& load, const Kernel& writer) {
    return load.kind != ExprKind::Load || std::ranges::all_of(writer.stores, [&](const Store& store) {
             return store.buffer != load.buffer || (writer.inner_rank == 0 && store.offset == kNone &&
                                                    is_plain_load(load) && equivalent(store.at, load.at));
           });
  };
  if (!std::ranges::all_of(producer.exprs, [&](const Expr& expr) {
        return is_safe(expr, producer) && is_safe(expr, consumer);
      }))
    return std::nullopt;

  std::vector<ExprId> forwards;
  for (const Expr& expr : consumer.exprs) {
    forwards.push_back(kNone);
    if (expr.kind != ExprKind::Load || !stores_to(producer, expr.buffer)) {
      if (!is_safe(expr, consumer)) return std::nullopt;
      continue;
    }
    const auto source = std::ranges::find_if(producer.stores, [&](const Store& store) {
      return store.buffer == expr.buffer && store.offset == kNone &&
             producer.exprs[store.value].type == expr.type && equivalent(store.at, expr.at);
    });
    if (!is_plain_load(expr) || source == producer.stores.end() || stores_to(consumer, expr.buffer))
      return std::nullopt;
    forwards.back() = source->value;
  }
  return forwards;
}

/// Both are over the same points.
bool append(Kernel& producer, const Kernel& consumer, bool repeats, ReadCounts& reads) {
  std::optional<std::vector<ExprId>> ids = find_forwards(producer, consumer);
  if (!ids) return false;
  const auto is_only_read_here = [&](const Store& store) {
    return reads[store.buffer] == std::ranges::count(consumer.exprs, store.buffer, &Expr::buffer);
  };
  if (repeats && !std::ranges::all_of(producer.stores, is_only_read_here)) return false;

  const auto renumber = [&](ExprId& id) { id = id == kNone ? kNone : (*ids)[id]; };
  for (size_t id = 0; id < ids->size(); ++id) {
    if ((*ids)[id] != kNone) {
      --reads[consumer.exprs[id].buffer];
      continue;
    }
    (*ids)[id] = static_cast<ExprId>(producer.exprs.size());
    std::ranges::for_each(producer.exprs.emplace_back(consumer.exprs[id]).args, renumber);
  }
  std::erase_if(producer.stores, [&](const Store& store) { return reads[store.buffer] == 0; });
  for (Store store : consumer.stores) {
    renumber(store.value);
    renumber(store.offset);
    producer.stores.push_back(std::move(store));
  }
  return true;
}

}  // namespace

bool equivalent(const Affine& a, const Affine& b) {
  const auto same_hint = [](const Dim& x, const Dim& y) { return x.hint() == y.hint(); };
  return same_hint(a.offset, b.offset) && std::ranges::equal(a.strides, b.strides, same_hint) &&
         a.offset == b.offset && a.strides == b.strides;
}

std::optional<std::vector<CommonAxis>> align_accesses(const Dims& first_extents, const Affine& first,
                                                      const Dims& second_extents, const Affine& second) {
  std::vector<CommonAxis> axes;
  if (!equivalent(first.offset, second.offset) ||
      !pair_digits(digits(first_extents, first, true), digits(second_extents, second, true), axes))
    return std::nullopt;
  return axes;
}

bool merge_kernels(Kernel& producer, const Kernel& consumer, ReadCounts& reads) {
  if (producer.exprs.size() + consumer.exprs.size() > kMaxExprs ||
      access_count(producer) + access_count(consumer) > kMaxAccesses)
    return false;
  if (producer.inner_rank == consumer.inner_rank && same(producer.extents, consumer.extents) &&
      append(producer, consumer, false, reads))
    return true;

  for (const Expr& load : consumer.exprs) {
    if (!is_plain_load(load)) continue;
    for (const Store& store : producer.stores) {
      if (store.buffer != load.buffer || store.offset != kNone) continue;
      std::optional<Aligned> aligned = align(producer, store, consumer, load);
      if (!aligned || !append(aligned->producer, aligned->consumer, aligned->repeats, reads)) continue;
      producer = std::move(aligned->producer);
      simplify_axes(producer);
      return true;
    }
  }
  return false;
}

}  // namespace tickgraph
