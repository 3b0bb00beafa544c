#include <algorithm>
#include <set>

#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/runtime/api/printable.hpp>
#include <tickgraph/runtime/profile/recording/inspection.h>
#include <tickgraph/runtime/profile/reports/format.h>

namespace tickgraph {
namespace {

std::string label_of(const Graph& graph, OriginId id) {
  const Origin& origin = graph.origins[id];
  return origin.name.empty() ? text(origin.op, " at ", origin.path) : text(origin.name, " (", origin.op, ')');
}

void count_weights(const Graph& graph, Inspection& inspection) {
  std::set<const std::byte*> seen;
  const auto count = [&](const Tensor& tensor) {
    if (!tensor.defined() || tensor.bytes() == 0 || !seen.insert(tensor.data()).second) return;
    ++inspection.weights;
    inspection.weight_bytes += tensor.bytes();
  };
  for (const GraphInput& input : graph.inputs) count(input.default_value);
  for (const Node& node : graph.nodes)
    if (const auto* constant = node.op.as<op::Constant>()) count(constant->value);
}

std::vector<Inspection::LiveValue> live_at_peak(const Graph& graph, const PlanReport& report) {
  const Program& program = *report.plan->program;
  std::vector<OriginId> writers(program.buffers.size(), kNone);
  for (size_t step = 0; step < program.steps.size(); ++step) {
    const std::vector<OriginId>& origins = (*report.steps)[step].origins;
    for_each_buffer(program.steps[step].work, [&](BufferId buffer, bool writes) {
      if (writes && writers[buffer] == kNone && !origins.empty()) writers[buffer] = origins.front();
    });
  }
  std::vector<Inspection::LiveValue> live;
  live.reserve(report.plan->live_at_peak.size());
  for (const BufferId buffer : report.plan->live_at_peak)
    live.push_back({writers[buffer] == kNone ? "(a copy)" : label_of(graph, writers[buffer]),
                    program.buffers[buffer].type, report.plan->bytes_of(buffer)});
  std::ranges::stable_sort(live, std::greater(), &Inspection::LiveValue::bytes);
  return live;
}

Inspection::Planning planning_of(Session& session) {
  const Graph& graph = session.graph();
  Inspection::Planning planning;
  std::set<OriginId> on_host;
  for (const NodeId id : session.trace().evaluated_nodes) {
    ++planning.steps;
    if (id < std::ssize(graph.nodes) && graph.nodes[id].origin != kNone &&
        !graph.nodes[id].op.traits().moves_handles)
      on_host.insert(graph.nodes[id].origin);
  }
  for (const PlanReport& report : session.plans()) {
    planning.steps += report.steps->size();
    for (const StepInfo& step : *report.steps)
      if (step.on_host && !step.origins.empty()) on_host.insert(step.origins.front());
    ++planning.plans;
    if (report.plan->arena_bytes <= planning.arena_bytes) continue;
    planning.arena_bytes = report.plan->arena_bytes;
    planning.lower_bound_bytes = report.plan->arena_lower_bound;
    planning.live_at_peak = live_at_peak(graph, report);
  }
  for (const OriginId id : on_host) planning.host_fallbacks.push_back(label_of(graph, id));
  return planning;
}

std::string ports_text(const std::vector<Inspection::Port>& ports, size_t rows) {
  TextTable table({{}, {}, {}});
  size_t defaults = 0;
  for (const auto& [name, type, has_default] : ports)
    if (!has_default) table.add({name, type});
  for (const auto& [name, type, has_default] : ports)
    if (has_default && defaults++ < rows) table.add({name, type, "has a default"});
  if (defaults > rows) table.add({text('(', defaults - rows, " more)"), "", "have defaults"});
  return table.empty() ? "  none\n" : table.str();
}

std::string metadata_text(const ModelMetadata& metadata, size_t rows) {
  const Properties standard{
      {"producer", metadata.producer},       {"producer version", metadata.producer_version},
      {"domain", metadata.domain},           {"version", metadata.version ? text(*metadata.version) : ""},
      {"description", metadata.description}, {"graph description", metadata.graph_description}};
  TextTable table({{}, {.widest = 80}});
  for (const auto& [key, value] : standard)
    if (!value.empty()) table.add({key, value});
  const size_t shown = std::min(rows, metadata.properties.size());
  for (const auto& [key, value] : std::span(metadata.properties).first(shown)) table.add({key, value});
  if (shown < metadata.properties.size())
    table.add({text('(', metadata.properties.size() - shown, " more)"), ""});
  return table.empty() ? "" : "\nMetadata\n" + table.str();
}

std::string ops_text(const std::map<std::string, size_t>& ops) {
  constexpr size_t kLineWidth = 100;
  std::vector<std::pair<std::string, size_t>> sorted(ops.begin(), ops.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) { return entry.second; });
  std::string out;
  size_t line_start = 0;
  for (const auto& [op, count] : sorted) {
    const std::string entry = text(detail::printable(op), ' ', count);
    if (!out.empty()) out += ',';
    if (!out.empty() && out.size() - line_start + entry.size() > kLineWidth)
      line_start = (out += '\n').size();
    out += (out.size() == line_start ? "  " : " ") + entry;
  }
  return (out.empty() ? "  none" : out) + '\n';
}

std::string planning_text(const Inspection& inspection, size_t rows) {
  const Inspection::Planning& planning = *inspection.planning;
  TextTable table({{}, {}});
  table.add({"steps", text(planning.steps, " in ", count_text(planning.plans, "plan"))});
  table.add({"arena", bytes_text(static_cast<double>(planning.arena_bytes))});
  table.add({"lower bound", bytes_text(static_cast<double>(planning.lower_bound_bytes))});
  table.add({"host fallbacks",
             planning.host_fallbacks.empty() ? "none" : list_text(planning.host_fallbacks, rows)});

  TextTable live({{"", true}, {}, {}});
  for (const auto& [node, type, bytes] :
       std::span(planning.live_at_peak).first(std::min(rows, planning.live_at_peak.size())))
    live.add({bytes_text(static_cast<double>(bytes)), text(type), node});
  if (planning.live_at_peak.size() > rows)
    live.add({"", "", text('(', planning.live_at_peak.size() - rows, " more)")});
  return text("\nPlan on ", inspection.device, '\n', table.str(), live.empty() ? "" : "\nLive at the peak\n",
              live.str());
}

}  // namespace

Inspection inspect(const Graph& graph) {
  Inspection inspection{.model = graph.name, .metadata = graph.metadata, .nodes = graph.origins.size()};
  for (const GraphInput& input : graph.inputs)
    inspection.inputs.push_back(
        {input.name, to_string(graph.values[input.value].declared), input.default_value.defined()});
  for (const GraphOutput& output : graph.outputs)
    inspection.outputs.push_back({output.name, to_string(graph.values[output.value].declared)});
  for (const Origin& origin : graph.origins) {
    ++inspection.ops[origin.op];
    inspection.branches += origin.control == ControlKind::Branch ? 1 : 0;
    inspection.loops += origin.control == ControlKind::Loop ? 1 : 0;
  }
  count_weights(graph, inspection);
  return inspection;
}

Inspection inspect(Session& session) {
  Inspection inspection = inspect(session.graph());
  if (session.trace().liveness) inspection.planning = planning_of(session);
  return inspection;
}

std::string inspection_text(const Inspection& inspection, size_t rows) {
  if (rows == 0) rows = SIZE_MAX;
  return text(
      inspection.model.empty() ? "model" : detail::printable(inspection.model), ": ",
      count_text(inspection.nodes, "node"), ", of which ", inspection.branches, " branch and ",
      inspection.loops, " loop; weights take ", bytes_text(static_cast<double>(inspection.weight_bytes)),
      " in ", count_text(inspection.weights, "tensor"), "\n\nInputs\n", ports_text(inspection.inputs, rows),
      "\nOutputs\n", ports_text(inspection.outputs, rows), "\nOps\n", ops_text(inspection.ops),
      metadata_text(inspection.metadata, rows), inspection.planning ? planning_text(inspection, rows) : "");
}

}  // namespace tickgraph
