#pragma once

#include <functional>
#include <memory>

#include <tickgraph/runtime/api/value.hpp>

namespace tickgraph {
inline namespace v1 {

/// What a custom op's function is given. It is valid until that function returns.
class OpCall {
 public:
  explicit OpCall(const tg_op_call& call) : call_(call) {}

  size_t input_count() const { return call_.input_count; }
  size_t output_count() const { return call_.output_count; }
  const tg_tensor& input(size_t index) const { return at(call_.inputs, input_count(), index, "input"); }
  const tg_tensor& output(size_t index) const { return at(call_.outputs, output_count(), index, "output"); }
  /// For the shape rule.
  void set_output(size_t index, tg_type type, const Sizes& shape) const {
    tg_tensor& tensor = at(call_.outputs, output_count(), index, "output");
    tensor.type = type;
    set_shape(tensor, shape);
  }
  /// The `cudaStream_t` for the CUDA launcher.
  void* stream() const { return call_.stream; }
  const tg_op_call& raw() const { return call_; }

  /// Null if the node has none of that name.
  const tg_attribute* attribute(std::string_view name) const {
    for (size_t i = 0; i < call_.attribute_count; ++i) {
      if (call_.attributes[i].name == name) return &call_.attributes[i];
    }
    return nullptr;
  }
  /// An attribute that is one number, or `fallback` if the node has none of that name.
  template <class T>
  T number(std::string_view name, T fallback) const {
    const tg_attribute* found = attribute(name);
    if (found == nullptr) return fallback;
    if (found->count == 1 && found->integers != nullptr) return static_cast<T>(*found->integers);
    if (found->count == 1 && found->reals != nullptr) return static_cast<T>(*found->reals);
    throw Error(TG_RUN_FAILED, "attribute '" + std::string(name) + "' is not one number");
  }

 private:
  template <class T>
  static T& at(T* tensors, size_t count, size_t index, const std::string_view what) {
    if (index < count) return tensors[index];
    throw Error(TG_RUN_FAILED, "the node has no " + std::string(what) + " " + std::to_string(index));
  }

  const tg_op_call& call_;
};

/// An application's own op, for LoadOptions or a Builder. Its functions may be called from several threads at
/// once. What they throw fails the run, with the node's name.
class CustomOp {
 public:
  using Function = std::function<void(const OpCall&)>;

  CustomOp(const std::string& domain, const std::string& name, Function infer, Function compute,
           Function launch_cuda = {}) {
    auto definition = TG_INIT(tg_op_definition);
    definition.domain = domain.c_str();
    definition.name = name.c_str();
    if (infer) definition.infer = call<&Functions::infer>;
    if (compute) definition.compute = call<&Functions::compute>;
    if (launch_cuda) definition.launch_cuda = call<&Functions::launch_cuda>;
    definition.release = [](void* context) { delete static_cast<Functions*>(context); };
    definition.context = new Functions{std::move(infer), std::move(compute), std::move(launch_cuda)};
    tg_op* op = nullptr;
    const tg_status status = tg_op_create(&definition, &op);
    if (status != TG_OK) definition.release(definition.context);
    check(status);
    handle_.reset(op, tg_op_release);
  }

  tg_op* handle() const noexcept { return handle_.get(); }

 private:
  struct Functions {
    Function infer;
    Function compute;
    Function launch_cuda;
  };

  template <Function Functions::* Member>
  static const char* call(void* context, const tg_op_call* arguments) noexcept {
    // Keeping the exception keeps its message, with no copy that could fail.
    static thread_local std::exception_ptr failure;
    try {
      (static_cast<Functions*>(context)->*Member)(OpCall(*arguments));
      return nullptr;
    } catch (const std::exception& error) {
      failure = std::current_exception();
      return error.what();
    } catch (...) {
      return "the op threw something that is no std::exception";
    }
  }

  std::shared_ptr<tg_op> handle_;
};

}  // namespace v1
}  // namespace tickgraph
