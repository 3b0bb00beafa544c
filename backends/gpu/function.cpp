#include <algorithm>
#include <cmath>
#include <utility>

#include <tickgraph/backends/gpu/function.h>
#include <tickgraph/backends/gpu/kernel_cache.h>
#include <tickgraph/program/kernel/simplify.h>

namespace tickgraph::gpu {
namespace {

constexpr int kWarp = 32;
/// A lane holds at most this many loaded elements in registers while it reduces a row.
constexpr int64_t kMostEarlyElements = 48;
constexpr int64_t kUnrolledTrips = 8;

std::string variable(ExprId id) { return text('v', id); }

std::string pack_type(DataType type) { return text("tg_pack<", storage_type(type), '>'); }

class FunctionPrinter {
 public:
  FunctionPrinter(const Kernel& kernel, const FunctionOptions& options)
      : kernel_(kernel),
        options_(options),
        lanes_(options.mapping.lanes),
        index_(options.mapping.wide ? "long" : "int"),
        varies_(kernel.varies_in_row()) {
    for (const Expr& expr : kernel.exprs) {
      int pass = 0;
      for (const ExprId arg : expr.args) pass = std::max(pass, arg == kNone ? 0 : passes_[arg]);
      passes_.push_back(expr.kind == ExprKind::Reduce ? pass + 1 : pass);
    }
    for (const Dim& extent : kernel.extents) extents_.push_back(dim(extent));
  }

  Function print() && {
    const std::string body = options_.points == Points::One ? point() : row_loop(row());
    std::string parameters = "(tg_context* c";
    for (size_t i = 0; i < result_.buffers.size(); ++i) {
      const BufferId buffer = result_.buffers[i];
      parameters +=
          text(", ", pointer(buffer, "char"), space(buffer) == Space::Global ? "" : " TG_RESTRICT", " p", i);
    }
    for (size_t i = 0; i < result_.dims.size(); ++i) parameters += text(", ", index_, " d", i);
    if (options_.points == Points::OfRows)
      parameters += text(", ", index_, " first_row, ", index_, " end_row");
    if (options_.points == Points::One)
      parameters += text(", ", index_, " row, ", index_, " x", extents_.size() - 1);
    const std::string definition = text(parameters, ") {\n", body, "}\n");
    result_.name = text('f', content_hash(definition));
    result_.source = text("TG_FUNCTION void ", result_.name, definition);
    return std::move(result_);
  }

 private:
  Space space(BufferId buffer) const { return options_.space ? options_.space(buffer) : Space::Exclusive; }

  std::string pointer(BufferId buffer, std::string_view type) const {
    const bool written = std::ranges::count(kernel_.stores, buffer, &Store::buffer) > 0;
    return text(space(buffer) == Space::Shared ? "TG_LOCAL " : "TG_GLOBAL ", written ? "" : "const ", type,
                '*');
  }

  std::string dim(const Dim& value) {
    if (value.is_constant()) return text(value.hint(), options_.mapping.wide ? "L" : "");
    auto found = std::ranges::find_if(result_.dims, [&](const Dim& other) { return other.same(value); });
    if (found == result_.dims.end()) found = result_.dims.insert(found, value);
    return text('d', found - result_.dims.begin());
  }

  std::string product(size_t first, size_t last) const {
    std::string result = "(1";
    for (size_t axis = first; axis < last; ++axis) result += text(" * ", extents_[axis]);
    return result + ')';
  }

  std::string affine(const Affine& at) {
    std::string result = dim(at.offset);
    for (size_t axis = 0; axis < at.strides.size(); ++axis) {
      if (!at.strides[axis].same(0) && !kernel_.extents[axis].same(1))
        result += text(" + x", axis, " * ", dim(at.strides[axis]));
    }
    return result;
  }

  std::string element(BufferId buffer, DataType type, const Affine& at, ExprId offset) {
    auto found = std::ranges::find(result_.buffers, buffer);
    if (found == result_.buffers.end()) found = result_.buffers.insert(found, buffer);
    return text("((", pointer(buffer, storage_type(type)), ")p", found - result_.buffers.begin(), ")[",
                affine(at), offset == kNone ? "" : text(" + (", index_, ')', variable(offset)), ']');
  }

  /// The pack that begins at an element.
  std::string pack(BufferId buffer, DataType type, const Affine& at) {
    return text("*(", pointer(buffer, pack_type(type)), ")&", element(buffer, type, at, kNone));
  }

  std::string load(ExprId id) {
    const Expr& expr = kernel_.exprs[id];
    const auto [offset, guard, unused] = expr.args;
    if (std::ranges::count(early_, id) > 0)
      return text(early_load(id), options_.mapping.packed ? ".at[k]" : "");
    if (options_.mapping.packed && is_packed(expr.at, offset)) {
      before_pack_ += text("const auto loaded", id, " = ", pack(expr.buffer, expr.type, expr.at), ";\n");
      return text("loaded", id, ".at[k]");
    }
    const std::string loaded = element(expr.buffer, expr.type, expr.at, offset);
    return guard == kNone ? loaded : text(variable(guard), " ? ", loaded, " : 0");
  }

  int64_t points_per_trip() const { return int64_t{lanes_} * options_.mapping.points_at_once(); }
  std::string early_load(ExprId id) const { return text("early", id, "[j0 / ", points_per_trip(), ']'); }

  /// Loads what all rows share, such as a normalisation's scales. Asked for first, it arrives together with
  /// the row, and not one wait after its reductions.
  std::string load_early() {
    if (options_.dialect != Dialect::Cuda || options_.space || kernel_.inner_rank != 1) return {};
    const Dim& length = kernel_.extents.back();
    const int64_t trips = length.hint() / points_per_trip();
    if (!length.is_constant() || length.hint() % points_per_trip() != 0 || trips > kUnrolledTrips) return {};
    std::string source;
    for (ExprId id = 0; id < std::ssize(passes_); ++id) {
      const Expr& expr = kernel_.exprs[id];
      const bool is_shared = expr.kind == ExprKind::Load && is_packed(expr.at, expr.args[0]) &&
                             expr.args[1] == kNone &&
                             std::all_of(expr.at.strides.begin(), expr.at.strides.end() - 1,
                                         [](const Dim& stride) { return stride.same(0); });
      if (!is_shared || (std::ssize(early_) + 1) * length.hint() / lanes_ > kMostEarlyElements) continue;
      early_.push_back(id);
      const bool packed = options_.mapping.packed;
      source += text(
          packed ? pack_type(expr.type) : std::string(storage_type(expr.type)), " early", id, '[', trips,
          "];\n#pragma unroll\nfor (int j0 = 0; j0 < ", length.hint(), "; j0 += ", points_per_trip(),
          ") {\nconst int x", extents_.size() - 1, " = j0 + lane * ", options_.mapping.points_at_once(),
          ";\n", early_load(id), " = ",
          packed ? pack(expr.buffer, expr.type, expr.at) : element(expr.buffer, expr.type, expr.at, kNone),
          ";\n}\n");
    }
    // The compiler would move them back to where they are used.
    return source.empty() ? source : source + "asm volatile(\"\" ::: \"memory\");\n";
  }

  /// Runs `body`, which was printed last, at each point of the pack that the coordinates begin.
  std::string over_pack(const std::string& body) {
    if (!options_.mapping.packed) return body;
    const std::string last = text('x', extents_.size() - 1);
    return text(std::exchange(before_pack_, {}), "const ", index_, " first = ", last,
                ";\n#pragma unroll\nfor (int k = 0; k < ", kPackPoints, "; ++k) {\nconst ", index_, ' ', last,
                " = first + k;\n", body, "}\n", std::exchange(after_pack_, {}));
  }

  /// A last bit shows only where the result can jump, as after a Floor or a comparison.
  bool is_smooth() const {
    return std::ranges::all_of(kernel_.exprs, [](const Expr& each) {
      using enum ScalarOp;
      constexpr std::array kSmooth{Add, Sub, Mul, Div, Min, Max, Sqrt, Exp, Erf, Erfc, Tanh, Sigmoid};
      return is_float(each.type) &&
             (each.kind != ExprKind::Apply || std::ranges::count(kSmooth, each.function) > 0);
    });
  }

  /// A cheaper form whose error cannot show, or nothing.
  std::string approximation(const Expr& expr) const {
    if (options_.dialect != Dialect::Cuda || expr.type != DataType::Float32) return {};
    const auto [first, second, third] = expr.args;
    const auto keeps_few_digits = [&](const Store& store) {
      const DataType type = kernel_.exprs[store.value].type;
      return type == DataType::Float16 || type == DataType::BFloat16;
    };
    const bool is_coarse = std::ranges::all_of(kernel_.stores, keeps_few_digits);
    if (expr.function == ScalarOp::Exp && is_coarse) return text("__expf(", variable(first), ')');
    if (options_.is_urgent && is_smooth()) {
      if (expr.function == ScalarOp::Sigmoid) return text("tg_share(1, 1 + exp(-", variable(first), "))");
      if (expr.function == ScalarOp::Sqrt && kernel_.inner_rank > 0)
        return text("tg_root(", variable(first), ')');
      if (expr.function == ScalarOp::Div &&
          std::ranges::count(kernel_.exprs, ScalarOp::Sqrt, &Expr::function) > 0 && kernel_.inner_rank > 0)
        return text("tg_share(", variable(first), ", ", variable(second), ')');
    }
    if (expr.function != ScalarOp::Div) return {};
    // A softmax. Exact division takes a slow path for each share that is zero, as masked ones are.
    if (kernel_.exprs[first].function == ScalarOp::Exp && kernel_.exprs[second].kind == ExprKind::Reduce)
      return text("tg_share(", variable(first), ", ", variable(second), ')');
    const Expr& divisor = kernel_.exprs[second];
    if (is_coarse && is_smooth() && divisor.kind == ExprKind::Constant &&
        std::isnormal(static_cast<float>(1 / divisor.real)))
      return text(variable(first), " * (1 / ", constant_source(divisor), ')');
    return {};
  }

  std::string apply(ExprId id) {
    const Expr& expr = kernel_.exprs[id];
    if (std::string cheaper = approximation(expr); !cheaper.empty()) return cheaper;
    std::vector<std::string> operands;
    for (const ExprId arg : expr.args) {
      if (arg != kNone) operands.push_back(variable(arg));
    }
    const Expr& last = kernel_.exprs[expr.args[operands.size() - 1]];
    if (!divides(expr.function) || is_float(last.type) ||
        (last.kind == ExprKind::Constant && last.integer != 0))
      return apply_source(expr.function, last.type, operands);
    const std::string divisor = std::exchange(operands[1], text("((", value_type(last.type), ")1)"));
    const std::string by_one = apply_source(expr.function, last.type, operands);
    operands[1] = divisor;
    return text(divisor, " != 0 ? ", apply_source(expr.function, last.type, operands), " : (tg_fail(c, ", id,
                ", 0, 0), ", by_one, ')');
  }

  std::string value(ExprId id) {
    const Expr& expr = kernel_.exprs[id];
    const auto [first, second, third] = expr.args;
    switch (expr.kind) {
      case ExprKind::Constant: return constant_source(expr);
      case ExprKind::Index: return affine(expr.at);
      case ExprKind::Load: return load(id);
      case ExprKind::Apply: return apply(id);
      case ExprKind::Cast: return cast_source(kernel_.exprs[first].type, expr.type, variable(first));
      case ExprKind::Check:
        return text("tg_check(c, ", id, ", ", variable(first), ", ", variable(second), ')');
      case ExprKind::Reduce: return identity_source(expr.function, expr.type);
    }
    return {};
  }

  std::string define(ExprId id) {
    return text(value_type(kernel_.exprs[id].type), ' ', variable(id), " = ", value(id), ";\n");
  }

  /// Defines what `roots` need of the values that vary along a row.
  std::string define_varying(const std::vector<ExprId>& roots) {
    std::vector<bool> needed(kernel_.exprs.size());
    for (const ExprId root : roots) {
      if (root != kNone) needed[root] = true;
    }
    std::vector<ExprId> order;
    for (auto id = static_cast<ExprId>(needed.size()); id-- > 0;) {
      if (!needed[id] || !varies_[id]) continue;
      order.push_back(id);
      for (const ExprId arg : kernel_.exprs[id].args) {
        if (arg != kNone) needed[arg] = true;
      }
    }
    std::string source;
    for (const ExprId id : std::views::reverse(order)) source += define(id);
    return source;
  }

  /// Runs `body` at this lane's points of the row. Axes are loops of their own where that spares divisions.
  std::string along_row(const std::string& body) {
    const size_t rank = extents_.size();
    const int at_once = options_.mapping.points_at_once();
    const int lanes = lanes_ * options_.thread_blocks_in_row;
    const std::string lane = lanes == lanes_ ? "lane" : text("(TG_BLOCK * ", lanes_, " + lane)");
    const auto fills_lanes = [&](size_t first) {
      int64_t points = 1;
      for (size_t axis = first; axis < rank; ++axis)
        points *= kernel_.extents[axis].is_constant() ? kernel_.extents[axis].hint() : 1;
      return points % (int64_t{lanes} * at_once) == 0;
    };
    size_t split = rank - 1;
    while (split > kernel_.outer_rank() && !fills_lanes(split)) --split;

    std::string source;
    for (size_t axis = kernel_.outer_rank(); axis < split; ++axis)
      source +=
          text("for (", index_, " x", axis, " = 0; x", axis, " < ", extents_[axis], "; ++x", axis, ")\n");
    const std::string length = product(split, rank);
    return text(source, "{\n#pragma unroll ", kUnrolledTrips, "\nfor (", index_, " j0 = 0; j0 < ", length,
                "; j0 += ", lanes * at_once, ") {\n", index_, " j = j0 + ", lane, " * ", at_once, ";\n",
                fills_lanes(split) ? "" : text("if (j < ", length, ") "), "{\n",
                coordinates_source("j", std::span(extents_).subspan(split), split, index_), over_pack(body),
                "}\n}\n}\n");
  }

  std::string combine(ExprId id, const std::string& other) const {
    const Expr& expr = kernel_.exprs[id];
    const std::string operands[] = {variable(id), "other"};
    const bool compares = expr.function == ScalarOp::Max || expr.function == ScalarOp::Min;
    if (compares && expr.type == DataType::Float32 && options_.dialect == Dialect::Cuda) {
      return text(variable(id), expr.function == ScalarOp::Max ? " = tg_larger(" : " = tg_smaller(",
                  variable(id), ", ", other, ");\n");
    }
    return text("{ ", value_type(expr.type), " other = ", other, "; ", variable(id), " = ",
                apply_source(expr.function, expr.type, operands), "; }\n");
  }

  std::string shuffle(ExprId id, int lanes) const {
    return text("#pragma unroll\nfor (int gap = ", lanes / 2, "; gap > 0; gap /= 2) ",
                combine(id, text("__shfl_xor_sync(~0u, ", variable(id), ", gap)")));
  }

  /// Whether it is urgent, and a thread block does all the rows at once.
  bool is_urgent_and_short() const {
    const auto outer = std::span(kernel_.extents).first(kernel_.outer_rank());
    return options_.is_urgent && std::ranges::all_of(outer, &Dim::is_constant) &&
           hinted_rows(kernel_) <= options_.mapping.rows_per_thread_block(kernel_);
  }

  /// Leaves the whole row's result with every lane.
  std::string across_lanes(ExprId id) {
    if (lanes_ == 1) return {};
    const std::string own = variable(id);
    const std::string scratch = text("((TG_LOCAL ", value_type(kernel_.exprs[id].type), "*)c->scratch)");
    if (options_.dialect == Dialect::OpenCl) {
      return text(scratch, "[TG_THREAD] = ", own, ";\nTG_SYNC();\nfor (int gap = ", lanes_ / 2,
                  "; gap > 0; gap /= 2) {\nif (lane < gap) {\n", combine(id, scratch + "[TG_THREAD + gap]"),
                  scratch, "[TG_THREAD] = ", own, ";\n}\nTG_SYNC();\n}\n", own, " = ", scratch,
                  "[TG_THREAD - lane];\nTG_SYNC();\n");
    }
    if (lanes_ <= kWarp) return shuffle(id, lanes_);
    const int warps = lanes_ / kWarp;
    if (is_urgent_and_short()) {
      // Reductions take turns with two places, so each needs only one barrier.
      const std::string partials = text(
          '(', scratch, " + ",
          reductions_++ % 2 * options_.mapping.threads / kWarp * 8 / element_size(kernel_.exprs[id].type),
          ')');
      const std::string first = text(partials, "[TG_THREAD / ", lanes_, " * ", warps);
      return text(shuffle(id, kWarp), "if (TG_THREAD % 32 == 0) ", partials, "[TG_THREAD / 32] = ", own,
                  ";\nTG_SYNC();\n", own, " = ", first, "];\n#pragma unroll\nfor (int warp = 1; warp < ",
                  warps, "; ++warp) ", combine(id, first + " + warp]"));
    }
    return text(shuffle(id, kWarp), "if (TG_THREAD % 32 == 0) ", scratch, "[TG_THREAD / 32] = ", own,
                ";\nTG_SYNC();\n", own, " = ", scratch, "[(TG_THREAD - lane) / 32 + lane % ", warps,
                "];\nTG_SYNC();\n", shuffle(id, warps));
  }

  std::string across_thread_blocks(ExprId id) {
    if (options_.thread_blocks_in_row == 1) return {};
    const Expr& expr = kernel_.exprs[id];
    const std::string_view type = value_type(expr.type);
    return text("tg_trade_partial(c, ", variable(id), ", (", type, ')',
                identity_source(expr.function, expr.type), ", [&](", type, " partial) {\n",
                combine(id, "partial"), "});\n", across_lanes(id));
  }

  /// The reductions that end `pass` share one walk along the row.
  std::string reductions(int pass) {
    std::string before;
    std::string inside;
    std::string after;
    std::vector<ExprId> operands;
    for (ExprId id = 0; id < std::ssize(passes_); ++id) {
      if (passes_[id] != pass || kernel_.exprs[id].kind != ExprKind::Reduce) continue;
      operands.push_back(kernel_.exprs[id].args[0]);
      before += define(id);
      inside += combine(id, variable(operands.back()));
      after += across_lanes(id);
      after += across_thread_blocks(id);
    }
    if (operands.empty()) return {};
    // Their results are then meaningless, so none may become an index.
    const bool skips_spare_rows = options_.is_urgent && lanes_ > 1 && is_smooth();
    return text(before, skips_spare_rows ? "if (live) " : "", along_row(define_varying(operands) + inside),
                after);
  }

  std::string store(size_t index) {
    const Store& store = kernel_.stores[index];
    const DataType type = kernel_.exprs[store.value].type;
    const std::string stored = variable(store.value);
    if (options_.exchange_words.empty() || options_.exchange_words[index] == kNone) {
      const bool is_own = options_.thread_blocks_in_row > 1 && kernel_.moves_in_row(store.at);
      const bool once = options_.replicated && !is_own && space(store.buffer) != Space::Shared;
      const char* who = once ? "if (TG_BLOCK == 0) " : "";
      if (!options_.mapping.packed || !is_packed(store.at, store.offset))
        return text(who, element(store.buffer, type, store.at, store.offset), " = ", stored, ";\n");
      const std::string packed = text("stored", index);
      before_pack_ += text(pack_type(type), ' ', packed, ";\n");
      after_pack_ += text(who, pack(store.buffer, type, store.at), " = ", packed, ";\n");
      return text(packed, ".at[k] = ", stored, ";\n");
    }
    std::string point = "row";
    if (kernel_.moves_in_row(store.at)) {
      for (size_t axis = kernel_.outer_rank(); axis < extents_.size(); ++axis)
        point = text('(', point, ") * ", extents_[axis], " + x", axis);
    }
    const std::string message = text(options_.exchange_words[index], " + ", point, ", ",
                                     type == DataType::Float32 ? "TG_BITS(" : "(uint)(", stored, "));\n");
    if (options_.cluster_size == 0) return "tg_post(c, " + message;
    const bool shared = lanes_share(index);
    return text("for (int thread_block = ", shared ? "lane" : "0", "; thread_block < ", options_.cluster_size,
                "; thread_block += ", shared ? lanes_ : 1, ") tg_send(c->box, c->barrier, thread_block, ",
                message);
  }

  /// Every lane knows a row's result, so each can send it to other thread blocks of the cluster.
  bool lanes_share(size_t store) const {
    return options_.cluster_size > 0 && options_.exchange_words[store] != kNone && lanes_ > 1 &&
           !kernel_.moves_in_row(kernel_.stores[store].at);
  }

  std::string stores() {
    std::string per_row;
    std::string per_lane;
    std::string per_point;
    std::vector<ExprId> roots = unused_checks(kernel_);
    std::erase_if(roots, [&](ExprId id) { return !varies_[id]; });
    for (size_t i = 0; i < kernel_.stores.size(); ++i) {
      const bool moves = kernel_.moves_in_row(kernel_.stores[i].at);
      (moves ? per_point : lanes_share(i) ? per_lane : per_row) += store(i);
      if (moves) roots.insert(roots.end(), {kernel_.stores[i].value, kernel_.stores[i].offset});
    }
    if (lanes_ > 1) per_row = text("if (live && lane == 0) {\n", per_row, "}\n");
    if (!per_lane.empty()) per_row += text("if (live) {\n", per_lane, "}\n");
    if (roots.empty()) return per_row;
    return text(per_row, lanes_ > 1 ? "if (live) {\n" : "{\n", along_row(define_varying(roots) + per_point),
                "}\n");
  }

  std::string point() {
    std::string source = coordinates_source("row", std::span(extents_).first(extents_.size() - 1), 0, index_);
    for (ExprId id = 0; id < std::ssize(passes_); ++id) source += define(id);
    return source + stores();
  }

  /// All the work of the row numbered `row`.
  std::string row() {
    std::string source = load_early();
    const int last_pass = passes_.empty() ? 0 : std::ranges::max(passes_);
    for (int pass = 0; pass <= last_pass; ++pass) {
      source += reductions(pass);
      for (ExprId id = 0; id < std::ssize(passes_); ++id) {
        if (passes_[id] == pass && !varies_[id] && kernel_.exprs[id].kind != ExprKind::Reduce)
          source += define(id);
      }
    }
    source += stores();
    return coordinates_source("row", std::span(extents_).first(kernel_.outer_rank()), 0, index_) +
           (kernel_.inner_rank == 0 ? over_pack(source) : source);
  }

  std::string row_loop(const std::string& row) const {
    const Mapping& mapping = options_.mapping;
    const int64_t step = mapping.rows_per_thread_block(kernel_);
    const int at_once = kernel_.inner_rank == 0 ? mapping.points_at_once() : 1;
    const bool ranged = options_.points == Points::OfRows;
    const std::string thread = options_.first_thread == 0 ? "TG_THREAD"
                                                          : text("((TG_THREAD - ", options_.first_thread,
                                                                 ") & ", mapping.threads - 1, ')');
    std::string source =
        text("const ", index_, " rows = ", ranged ? "end_row" : product(0, kernel_.outer_rank()),
             ";\nconst int lane = TG_THREAD % ", lanes_, ";\n#pragma unroll 1\nfor (", index_,
             " base = ", ranged ? "first_row" : text('(', index_, ")c->thread_block * ", step),
             "; base < rows; base += ", ranged ? "" : text('(', index_, ")c->thread_blocks * "), step,
             ") {\n", index_, " row = base + ", thread, " / ", lanes_, " * ", at_once, ";\n");
    if (mapping.batch > 1) {
      const std::string next = text("row += ", mapping.threads * at_once, ") {\n", row, "}\n");
      return text(source, "if (base + ", step, " <= rows) {\n#pragma unroll\nfor (int i = 0; i < ",
                  mapping.batch, "; ++i, ", next, "} else {\n#pragma unroll 1\nfor (; row < rows; ", next,
                  "}\n}\n");
    }
    if (lanes_ == 1) return text(source, "if (row < rows) {\n", row, "}\n}\n");
    // Lanes past the last row repeat it without storing, since their neighbours wait for them.
    if (options_.dialect == Dialect::Cuda && lanes_ <= kWarp)
      source += text("if (base + (TG_THREAD & ~31) / ", lanes_, " >= rows) break;\n");
    return text(source, "const bool live = row < rows;\nif (!live) row = rows - 1;\n", row, "}\n");
  }

  const Kernel& kernel_;
  const FunctionOptions& options_;
  const int lanes_;
  const std::string_view index_;
  const std::vector<bool> varies_;
  /// For each expression, how many walks along the row must end before it is known.
  std::vector<int> passes_;
  std::vector<std::string> extents_;
  std::vector<ExprId> early_;
  int reductions_ = 0;
  /// What the statements printed since the last `over_pack` need before and after its loop.
  std::string before_pack_;
  std::string after_pack_;
  Function result_;
};

}  // namespace

std::string coordinates_source(const std::string& flat, std::span<const std::string> extents,
                               size_t first_axis, std::string_view index_type) {
  std::string source;
  std::string rest = text("(u", index_type, ')', flat);
  for (size_t axis = extents.size(); axis-- > 0;) {
    const std::string extent = text("(u", index_type, ')', extents[axis]);
    source += text("const ", index_type, " x", first_axis + axis, " = ", rest,
                   axis == 0 ? "" : " % " + extent, ";\n");
    rest += " / " + extent;
  }
  return source;
}

Function print_function(const Kernel& kernel, const FunctionOptions& options) {
  return FunctionPrinter(kernel, options).print();
}

}  // namespace tickgraph::gpu
