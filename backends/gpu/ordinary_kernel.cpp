#include <algorithm>

#include <tickgraph/backends/gpu/kernel_cache.h>
#include <tickgraph/backends/gpu/ordinary_kernel.h>

namespace tickgraph::gpu {
namespace {

constexpr int kUsualThreads = 256;
constexpr int64_t kThreadsPerProcessor = 1024;
constexpr int64_t kMaxThreadBlocks = 1 << 16;

Mapping choose_mapping(const Kernel& kernel, const Target& target, bool wide, bool packed) {
  const int64_t capacity = target.processors * kThreadsPerProcessor;
  const int64_t rows = hinted_rows(kernel) / (packed && kernel.inner_rank == 0 ? kPackPoints : 1);
  Mapping mapping{
      .lanes = choose_lanes(kernel, target.max_threads, capacity), .wide = wide, .packed = packed};
  while (packed && mapping.lanes > 1 && int64_t{mapping.lanes} * kPackPoints > hinted_row_length(kernel))
    mapping.lanes /= 2;
  // Small thread blocks spread a small kernel over more processors.
  const int wanted = rows * mapping.lanes < target.processors * int64_t{kUsualThreads} ? 128 : kUsualThreads;
  mapping.threads = std::max(mapping.lanes, std::min(wanted, target.max_threads));
  if (kernel.inner_rank == 0 && rows >= 4 * capacity) mapping.batch = packed ? 2 : 4;
  return mapping;
}

}  // namespace

int64_t OrdinaryKernel::thread_blocks(const Kernel& kernel, const Sizes& sizes) const {
  int64_t rows = 1;
  for (size_t axis = 0; axis < kernel.outer_rank(); ++axis) rows *= sizes(kernel.extents[axis]);
  return std::clamp<int64_t>((rows - 1) / mapping.rows_per_thread_block(kernel) + 1, 1, kMaxThreadBlocks);
}

std::string OrdinaryKernel::description() const {
  return mapping.lanes == 1 ? "generated" : text("generated, ", mapping.lanes, " threads a row");
}

std::string GivenDims::source(const Dim& dim) {
  if (dim.is_constant()) return text(dim.hint());
  if (!dim.is_run_time()) {
    auto found = std::ranges::find_if(given, [&](const Dim& other) { return other.same(dim); });
    if (found == given.end()) found = given.insert(found, dim);
    return text('d', found - given.begin());
  }
  const auto symbol_source = [&](int32_t symbol) {
    const bool is_length = std::ranges::count(lengths, symbol, &Length::symbol) > 0;
    return is_length ? text("length", symbol) : source(dim.table()->symbol(symbol));
  };
  return dim.table()->source(dim, symbol_source, "tg_floor_divide");
}

std::string length_source(const Length& length, const std::string& address) {
  return text("const long length", length.symbol, " = ((TG_GLOBAL const long*)", address, ")[",
              length.element, "];\n");
}

std::string buffer_parameter(Dialect dialect, const std::string& name) {
  return dialect == Dialect::Cuda ? text("char* ", name, ", ")
                                  : text("__global char* ", name, ", ulong ", name, "_offset, ");
}

std::string buffer_address(Dialect dialect, const std::string& name) {
  return dialect == Dialect::Cuda ? name : text('(', name, " + ", name, "_offset)");
}

std::string context_source(Dialect dialect, int threads) {
  return text("TG_ASSUME(TG_THREAD >= 0 && TG_THREAD < ", threads, ");\nTG_SHARED ulong scratch[",
              dialect == Dialect::Cuda ? 32 : threads,
              "];\ntg_context c;\nc.thread_block = TG_BLOCK;\nc.thread_blocks = TG_BLOCKS;\nc.failed = 0;\n"
              "c.status = status;\nc.scratch = scratch;\n");
}

OrdinaryKernel generate_kernel(const Kernel& kernel, const Target& target, bool wide, bool packed) {
  const Mapping mapping = choose_mapping(kernel, target, wide, packed);
  Function function = print_function(kernel, {.dialect = target.dialect, .mapping = mapping});
  const bool cuda = target.dialect == Dialect::Cuda;
  std::string parameters;
  std::string arguments;
  for (size_t i = 0; i < function.buffers.size(); ++i) {
    parameters += buffer_parameter(target.dialect, text('b', i));
    arguments += text(", ", buffer_address(target.dialect, text('b', i)));
  }
  GivenDims dims{lengths_of(kernel)};
  for (const Dim& dim : function.dims) arguments += text(", ", dims.source(dim));
  std::string call;
  for (const Length& length : dims.lengths) {
    const std::string buffer = text('b', function.buffers.size());
    function.buffers.push_back(length.buffer);
    parameters += buffer_parameter(target.dialect, buffer);
    call += length_source(length, buffer_address(target.dialect, buffer));
  }
  for (const Dim& extent : kernel.extents) {
    if (extent.is_counted()) call += text("if (", dims.source(extent), " > 0) ");
  }
  call += text(function.name, "(&c", arguments, ");\n");
  for (size_t i = 0; i < dims.given.size(); ++i) parameters += text("long d", i, ", ");

  std::string name = text("tg_", dims.lengths.empty() ? function.name : content_hash(parameters + call));
  // Kernels that differ only in their lengths share the function, and may be compiled as one unit. On CUDA
  // each then has a namespace of its own.
  const std::string body = cuda ? function.source
                                : text("#ifndef TG_HAS_", function.name, "\n#define TG_HAS_", function.name,
                                       '\n', function.source, "#endif\n");
  std::string source = text(body, "TG_KERNEL(", mapping.threads, ") void ", name, '(', parameters,
                            "TG_GLOBAL ulong* status, int step", cuda ? ", ulong* stamps" : "", ") {\n",
                            context_source(target.dialect, mapping.threads), "c.step = step;\n",
                            cuda ? "tg_await();\ntg_begin(stamps);\n" : "", call,
                            cuda ? "tg_end(stamps, step);\n" : "", "}\n");
  return {std::move(name), std::move(source), std::move(function.buffers), std::move(dims.given), mapping};
}

}  // namespace tickgraph::gpu
