#include <numeric>
#include <random>

#include <tickgraph/graph/ops/basic.h>
#include <tickgraph/graph/ops/layers/quantized_conv.h>
#include <tickgraph/graph/ops/layers/recurrent.h>
#include <tickgraph/graph/ops/layers/window.h>
#include <tickgraph/graph/ops/math/block_quantized.h>
#include <tickgraph/graph/ops/math/cumulative.h>
#include <tickgraph/graph/ops/math/elementwise.h>
#include <tickgraph/graph/ops/math/matmul.h>
#include <tickgraph/graph/ops/math/ordering.h>
#include <tickgraph/graph/ops/math/reduction.h>
#include <tickgraph/graph/ops/movement/indexing.h>
#include <tickgraph/graph/ops/movement/layout.h>
#include <tickgraph/graph/ops/movement/sequence.h>
#include <tickgraph/tests/support/harness/harness.h>
#include <tickgraph/tests/support/harness/random_graph.h>

namespace tickgraph::test {
namespace {

constexpr size_t kSets = 4;
constexpr int64_t kMaxSampleElements = 3000;
constexpr int kMaxDepth = 3;
/// Far from any number that a graph's structure could produce, so that rounding never decides a branch.
constexpr float kThreshold = 0.3137F;

/// A value with a sample for each input set. Ops are tried on the samples, and kept if they work on all.
/// Inside and after a branch or loop only the samples' shapes are near the truth.
struct Item {
  ValueId id = kNone;
  std::array<Value, kSets> samples;

  const Shape& shape() const { return samples.front().tensor().shape(); }
  int64_t rank() const { return std::ssize(shape()); }
};
using Items = std::vector<Item>;

class Generator {
 public:
  explicit Generator(uint32_t seed) : random_(seed) {}

  RandomGraph generate() && {
    std::array<int64_t, kSets> lengths{};
    for (int64_t& length : lengths) length = chance(8) ? 0 : between(1, 7);
    const int64_t width = std::array{1, 3, 4, 8, 19}.at(between(0, 4));
    Items inputs;
    for (const std::vector<int64_t>& sizes :
         std::vector<std::vector<int64_t>>{{kDynamicSize, width}, {width}, {2, 4, kDynamicSize}}) {
      Item& input =
          inputs.emplace_back(sketch_.input(text("x", inputs.size()), tensor_type(DataType::Float32, sizes)));
      for (size_t set = 0; set < kSets; ++set) {
        Shape shape;
        for (const int64_t size : sizes) shape.push_back(size == kDynamicSize ? lengths.at(set) : size);
        input.samples.at(set) = random_tensor(DataType::Float32, shape, random_());
      }
    }
    pool_ = inputs;
    grow(between(4, 24));
    RandomGraph result{std::move(sketch_).finish_with({pool_.back().id, pick().id, pick().id})};
    for (size_t set = 0; set < kSets; ++set) {
      std::vector<Value>& values = result.input_sets.emplace_back();
      for (const Item& input : inputs) values.push_back(input.samples.at(set));
    }
    return result;
  }

 private:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (std::max(high, low) - low + 1));
  }
  bool chance(int one_in) { return between(1, one_in) == 1; }
  int64_t axis_of(const Item& item) { return between(0, item.rank() - 1); }
  Item pick() {
    return pool_[chance(2) ? between(std::max<int64_t>(0, std::ssize(pool_) - 2), std::ssize(pool_) - 1)
                           : between(0, std::ssize(pool_) - 1)];
  }
  std::string next_name() { return text("n", names_++); }

  Item constant(const Tensor& tensor) {
    Item item{sketch_.constant(tensor)};
    item.samples.fill(tensor);
    return item;
  }
  Item integers(const std::vector<int64_t>& values) { return constant(Tensor::vector(values)); }
  Item weights(const Shape& shape) { return constant(random_tensor(DataType::Float32, shape, random_())); }

  /// Throws if the op fails on a sample.
  Item add(const Op& op, const Items& inputs, size_t output = 0) {
    Item result;
    for (size_t set = 0; set < kSets; ++set) {
      std::vector<Value> values;
      for (const Item& input : inputs) values.push_back(input.samples.at(set));
      std::vector<Value> outputs(output + 1);
      Evaluation call{values, outputs};
      op.run(call);
      result.samples.at(set) = outputs.back();
      if (call.outputs[0].is_tensor() &&
          (call.output().elements() > kMaxSampleElements || call.output().rank() > 5))
        fail(ErrorCode::Unsupported, "too large");
    }
    Sketch::Values ids;
    for (const Item& input : inputs) ids.push_back(input.id);
    result.id = sketch_.node(next_name(), op, ids, output);
    return result;
  }
  Item math(ScalarOp function, const Items& inputs) { return add(op::Elementwise{function}, inputs); }
  Item size_of(const Item& item, int64_t axis) { return add(op::ShapeOf{axis, axis + 1}, {item}); }
  Item is_large(const Item& item) {
    return math(ScalarOp::Less, {constant(Tensor::scalar(kThreshold)), item});
  }

  Item zero_or_one(const Item& item) { return add(op::Cast{DataType::Int64}, {is_large(item)}); }

  void grow(int64_t count) {
    for (int64_t attempt = 0, added = 0; added < count && attempt < 10 * count; ++attempt) {
      try {
        pool_.push_back(depth_ < kMaxDepth && chance(6) ? (chance(2) ? add_branch() : add_loop())
                                                        : add_plain(pick()));
        ++added;
      } catch (const Error&) {
        continue;
      }
    }
  }

  /// The positions of an axis that hold anything large. Later ops then meet a size that depends on the data.
  Item add_selection(const Item& x) {
    const int64_t axis = axis_of(x);
    std::vector<int64_t> others(x.rank());
    std::iota(others.begin(), others.end(), 0);
    std::erase(others, axis);
    const Item largest = add(op::Reduce{op::ReduceKind::Max, false, true}, {x, integers(others)});
    const Item kept = add(op::Squeeze{}, {add(op::NonZero{}, {is_large(largest)}), integers({0})});
    return add(op::Gather{axis}, {x, kept});
  }

  Item add_plain(const Item& x) {
    switch (between(0, 9)) {
      case 0:
      case 1:
      case 2:
      case 3: return add_arithmetic(x);
      case 4:
      case 5:
      case 6: return add_movement(x);
      case 7: return chance(4) ? add_selection(x) : add_reduction(x);
      default: return add_layer(x);
    }
  }

  Item add_arithmetic(const Item& x) {
    using enum ScalarOp;
    const ScalarOp binary = std::array{Add, Add, Sub, Mul, Min, Max}.at(between(0, 5));
    switch (between(0, 6)) {
      case 0: return math(std::array{Neg, Abs, Tanh, Sigmoid, Erf, Sin}.at(between(0, 5)), {x});
      case 1: return math(Select, {is_large(x), pick(), x});
      case 2:
        return math(binary, {x, weights(x.rank() > 0 && chance(2) ? Shape{x.shape().back()} : Shape{})});
      case 3:
        return math(binary,
                    {x, add(op::Cast{DataType::Float32}, {math(Mod, {size_of(pick(), 0), integers({3})})})});
      default: return math(binary, {x, pick()});
    }
  }

  Item add_movement(const Item& x) {
    std::vector<int64_t> order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random_);
    const int64_t axis = axis_of(x);
    switch (between(0, 13)) {
      case 0:
      case 1: return add(op::Transpose{order}, {x});
      case 2:
        return add(op::Slice{},
                   {x, integers({between(-3, 2)}), integers({chance(2) ? INT64_MAX : between(-4, 4)}),
                    integers({axis}), integers({between(1, 2)})});
      case 3:
        return add(op::Slice{}, {x, integers({-1}), integers({INT64_MIN}), integers({axis}), integers({-1})});
      case 4:
        return add(op::Reshape{},
                   {x, integers(chance(2) ? std::vector<int64_t>{-1}
                                          : std::vector<int64_t>{between(0, 2), -1, between(1, 2)})});
      case 5: return add(op::Unsqueeze{}, {x, integers({between(0, x.rank())})});
      case 6: return add(op::Expand{}, {x, add(op::ShapeOf{}, {pick()})});
      case 7: return add(op::Concat{axis}, {x, chance(2) ? pick() : math(ScalarOp::Tanh, {x})});
      case 8:
        return add(op::Pad{static_cast<op::PadMode>(between(0, 4))},
                   {x, integers({between(0, 2), between(0, 2)}), weights({}), integers({axis})});
      case 9:
        return add(op::Gather{axis},
                   {x, chance(2) ? integers({between(-2, 1), 0, between(0, 1)}) : zero_or_one(pick())});
      case 10: return add_scatter(x);
      case 11:
        ++speculations_;
        return add(op::SequenceConcat{between(-2, 2), chance(2)},
                   {add(op::SequenceSplit{between(-2, 1), chance(2)}, {x})});
      case 12:
        ++speculations_;
        return add(op::SequenceAt{},
                   {add(op::SequenceSplit{between(-2, 1), chance(2)}, {x}), integers({between(-1, 1)})});
      default: return add(op::SequenceAt{}, {add(op::SequenceMake{}, {pick(), x}), integers({-1})});
    }
  }

  Item add_reduction(const Item& x) {
    const int64_t axis = axis_of(x);
    switch (between(0, 6)) {
      case 0: return add(op::Softmax{axis, chance(3)}, {x});
      case 1: return add(op::Normalize{axis, 0.1, chance(2)}, {x});
      case 2: return add(op::TopK{axis, chance(2)}, {x, integers({between(1, 3)})});
      case 3:
        return add(op::Cumulative{chance(2), chance(2), chance(2)},
                   {math(ScalarOp::Tanh, {x}), integers({axis})});
      default: break;
    }
    const auto kind =
        std::array{op::ReduceKind::Sum, op::ReduceKind::Sum, op::ReduceKind::Max}.at(between(0, 2));
    const Item reduced = math(ScalarOp::Tanh, {add(op::Reduce{kind, !chance(3)}, {x, integers({axis})})});
    return chance(2) ? reduced : math(ScalarOp::Sub, {x, reduced});
  }

  Item add_quantized_layer(const Item& x, int64_t width) {
    const auto bytes = [&](const Shape& shape) {
      return constant(random_tensor(DataType::UInt8, shape, random_()));
    };
    if (x.rank() == 3 && chance(2)) {
      const op::QuantizedConv conv{{{.strides = {between(1, 2)}, .pads = {between(0, 1), between(0, 1)}}}};
      return add(conv, {add(op::Cast{DataType::UInt8}, {is_large(x)}),
                        bytes({width, x.shape()[1], between(1, 3)}),
                        bytes({}),
                        bytes({width}),
                        {},
                        weights({width})});
    }
    const op::BlockFormat format{int64_t{2} << between(0, 1), int64_t{4} << between(0, 2)};
    const int64_t depth = x.rank() > 0 ? std::max<int64_t>(x.shape().back(), 1) : 1;
    const int64_t blocks = (depth + format.block_size - 1) / format.block_size;
    const Items parts{bytes({width, blocks * format.block_bytes()}), weights({width, blocks}),
                      chance(2) ? bytes({width, format.bytes_for(blocks)}) : Item()};
    if (chance(4)) return add(op::BlockDequantize{format}, parts);
    return add(op::BlockMatMul{format, depth}, {math(ScalarOp::Tanh, {x}), parts[0], parts[1], parts[2]});
  }

  Item add_layer(const Item& x) {
    const int64_t width = between(1, 9);
    if (width == 9) return math(ScalarOp::Tanh, {add_quantized_layer(x, between(1, 9))});
    if (x.rank() != 3 || chance(3)) {
      return add(op::MatMul{}, {math(ScalarOp::Tanh, {x}),
                                chance(3) ? math(ScalarOp::Sin, {pick()})
                                          : weights({x.rank() > 0 ? x.shape().back() : 1, width})});
    }
    const op::Window window{
        .strides = {between(1, 2)}, .dilations = {between(1, 2)}, .pads = {between(0, 1), between(0, 1)}};
    const int64_t channels = x.shape()[1];
    const int64_t groups = channels > 0 && chance(3) ? channels : 1;
    switch (between(0, 3)) {
      case 0:
        return add(
            op::Conv{window, groups},
            {chance(2) ? x : add(op::Pad{}, {x, integers({between(0, 3), between(0, 3)}), {}, integers({2})}),
             weights({groups * width, channels / groups, between(1, 3)}), weights({groups * width})});
      case 1: return add(op::ConvTranspose{window, groups}, {x, weights({channels, width, between(1, 3)})});
      case 2:
        return math(ScalarOp::Tanh, {add(op::Pool{static_cast<op::PoolKind>(between(0, 2)),
                                                  {2},
                                                  {.strides = window.strides, .pads = window.pads}},
                                         {x})});
      default: break;
    }
    return add_recurrent(add(op::Transpose{{2, 0, 1}}, {x}), width);
  }

  Item add_recurrent(const Item& series, int64_t width) {
    op::Recurrent layer{static_cast<op::Cell>(between(0, 2)), static_cast<op::Direction>(between(0, 2)),
                        chance(2)};
    const bool is_lstm = layer.cell == op::Cell::Lstm;
    const int64_t directions = layer.direction == op::Direction::Both ? 2 : 1;
    const int64_t gates = width * op::gate_count(layer.cell);
    Items inputs{series,
                 weights({directions, gates, series.shape()[2]}),
                 weights({directions, gates, width}),
                 weights({directions, 2 * gates}),
                 {},
                 {},
                 {},
                 {}};
    if (chance(3)) {
      const Item sums = add(op::Reduce{}, {math(ScalarOp::Sin, {series}), integers({0, 2})});
      inputs[4] = math(ScalarOp::Sub, {size_of(series, 0), zero_or_one(sums)});
    }
    if (is_lstm && chance(3)) inputs[7] = weights({directions, 3 * width});
    if (chance(3)) {
      constexpr std::array kNames{"Sigmoid",         "Tanh",       "Relu",        "Affine", "LeakyRelu",
                                  "ThresholdedRelu", "ScaledTanh", "HardSigmoid", "Elu",    "Softsign",
                                  "Softplus"};
      layer.input_forget = is_lstm && chance(2);
      layer.clip = 0.9;
      layer.cell_clip = is_lstm && chance(2) ? 0.7 : 0;
      const int64_t count = directions * (static_cast<int64_t>(layer.cell) + 1);
      for (int64_t i = 0; i < count; ++i) layer.activations.emplace_back(kNames.at(between(0, 10)));
      layer.alphas.assign(count, kThreshold);
      layer.betas.assign(count, 0.4);
    }
    const size_t output = between(0, is_lstm ? 2 : 1);
    return add(layer, inputs, output);
  }

  /// Indices that follow from data often collide.
  Item add_scatter(const Item& x) {
    const auto mode = static_cast<op::ScatterMode>(between(0, 4));
    if (chance(3))
      return add(op::ScatterElements{axis_of(x), mode}, {x, zero_or_one(x), math(ScalarOp::Sin, {x})});
    const Item rows =
        chance(2) ? integers({between(-1, 1)}) : add(op::Reshape{}, {zero_or_one(pick()), integers({-1})});
    const Item updates = math(ScalarOp::Sin, {add(op::Gather{}, {x, rows})});
    return add(op::ScatterND{chance(2) ? op::ScatterMode::Replace : mode},
               {x, add(op::Unsqueeze{}, {rows, integers({1})}), updates});
  }

  /// A one-element Bool that follows from data or from a size.
  Item add_condition() {
    if (chance(3))
      return math(ScalarOp::Less, {add(op::Reduce{}, {add(op::ShapeOf{}, {pick()})}),
                                   constant(Tensor::scalar(between(4, 14)))});
    return is_large(add(op::Reduce{}, {math(ScalarOp::Sin, {pick()})}));
  }

  /// Some nodes in a region of their own, whose values `finish` sees. It must not throw.
  template <class Finish>
  Sketch::Values nested(const Items& parameters, const Finish& finish) {
    const Items outer = pool_;
    pool_.insert(pool_.end(), parameters.begin(), parameters.end());
    ++depth_;
    grow(between(0, 5));
    Sketch::Values results = finish();
    --depth_;
    pool_ = outer;
    return results;
  }

  /// Mostly something of the shape of `like` that depends on recent nodes.
  Item shaped_like(const Item& like) {
    Item candidate = pick();
    const auto same_shape = [](const Value& a, const Value& b) {
      return a.tensor().shape() == b.tensor().shape();
    };
    if (chance(12) || std::ranges::equal(candidate.samples, like.samples, same_shape)) return candidate;
    return math(ScalarOp::Tanh,
                {math(ScalarOp::Add, {like, add(op::Reduce{}, {math(ScalarOp::Sin, {candidate})})})});
  }

  /// `x` after up to two scatters.
  Item scattered(Item x) {
    try {
      for (int64_t left = between(1, 2); left > 0; --left) x = pool_.emplace_back(add_scatter(x));
    } catch (const Error&) {
      return x;
    }
    return x;
  }

  Item add_branch() {
    Item result = pick();
    const bool by_number = chance(4);
    const Item condition = add_condition();
    const Item selector =
        by_number
            ? math(ScalarOp::Mul, {add(op::Cast{DataType::Int32}, {condition}), constant(Tensor::scalar(2))})
            : condition;
    const std::function<Sketch::Values()> arm = [&] {
      return nested({}, [&] { return Sketch::Values{shaped_like(result).id}; });
    };
    result.id = sketch_.branch(next_name(), selector.id, std::vector(by_number ? 3 : 2, arm)).front();
    return result;
  }

  /// Some positions of a recent value, from one that moves with the trip. They may lie past its end.
  void add_window(const Item& trip) {
    const Item x = pick();
    if (x.rank() == 0) return;
    ++speculations_;
    const Item start = math(ScalarOp::Mul, {trip, integers({between(-1, 2)})});
    const Item end = math(ScalarOp::Add, {start, integers({between(1, 2)})});
    pool_.push_back(add(op::Slice{}, {x, start, end, integers({axis_of(x)})}));
  }

  /// A loop that lengthens a recent value on each trip, at its end or at its start, and reads all of it.
  Item add_growing_loop() {
    Item first = pick();
    if (first.rank() == 0) return first;
    const int64_t axis = axis_of(first);
    const Item total = add(op::Reduce{}, {first, integers({axis})});
    // Nothing may fail on a sample inside the loop, so the same is tried here first.
    const Item one_row =
        math(ScalarOp::Tanh, {add(op::Reduce{op::ReduceKind::Mean, true}, {first, integers({axis})})});
    add(op::Concat{axis}, {first, one_row});
    const ValueId limit = sketch_.integer(chance(4) ? between(30, 70) : between(0, 6));
    const Sketch::Values outputs =
        sketch_.loop(next_name(), {limit, kNone, first.id, total.id}, [&](const Sketch::Values& parameters) {
          const Item so_far{parameters[1], first.samples};
          const Item mean = add(op::Reduce{op::ReduceKind::Mean, true}, {so_far, integers({axis})});
          const Item row = math(ScalarOp::Tanh, {mean});
          const Item longer = add(op::Concat{axis}, chance(4) ? Items{row, so_far} : Items{so_far, row});
          return nested({chance(2) ? longer : so_far}, [&] {
            const Item largest = add(op::Reduce{op::ReduceKind::Max}, {longer, integers({axis})});
            const Item before{parameters[2], total.samples};
            return Sketch::Values{kNone, longer.id, math(ScalarOp::Min, {before, largest}).id};
          });
        });
    pool_.push_back({outputs[1], total.samples});
    return {sketch_.node(next_name(), op::Slice{},
                         {outputs[0], integers({-1}).id, integers({INT64_MAX}).id, integers({axis}).id}),
            one_row.samples};
  }

  Item add_loop() {
    if (chance(3)) return add_growing_loop();
    Items carried{pick(), pick()};
    if (chance(2)) carried[1] = math(ScalarOp::Neg, {carried[0]});
    const Item limit =
        chance(2) ? constant(Tensor::scalar(between(0, 4))) : add(op::Reduce{}, {size_of(pool_.front(), 0)});
    const bool tests = chance(2);
    const ValueId condition = tests && chance(3) ? add_condition().id : kNone;
    const ValueId empty = sketch_.node(next_name(), op::SequenceMake{}, {});
    const int earlier_speculations = speculations_;
    Item row;
    const Sketch::Values outputs = sketch_.loop(
        next_name(), {limit.id, condition, carried[0].id, carried[1].id, empty},
        [&](const Sketch::Values& parameters) {
          Item trip{parameters[0]};
          trip.samples.fill(Tensor::scalar<int64_t>(0));
          const Items inside{add(op::Cast{DataType::Float32}, {trip}),
                             {parameters[1], carried[0].samples},
                             {parameters[2], carried[1].samples}};
          return nested(inside, [&] {
            if (chance(3)) add_window(trip);
            const ValueId goes_on = tests ? add_condition().id : kNone;
            const ValueId first = (chance(4) ? scattered(inside[1]) : shaped_like(inside[1])).id;
            const ValueId second = shaped_like(inside[2]).id;
            row = pick();
            const ValueId longer = sketch_.node(next_name(), op::SequenceInsert{}, {parameters[3], row.id});
            return Sketch::Values{goes_on, first, second, longer, row.id};
          });
        });
    pool_.push_back({outputs[1], carried[1].samples});
    if (chance(2)) {
      // The sum over the trips has the shape of a row, however many there were. After none, that shape is
      // only known with speculation if the body needs any.
      const bool by_list = chance(3) || speculations_ > earlier_speculations;
      speculations_ += by_list ? 1 : 0;
      const ValueId stacked =
          by_list ? sketch_.node(next_name(), op::SequenceConcat{0, true}, {outputs[2]}) : outputs[3];
      pool_.push_back(
          {sketch_.node(next_name(), op::Reduce{}, {stacked, sketch_.integers({0})}), row.samples});
    }
    return {outputs[0], carried[0].samples};
  }

  std::mt19937 random_;
  Sketch sketch_;
  Items pool_;
  int depth_ = 0;
  int names_ = 0;
  int speculations_ = 0;
};

}  // namespace

RandomGraph make_random_graph(uint32_t seed) { return Generator(seed).generate(); }

}  // namespace tickgraph::test
