#include <tickgraph/base/checked.h>
#include <tickgraph/graph/generation/saved_cache.h>

namespace tickgraph::generation {
namespace {

/// The sizes of one position of one row, once the length is the second axis.
std::vector<int64_t> position_sizes(const CacheForm& form) {
  std::vector<int64_t> sizes = form.sizes;
  std::swap(sizes[1], sizes[form.length_axis]);
  return {sizes.begin() + 2, sizes.end()};
}

int64_t features_of(const CacheForm& form) { return Shape(position_sizes(form)).elements(); }

Term shared_length(Term prompt, Term cached_tokens) {
  const Term most = minimum(dim(prompt, 1) - 1, dim(cached_tokens, 1));
  const Term start = slice(prompt, 1, {0}, most);
  const Term agrees = equal(start, slice(cached_tokens, 1, {0}, most)) & less_equal(0, start);
  return minimum(most, emit(op::Reduce{.kind = op::ReduceKind::Min}, {select(agrees, most, iota(most))}));
}

}  // namespace

CacheForm saved_form(const std::vector<CacheForm>& forms) {
  CacheForm saved{.type = forms.front().type, .sizes = {0, 0, 0}, .length_axis = 1};
  for (const CacheForm& form : forms) {
    saved.sizes.back() = checked_add(saved.sizes.back(), features_of(form));
    if (form.type != saved.type) saved.type = DataType::Float32;
  }
  return saved;
}

Term save_caches(const Terms& caches, const std::vector<CacheForm>& forms) {
  const DataType type = saved_form(forms).type;
  Terms parts;
  for (size_t i = 0; i < caches.size(); ++i) {
    const Term by_position = swap_axes(cast(caches[i], type), 1, forms[i].length_axis);
    parts.push_back(reshape(by_position, {shape(by_position, 0, 2), features_of(forms[i])}));
  }
  return concat(parts, 2);
}

Terms restore_caches(const Request& request, const Decoder& decoder) {
  const Term rows = dim(request.prompt, 0);
  const auto restore = [&] {
    const Term saved = checked(request.cache, equal(shape(request.cache, 0, 2), shape(request.cached_tokens)),
                               "cache and cached_tokens differ in their rows or their length");
    const Term length = shared_length(request.prompt, request.cached_tokens);
    const Term shared = slice(saved, 1, {0}, length);
    Terms caches;
    int64_t start = 0;
    for (const CacheForm& form : decoder.caches()) {
      const Term part = slice(shared, 2, {start}, {start + features_of(form)});
      const Term by_position = reshape(part, {shape(part, 0, 2), Ints(position_sizes(form)).beside(part)});
      caches.push_back(cast(swap_axes(by_position, 1, form.length_axis), form.type));
      start += features_of(form);
    }
    return caches;
  };
  return either(equal(dim(request.cached_tokens, 0), rows), restore,
                [&] { return decoder.empty_caches(rows); });
}

}  // namespace tickgraph::generation
