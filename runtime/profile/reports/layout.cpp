#include <set>

#include <tickgraph/base/os/process.h>
#include <tickgraph/runtime/profile/reports/layout.h>

namespace tickgraph {
namespace {

/// Draws an edge between two regions in the one that holds both ends, from and to the nodes that own them.
class RegionGraphs {
 public:
  RegionGraphs(const RunRecord& record, Drawing drawing)
      : record_(record),
        outline_(record.outline),
        drawing_(drawing),
        inputs_read_(outline_.nodes.size()),
        graphs_(outline_.regions.size()) {
    for (size_t i = 0; i < outline_.inputs.size(); ++i) {
      for (const OriginId reader : outline_.inputs[i].nodes) inputs_read_[reader].push_back(i);
      add_port(text('i', i), outline_.inputs[i]);
    }
    for (OriginId id = 0; id < std::ssize(outline_.nodes); ++id) add_node(id);
    for (size_t i = 0; i < outline_.outputs.size(); ++i) {
      add_port(text('o', i), outline_.outputs[i]);
      add_edges(outline_.outputs[i].nodes, {}, {text('o', i), 0});
    }
  }

  std::string dot() const {
    std::string out;
    for (const Statements& graph : graphs_) {
      // The limits trade a little straightness for much time on graphs with long edges.
      out += text("digraph{", graph.nodes.size() > kLargeGraph ? "nslimit=0.5;nslimit1=2;mclimit=0.3;" : "",
                  "ranksep=0.2;nodesep=0.2;edge[arrowhead=none];",
                  "node[shape=box,fixedsize=true,label=\"\",width=2.4,height=0.46];\n");
      for (const std::string& statement : graph.nodes) out += statement + ";\n";
      for (const std::string& statement : graph.edges) out += statement + ";\n";
      out += "}\n";
    }
    return out;
  }

 private:
  static constexpr size_t kLargeGraph = 400;

  struct Statements {
    std::vector<std::string> nodes;
    std::set<std::string> edges;
  };
  struct End {
    std::string box;
    int32_t region;
  };

  /// The node whose box shows this one, or kNone.
  OriginId box_of(OriginId id) const {
    const Outline::Node& node = outline_.nodes[id];
    // Constants would double the drawing and tell nothing.
    if (drawing_ == Drawing::AllNodes) return node.op == "Constant" ? kNone : id;
    if (record_.nodes[id].counts.executions == 0) return kNone;
    return node.arms.empty() ? record_.nodes[id].kernel.group : id;
  }

  /// Whether edges lead through a node that has no box. Those that carry only sizes would be clutter.
  bool passes_data(OriginId id) const {
    const std::string& op = outline_.nodes[id].op;
    return record_.nodes[id].counts.executions > 0 && op != "Shape" && op != "Size";
  }

  End end_at(OriginId id) const { return {text('n', id), outline_.nodes[id].region}; }

  void add_node(OriginId id) {
    const OriginId box = box_of(id);
    if (box == kNone) return;
    const Outline::Node& node = outline_.nodes[id];
    if (box == id)
      graphs_[node.region].nodes.push_back(text('n', id, node.arms.empty() ? "" : "[height=0.78]"));
    add_edges(node.sources, inputs_read_[id], end_at(box));
  }

  void add_port(const std::string& box, const Outline::Port& port) {
    const double width = std::clamp(0.3 + 0.08 * static_cast<double>(port.name.size()), 0.7, 2.4);
    graphs_[0].nodes.push_back(text(box, "[height=0.3,width=", width, ']'));
  }

  void add_edges(std::vector<OriginId> sources, std::vector<size_t> inputs, const End& to) {
    std::set<OriginId> seen;
    while (!sources.empty()) {
      const OriginId source = sources.back();
      sources.pop_back();
      if (const OriginId box = box_of(source); box != kNone) {
        add_edge(end_at(box), to);
      } else if (passes_data(source) && seen.insert(source).second) {
        std::ranges::copy(outline_.nodes[source].sources, std::back_inserter(sources));
        std::ranges::copy(inputs_read_[source], std::back_inserter(inputs));
      }
    }
    for (const size_t input : inputs) add_edge({text('i', input), 0}, to);
  }

  void add_edge(End from, End to) {
    while (from.region != to.region) {
      End& inner = from.region > to.region ? from : to;
      inner = {text('n', outline_.regions[inner.region].owner), outline_.regions[inner.region].parent};
    }
    if (from.box != to.box) graphs_[from.region].edges.insert(text(from.box, "->", to.box));
  }

  const RunRecord& record_;
  const Outline& outline_;
  Drawing drawing_;
  /// For each node, the inputs that it reads.
  std::vector<std::vector<size_t>> inputs_read_;
  std::vector<Statements> graphs_;
};

std::string run_dot(const std::string& source) {
  os::ProgramResult dot = os::run_program({"dot", "-Tplain"}, source);
  // A build tree's programs also work when they are not started through ./dev.
  if (dot.start_error) dot = os::run_program({TICKGRAPH_DOT, "-Tplain"}, source);
  if (dot.start_error)
    fail(ErrorCode::Unsupported,
         "the page needs Graphviz's `dot` on PATH, to lay out the graph: ", dot.start_error.message());
  if (!dot.succeeded)
    fail(ErrorCode::Unsupported, "Graphviz's `dot` could not lay out the graph: ", dot.errors);
  return dot.output;
}

}  // namespace

std::string lay_out(const RunRecord& record, Drawing drawing) {
  return run_dot(RegionGraphs(record, drawing).dot());
}

}  // namespace tickgraph
