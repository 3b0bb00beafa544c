#pragma once

#include <span>
#include <string>
#include <string_view>

#include <tickgraph/program/kernel/kernel.h>

/// How scalars are spelled. Generated text is the same for CUDA C++ and OpenCL C 1.2 wherever a macro of
/// the prelude can make up the difference.
namespace tickgraph::gpu {

enum class Dialect { Cuda, OpenCl };

/// What the generator knows of a device.
struct Target {
  Dialect dialect = Dialect::Cuda;
  /// The most threads in a thread block: a power of two, and on CUDA at least 32.
  int max_threads = 256;
  /// Multiprocessors or compute units.
  int processors = 1;
  /// For persistent kernels: the on-chip bytes that a thread block may take, and how many thread blocks are
  /// sure to run at once.
  size_t shared_bytes = 0;
  int resident_thread_blocks = 1;
  /// The most thread blocks in a cluster, within which they can write each other's on-chip memory.
  int cluster_size = 1;
};

/// The text that must stand before any generated function.
std::string prelude(Dialect dialect);

/// The type of a variable, and of an element in memory. What has no arithmetic travels as its bits.
std::string_view value_type(DataType type);
std::string_view storage_type(DataType type);

/// These take and give expressions. Operands may be evaluated more than once.
std::string constant_source(const Expr& constant);
std::string apply_source(ScalarOp function, DataType operand_type, std::span<const std::string> operands);
std::string cast_source(DataType from, DataType to, const std::string& operand);
/// What a reduction by `function` starts from.
std::string identity_source(ScalarOp function, DataType type);

}  // namespace tickgraph::gpu
