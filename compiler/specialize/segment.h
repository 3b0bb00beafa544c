#pragma once

#include <unordered_map>

#include <tickgraph/compiler/specialize/environment.h>

namespace tickgraph {

/// A number that must be `value`, or else is symbol number `symbol`.
struct Pattern {
  int32_t symbol = kNone;
  int64_t value = 0;
};

/// What a segment assumed of a value from outside it.
struct Assumption {
  ValueId value = kNone;
  DataType type = DataType::Undefined;
  std::vector<Pattern> shape;
  /// For integers that decide sizes.
  std::vector<Pattern> elements;
  /// If defined, the elements must be just these.
  Tensor content;
};

/// A value that a segment leaves for what follows it.
struct Yield {
  enum class Kind {
    /// The program's next output.
    Computed,
    Constant,
    /// `elements`, which binding works out.
    Sizes,
    /// The value `source` under another shape.
    Alias,
  };
  ValueId value = kNone;
  Kind kind = Kind::Computed;
  DataType type = DataType::Undefined;
  Dims shape;
  Provenance provenance;
  Tensor constant;
  Dims elements;
  ValueId source = kNone;
};

/// Where a compilation starts.
struct Entry {
  enum class Kind {
    /// At node `index` of the region's order, and as far as sizes can be known.
    Span,
    /// That node alone.
    Single,
    /// Some trips of that node, a Loop whose stacked outputs have no known length. The body's parameters
    /// hold the carried values, and the environment's `chunk_trips` a limit. It yields those again,
    /// `chunk_condition`, and as each stacked output a tensor with room to spare.
    LoopChunk,
  };
  static constexpr size_t kKinds = 3;

  Kind kind = Kind::Span;
  RegionId region = kMainRegion;
  size_t index = 0;
};

/// A Program, with the conditions under which it stands for a stretch of a region.
struct Segment {
  /// Where the region goes on. If that is where it started, the node there cannot be compiled for these
  /// inputs, and the session runs it itself.
  size_t end = 0;
  std::shared_ptr<const Program> program;
  std::vector<Assumption> assumptions;
  /// The program's inputs.
  std::vector<ValueId> inputs;
  std::vector<Yield> yields;
  /// For a chunk that could not be compiled: what the stacked outputs are after no trips, if that is known.
  std::vector<Yield> empty_stacks;
  /// Values from outside that nothing after it reads.
  std::vector<ValueId> releases;

  /// Whether the assumptions hold, and if so the symbols' values. The program's guards are still to pass.
  bool match(Environment& environment, std::vector<int64_t>& symbols) const;
};

/// What earlier compilations at one entry saw. A size or an element that has differed becomes a symbol.
class History {
 public:
  Provenance observe(ValueId value, const Shape& shape, std::span<const int64_t> elements,
                     Provenance provenance);

 private:
  struct Seen {
    Shape shape;
    std::vector<int64_t> elements;
    Provenance provenance;
  };
  std::unordered_map<ValueId, Seen> seen_;
};

struct CompileContext {
  const Liveness& liveness;
  const Backend& backend;
  ConstantCache& constants;
  bool optimize = true;
  /// The device has memory of its own.
  bool is_discrete_device = false;
};

/// Compiles for the values now in the environment, and for all others that pass the same tests.
Segment compile_segment(const CompileContext& context, const Entry& entry, Environment& environment,
                        History& history);

}  // namespace tickgraph
