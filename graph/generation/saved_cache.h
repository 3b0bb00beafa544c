#pragma once

#include <tickgraph/graph/generation/request.h>

/// Between the turns of a conversation, all of a decoder's caches are kept as one tensor, [rows, length,
/// features], beside the tokens that they were made from.
namespace tickgraph::generation {

CacheForm saved_form(const std::vector<CacheForm>& forms);
Term save_caches(const Terms& caches, const std::vector<CacheForm>& forms);

/// The caches for the longest start that all rows of the prompt share with the request's cached tokens. That
/// never includes padding or the prompt's last token, and may be empty.
Terms restore_caches(const Request& request, const Decoder& decoder);

}  // namespace tickgraph::generation
