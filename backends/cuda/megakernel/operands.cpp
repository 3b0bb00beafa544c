#include <algorithm>

#include <tickgraph/backends/cuda/megakernel/operands.h>
#include <tickgraph/backends/cuda/megakernel/phases.h>

namespace tickgraph::cuda {
namespace {

std::string chip_address(size_t offset) { return text("(chip + ", hole(static_cast<int64_t>(offset)), ')'); }

}  // namespace

std::string_view real_type(DataType type) {
  return type == DataType::Float32 ? "float" : type == DataType::Float16 ? "tg_float16" : "tg_bfloat16";
}

std::string MegaOperands::argument(size_t index) const {
  return text("given.words[", hole(static_cast<int64_t>(kFirstMegaArgument + index)), ']');
}

std::string MegaOperands::device_address(BufferId buffer) {
  const auto [word, is_new] = buffer_words_.try_emplace(buffer, arguments.size());
  if (is_new) arguments.push_back({buffer});
  return text("tg_device_memory(", argument(word->second), ')');
}

std::string MegaOperands::address(BufferId buffer) {
  if (const auto copy = layout_.on_chip.find(buffer); copy != layout_.on_chip.end())
    return chip_address(copy->second.offset);
  const auto copy = fetched.find(buffer);
  return copy != fetched.end() ? chip_address(copy->second) : device_address(buffer);
}

std::string MegaOperands::scratch_address() const { return text("(chip + ", layout_.scratch_offset, ')'); }

std::string MegaOperands::pointer(const View& view, std::string_view type) {
  return text("((", type, "*)", address(view.buffer), " + ", size(view.offset), ')');
}

std::string MegaOperands::scalar(const View& view) {
  return text('*', pointer(view, gpu::storage_type(program_.type_of(view))));
}

std::string MegaOperands::size(const Dim& dim) {
  if (sizes_.is_fixed(dim)) return text(sizes_(dim));
  if (!dim.is_run_time()) {
    auto found = std::ranges::find_if(
        arguments, [&](const MegaArgument& each) { return each.buffer == kNone && each.dim.same(dim); });
    if (found == arguments.end()) found = arguments.insert(found, {kNone, dim});
    return text("((long)", argument(found - arguments.begin()), ')');
  }
  const SymbolTable& table = *dim.table();
  const auto symbol_source = [&](int32_t symbol) {
    const auto length = std::ranges::find(table.lengths(), symbol, &Length::symbol);
    if (length == table.lengths().end()) return size(table.symbol(symbol));
    return text("((const long*)", address(length->buffer), ")[", length->element, ']');
  };
  return table.source(dim, symbol_source, "tg_floor_divide");
}

std::string MegaOperands::elements(std::span<const Dim> shape) {
  std::string product = "(1";
  for (const Dim& dim : shape) product += " * (int)" + size(dim);
  return product + ')';
}

std::string MegaOperands::step_number(StepId step) const {
  return text("first_step + ", hole(step - layout_.first));
}

gpu::Space MegaOperands::space(BufferId buffer) const {
  if (layout_.on_chip.contains(buffer) || fetched.contains(buffer)) return gpu::Space::Shared;
  const BufferRole role = program_.buffers[buffer].role;
  return role == BufferRole::Constant || role == BufferRole::Input ? gpu::Space::Exclusive
                                                                   : gpu::Space::Global;
}

std::string MegaOperands::call(const gpu::Function& function,
                               const std::function<std::string(BufferId)>& address_of) {
  if (printed_.insert(function.name).second) functions += function.source;
  std::string source = function.name + "(&c";
  for (const BufferId buffer : function.buffers)
    source += ", " + (address_of ? address_of(buffer) : address(buffer));
  for (const Dim& dim : function.dims) source += ", " + size(dim);
  return source;
}

}  // namespace tickgraph::cuda
