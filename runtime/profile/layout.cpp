#include <array>
#include <cerrno>
#include <cstdio>
#include <set>
#include <system_error>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tickgraph/runtime/profile/layout.h>

namespace tickgraph {
namespace {

/// Draws an edge between two regions in the one that holds both ends, from and to the nodes that own them.
class RegionGraphs {
 public:
  explicit RegionGraphs(const RunRecord& record)
      : outline_(record.outline), graphs_(outline_.regions.size()) {
    for (OriginId id = 0; id < std::ssize(outline_.nodes); ++id) add_node(id);
    for (size_t i = 0; i < outline_.inputs.size(); ++i) add_port(text('i', i), outline_.inputs[i], true);
    for (size_t i = 0; i < outline_.outputs.size(); ++i) add_port(text('o', i), outline_.outputs[i], false);
  }

  std::string dot() const {
    std::string out;
    for (const Statements& graph : graphs_) {
      // The limits trade a little straightness for much time on graphs with long edges.
      out += text("digraph{",
                  graph.nodes.size() > kLargeGraph ? "nslimit=0.5;nslimit1=2;mclimit=0.3;splines=line;" : "",
                  "ranksep=0.25;nodesep=0.2;edge[arrowhead=none];",
                  "node[shape=box,fixedsize=true,label=\"\",width=1.9,height=0.46];\n");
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

  /// Constants would double the drawing and tell nothing.
  bool drawn(OriginId id) const { return outline_.nodes[id].op != "Constant"; }

  void add_node(OriginId id) {
    if (!drawn(id)) return;
    const Outline::Node& node = outline_.nodes[id];
    graphs_[node.region].nodes.push_back(text('n', id, node.arms.empty() ? "" : "[height=0.78]"));
    for (const OriginId source : node.sources) {
      End from = end_at(source);
      End to = end_at(id);
      while (from.region != to.region) lift(from.region > to.region ? from : to);
      if (from.node != to.node && drawn(source))
        graphs_[from.region].edges.insert(text('n', from.node, "->n", to.node));
    }
  }

  void add_port(const std::string& name, const Outline::Port& port, bool is_input) {
    graphs_[0].nodes.push_back(name + "[height=0.3]");
    for (const OriginId id : port.nodes) {
      End end = end_at(id);
      while (end.region != 0) lift(end);
      if (drawn(id))
        graphs_[0].edges.insert(is_input ? text(name, "->n", end.node) : text('n', end.node, "->", name));
    }
  }

  struct End {
    OriginId node;
    int32_t region;
  };
  End end_at(OriginId id) const { return {id, outline_.nodes[id].region}; }
  void lift(End& end) const {
    end = {outline_.regions[end.region].owner, outline_.regions[end.region].parent};
  }

  const Outline& outline_;
  std::vector<Statements> graphs_;
};

/// An unnamed file. Unlike a pipe it cannot fill up, or raise SIGPIPE in the host.
class ScratchFile {
 public:
  explicit ScratchFile(const std::string& content = {}) : file_(std::tmpfile(), std::fclose) {
    if (!file_ || std::fwrite(content.data(), 1, content.size(), file_.get()) != content.size() ||
        std::fseek(file_.get(), 0, SEEK_SET) != 0)
      fail(ErrorCode::Io,
           "cannot write a temporary file for Graphviz: ", std::generic_category().message(errno));
  }
  int descriptor() const { return fileno(file_.get()); }
  std::string content() const {
    std::string content;
    std::array<char, 4096> block{};
    for (ssize_t count = 0;
         (count = pread(descriptor(), block.data(), block.size(), std::ssize(content))) > 0;)
      content.append(block.data(), count);
    return content;
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

std::string run_dot(const std::string& source) {
  const ScratchFile input(source);
  const ScratchFile output;
  const ScratchFile errors;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.descriptor(), STDERR_FILENO);
  std::string name = "dot";
  std::string format = "-Tplain";
  const std::array<char*, 3> arguments{name.data(), format.data(), nullptr};
  pid_t child = 0;
  int error = posix_spawnp(&child, name.c_str(), &actions, nullptr, arguments.data(), environ);
  // A build tree's programs also work when they are not started through ./dev.
  if (error != 0) error = posix_spawn(&child, TICKGRAPH_DOT, &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    fail(ErrorCode::Unsupported, "the page needs Graphviz's `dot` on PATH, to lay out the graph: ",
         std::generic_category().message(error));

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status != 0)
    fail(ErrorCode::Unsupported, "Graphviz's `dot` could not lay out the graph: ", errors.content());
  return output.content();
}

}  // namespace

std::string lay_out(const RunRecord& record) { return run_dot(RegionGraphs(record).dot()); }

}  // namespace tickgraph
