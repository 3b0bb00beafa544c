#pragma once

#include <tickgraph/backends/cuda/megakernel/layout.h>
#include <tickgraph/backends/gpu/function.h>

namespace tickgraph::cuda {

/// A word of a megakernel's argument: the address of a buffer or, if that is kNone, the value of a Dim.
struct MegaArgument {
  BufferId buffer = kNone;
  Dim dim;
};

/// Before those come the status words, the exchange buffer, the stop flag, the stamp words and the number of
/// the first step.
inline constexpr size_t kFirstMegaArgument = 5;

/// The type that a megakernel's own templates know a float by.
std::string_view real_type(DataType type);

/// Spells a megakernel's buffers and sizes, with a hole for whatever may differ between layers, and collects
/// the arguments and functions that this takes.
class MegaOperands {
 public:
  MegaOperands(const Program& program, const MegaLayout& layout, MegaSizes& sizes)
      : program_(program), layout_(layout), sizes_(sizes) {}

  /// Each is a `char*`.
  std::string device_address(BufferId buffer);
  std::string address(BufferId buffer);
  std::string scratch_address() const;
  /// A `type*` to the view's first element.
  std::string pointer(const View& view, std::string_view type);
  /// The only element of a view.
  std::string scalar(const View& view);
  /// An int if it is fixed, and else a long.
  std::string size(const Dim& dim);
  /// Their product, as an int.
  std::string elements(std::span<const Dim> shape);

  std::string step_number(StepId step) const;

  gpu::Space space(BufferId buffer) const;
  /// Adds the function to `functions`, unless it is there, and gives its call up to the last of its Dims.
  std::string call(const gpu::Function& function,
                   const std::function<std::string(BufferId)>& address_of = {});

  std::vector<MegaArgument> arguments;
  std::string functions;
  /// Constants that lie on the chip for now, by their offsets there.
  std::map<BufferId, size_t> fetched;

 private:
  std::string argument(size_t index) const;

  const Program& program_;
  const MegaLayout& layout_;
  MegaSizes& sizes_;
  std::map<BufferId, size_t> buffer_words_;
  std::set<std::string> printed_;
};

}  // namespace tickgraph::cuda
