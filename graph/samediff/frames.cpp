#include <map>

#include <tickgraph/graph/passes/topological_order.h>
#include <tickgraph/graph/samediff/wiring.h>

namespace tickgraph::samediff {
namespace {

constexpr int32_t kMainFrame = 0;

/// Orders the vertices twice, each time with one more vertex for every frame. The first stands after the
/// frame's Enter nodes and before all that they feed, and gives each vertex its frame. The second stands
/// after the frame's content and before its Exit nodes, which is where the loop runs.
class FrameFinder {
 public:
  FrameFinder(const SourceModel& model, const Wiring& wiring)
      : model_(model),
        wiring_(wiring),
        count_(static_cast<int32_t>(wiring.vertices.size())),
        homes_(count_, kMainFrame),
        entered_(count_, kNone),
        merges_(count_, kNone) {
    std::map<int64_t, int32_t> numbers;
    for (int32_t id = 0; id < count_; ++id) {
      if (role(id) == Role::LoopMerge) merges_[at(id).inputs[1].vertex] = id;
      if (role(id) != Role::Enter) continue;
      const auto next = static_cast<int32_t>(numbers.size() + 1);
      entered_[id] = numbers.try_emplace(model.nodes[id].integers.front(), next).first->second;
    }
    frames_.resize(numbers.size() + 1);
    nests_.resize(frames_.size());
  }

  std::vector<LoopFrame> run() && {
    Predecessors before(count_ + frames_.size());
    for (int32_t id = 0; id < count_; ++id) {
      for (const int32_t source : sources(id))
        before[id].push_back(role(source) == Role::Enter ? count_ + entered_[source] : source);
      if (role(id) == Role::Enter) before[count_ + entered_[id]].push_back(id);
    }
    for (const int32_t id : ordered(before)) {
      if (id < count_) in_context(id, [&] { assign(id); });
    }

    for (int32_t id = 0; id < count_; ++id) {
      before[id] = sources(id);
      if (role(id) == Role::Enter) homes_[id] = nests_[entered_[id]].parent;
      if (role(id) == Role::Exit) before[id].push_back(count_ + visible_in(at(id).inputs[0].vertex));
      before[count_ + homes_[id]].push_back(id);
    }
    for (int32_t frame = 1; frame < std::ssize(frames_); ++frame)
      before[count_ + nests_[frame].parent].push_back(count_ + frame);
    for (const int32_t id : ordered(before)) {
      if (id < count_) in_context(id, [&] { record(id); });
      if (id != count_ + kMainFrame)
        frames_[id < count_ ? homes_[id] : nests_[id - count_].parent].steps.push_back(id);
    }
    for (int32_t id = 0; id < count_; ++id) {
      if (role(id) == Role::Enter && frames_[entered_[id]].predicate.vertex == kNone)
        in_context(id, [] { fail(ErrorCode::InvalidModel, "its loop has neither a LoopCond nor an Exit"); });
    }
    return std::move(frames_);
  }

 private:
  struct Nest {
    int32_t parent = kMainFrame;
    size_t depth = 0;
  };

  const Vertex& at(int32_t id) const { return wiring_.vertices[id]; }
  Role role(int32_t id) const { return at(id).role; }
  int32_t visible_in(int32_t id) const { return role(id) == Role::Enter ? entered_[id] : homes_[id]; }

  template <class Body>
  void in_context(int32_t id, const Body& body) const {
    with_context([&] { return describe_vertex(model_, wiring_, id); }, body);
  }

  /// What must run first. The edge from a NextIteration to its Merge is turned around.
  std::vector<int32_t> sources(int32_t id) const {
    std::vector<int32_t> result;
    for (const Port input : at(id).inputs) result.push_back(input.vertex);
    if (role(id) == Role::LoopMerge) result.pop_back();
    if (merges_[id] != kNone) result.push_back(merges_[id]);
    for (const Port wait : at(id).waits) result.push_back(wait.vertex);
    return result;
  }

  std::vector<int32_t> ordered(const Predecessors& before) const {
    TopologicalOrder order = topological_order(before);
    if (order.on_cycle == kNone) return std::move(order.vertices);
    const int32_t shown = order.on_cycle < count_ ? order.on_cycle : before[order.on_cycle].front();
    fail(ErrorCode::InvalidModel, describe_vertex(model_, wiring_, shown),
         order.on_cycle < count_ ? "" : "'s loop", " depends on its own result");
  }

  int32_t innermost(int32_t a, int32_t b) const {
    if (nests_[a].depth < nests_[b].depth) std::swap(a, b);
    int32_t outer = a;
    while (nests_[outer].depth > nests_[b].depth) outer = nests_[outer].parent;
    if (outer != b) fail(ErrorCode::InvalidModel, "its inputs come from two loops that do not nest");
    return a;
  }

  void assign(int32_t id) {
    int32_t& home = homes_[id];
    for (const int32_t source : sources(id)) home = innermost(home, visible_in(source));
    if (role(id) == Role::Enter) {
      Nest& nest = nests_[entered_[id]];
      const int32_t parent = innermost(nest.parent, home);
      nest = {parent, nests_[parent].depth + 1};
      if (nest.depth > kMaxNesting)
        fail(ErrorCode::Unsupported, "loops may nest at most ", kMaxNesting, " deep");
    } else if (role(id) == Role::Exit) {
      home = nests_[require_loop(id, visible_in(at(id).inputs[0].vertex))].parent;
    } else if (role(id) == Role::LoopMerge) {
      require_loop(id, entered_[at(id).inputs[0].vertex]);
    } else if (role(id) == Role::NextIteration) {
      require_loop(id, merges_[id] == kNone ? kMainFrame : homes_[merges_[id]]);
    }
  }

  int32_t require_loop(int32_t id, int32_t frame) const {
    if (frame == kMainFrame) fail(ErrorCode::InvalidModel, "it belongs to no loop");
    if (homes_[id] != frame) fail(ErrorCode::InvalidModel, "it reads a value of an inner loop with no Exit");
    return frame;
  }

  void record(int32_t id) {
    LoopFrame& home = frames_[homes_[id]];
    if (role(id) == Role::LoopMerge) {
      if (merges_[at(id).inputs[1].vertex] != id) fail(ErrorCode::Unsupported, "it shares its NextIteration");
      variable_numbers_[id] = home.variables.size();
      home.variables.push_back({id});
    } else if (role(id) == Role::LoopCond && homes_[id] != kMainFrame) {
      set_predicate(home, {id});
    } else if (role(id) == Role::Exit) {
      const Port last = at(id).inputs[0];
      const Vertex& gate = at(last.vertex);
      if (gate.role != Role::Switch || last.index != 0 || role(gate.inputs[0].vertex) != Role::LoopMerge ||
          homes_[last.vertex] != homes_[gate.inputs[0].vertex]) {
        fail(ErrorCode::Unsupported, "an Exit must take the false side of a loop variable's Switch");
      }
      LoopFrame& loop = frames_[homes_[last.vertex]];
      set_predicate(loop, gate.inputs[1]);
      LoopVariable& variable = loop.variables[variable_numbers_.at(gate.inputs[0].vertex)];
      variable.last = last;
      variable.exits.push_back(id);
    }
  }

  static void set_predicate(LoopFrame& loop, Port predicate) {
    if (loop.predicate.vertex != kNone && loop.predicate != predicate)
      fail(ErrorCode::Unsupported, "its loop has two conditions");
    loop.predicate = predicate;
  }

  const SourceModel& model_;
  const Wiring& wiring_;
  int32_t count_;
  /// For each vertex: the frame in which it runs, the one that an Enter enters, and a NextIteration's Merge.
  std::vector<int32_t> homes_;
  std::vector<int32_t> entered_;
  std::vector<int32_t> merges_;
  std::map<int32_t, size_t> variable_numbers_;
  std::vector<LoopFrame> frames_;
  std::vector<Nest> nests_;
};

}  // namespace

std::vector<LoopFrame> find_frames(const SourceModel& model, const Wiring& wiring) {
  return FrameFinder(model, wiring).run();
}

}  // namespace tickgraph::samediff
