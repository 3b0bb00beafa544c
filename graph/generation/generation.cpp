#include <tickgraph/graph/generation/generation.h>
#include <tickgraph/graph/generation/saved_cache.h>
#include <tickgraph/graph/generation/searches.h>
#include <tickgraph/graph/ops/basic.h>

namespace tickgraph::generation {
namespace {

Found search(const Generation& generation, const Sequences& start) {
  const auto as_list = [](const Found& found) {
    Terms list{found.tokens, found.history};
    list.insert(list.end(), found.caches.begin(), found.caches.end());
    return list;
  };
  const Terms list = branch_node(
      generation.builder, "one_beam", equal(generation.request.beams, 1),
      [&] { return as_list(sample(generation, start)); },
      [&] { return as_list(beam_search(generation, start)); });
  return {list[0], list[1], {list.begin() + 2, list.end()}};
}

}  // namespace

Graph import_folder(const std::filesystem::path& folder, const LoadOptions& options) {
  const Export source = read_export(folder, options);
  ModelBuilder builder(source.name);
  const Decoder decoder(builder, source);
  Generation generation{builder, source.settings, decoder, read_request(builder, source, decoder)};
  generation.context = decoder.encode(generation.request.encoder_inputs);
  const Sequences start = read_prompt(generation);
  const Found found = search(generation, start);

  // After no trips, a stack may not know its number of rows.
  builder.begin_node("tokens", "Transpose");
  const Term tokens =
      reshape(swap_axes(found.tokens, 0, 1), {dim(generation.request.prompt, 0), dim(found.tokens, 0)});
  builder.info(tokens.id()) = {"tokens", {DataType::Int64, {{{.label = "batch"}, {.label = "m"}}}}};
  builder.output("tokens", tokens.id());
  if (decoder.resumes()) {
    builder.begin_node("save_cache", "SaveCache");
    builder.info(save_caches(found.caches, decoder.caches()).id()).name = "next_cache";
    builder.info(emit(op::Identity{}, {found.history}).id()).name = "next_cached_tokens";
  }
  Graph graph = std::move(builder).finish();
  graph.metadata = source.decoder.graph.metadata;
  return graph;
}

}  // namespace tickgraph::generation
