#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <tickgraph/runtime/api/tickgraph.h>

/// The C++17 interface is inline code over the C one, whose header states the contracts in full. The inline
/// namespace keeps its names apart from those inside the library.
namespace tickgraph {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(tg_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  tg_status status() const noexcept { return status_; }

 private:
  tg_status status_;
};

/// Throws the Error of a C call that failed.
inline void check(tg_status status) {
  if (status != TG_OK) throw Error(status, tg_last_error());
}

namespace detail {

/// The single owner of a C handle.
template <class T, tg_status (*Release)(T*)>
class Owned {
 public:
  explicit Owned(T* handle = nullptr) noexcept : handle_(handle) {}
  Owned(Owned&& other) noexcept : handle_(other.release()) {}
  Owned& operator=(Owned&& other) noexcept {
    Owned taken(other.release());
    std::swap(handle_, taken.handle_);
    return *this;
  }
  ~Owned() {
    if (handle_ != nullptr) Release(handle_);
  }

  T* get() const noexcept { return handle_; }
  T* release() noexcept { return std::exchange(handle_, nullptr); }
  /// Where a creating call writes the handle. There must be none yet.
  T** out() noexcept { return &handle_; }

 private:
  T* handle_;
};

}  // namespace detail

using Sizes = std::vector<int64_t>;

template <class T>
constexpr tg_type type_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "elements must be numbers or bool");
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return TG_BOOL;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? TG_FLOAT32 : TG_FLOAT64;
  constexpr bool sign = std::is_signed_v<T>;
  if (sizeof(T) == 1) return sign ? TG_INT8 : TG_UINT8;
  if (sizeof(T) == 2) return sign ? TG_INT16 : TG_UINT16;
  if (sizeof(T) == 4) return sign ? TG_INT32 : TG_UINT32;
  return sign ? TG_INT64 : TG_UINT64;
}

inline Sizes shape_of(const tg_tensor& tensor) { return {tensor.shape, tensor.shape + tensor.rank}; }

inline size_t element_count(const tg_tensor& tensor) {
  size_t count = 1;
  for (int32_t axis = 0; axis < tensor.rank; ++axis) count *= static_cast<size_t>(tensor.shape[axis]);
  return count;
}

inline void set_shape(tg_tensor& tensor, const Sizes& shape) {
  if (shape.size() > TG_MAX_RANK)
    throw Error(TG_UNSUPPORTED, std::to_string(shape.size()) + " axes are too many");
  tensor.rank = static_cast<int32_t>(shape.size());
  std::copy(shape.begin(), shape.end(), tensor.shape);
}

/// A tensor's elements, after checking that they are of type T.
template <class T>
T* elements(const tg_tensor& tensor) {
  if (tensor.type != type_of<T>()) {
    throw Error(TG_INVALID_ARGUMENT, std::string("the tensor holds ") + tg_type_name(tensor.type) + ", not " +
                                         tg_type_name(type_of<T>()));
  }
  return static_cast<T*>(tensor.data);
}

/// A tensor, a sequence of tensors or the empty optional. Copies share the elements.
class Value {
 public:
  /// Holds no handle at all. The empty optional is `none()`.
  Value() = default;
  /// Takes over a C handle.
  explicit Value(tg_value* handle) noexcept : handle_(handle) {}
  Value(const Value& other) {
    if (other) check(tg_value_share(other.handle(), handle_.out()));
  }
  Value(Value&&) noexcept = default;
  Value& operator=(Value other) noexcept {
    handle_ = std::move(other.handle_);
    return *this;
  }

  /// Borrows the caller's memory, which must last for as long as this value or a copy is in use.
  static Value view(const tg_tensor& tensor) { return make(tg_value_wrap, &tensor, nullptr, nullptr); }
  template <class T>
  static Value view(const T* data, const Sizes& shape, tg_memory memory = TG_MEMORY_HOST,
                    int device_index = 0) {
    tg_tensor tensor{const_cast<T*>(data), 0, type_of<T>(), memory, device_index, 0, {}};
    set_shape(tensor, shape);
    return view(tensor);
  }
  static Value zeros(tg_type type, const Sizes& shape) {
    return make(tg_value_create_tensor, type, shape.data(), shape.size());
  }
  /// A copy of `values`, which has one entry for each element.
  template <class T>
  static Value of(const Sizes& shape, const std::vector<T>& values) {
    Value result = zeros(type_of<T>(), shape);
    if (values.size() != result.size()) {
      throw Error(TG_INVALID_ARGUMENT, "the shape holds " + std::to_string(result.size()) +
                                           " elements, not " + std::to_string(values.size()));
    }
    std::copy(values.begin(), values.end(), result.data<T>());
    return result;
  }
  template <class T>
  static Value scalar(T value) {
    return of<T>({}, {value});
  }
  static Value strings(const Sizes& shape, const std::vector<std::string>& values) {
    std::vector<tg_string> strings;
    strings.reserve(values.size());
    for (const std::string& value : values) strings.push_back({value.data(), value.size()});
    return make(tg_value_create_strings, shape.data(), shape.size(), strings.data(), strings.size());
  }
  static Value sequence(const std::vector<Value>& items) {
    std::vector<tg_value*> handles;
    handles.reserve(items.size());
    for (const Value& item : items) handles.push_back(item.handle());
    return make(tg_value_create_sequence, handles.data(), handles.size());
  }
  static Value none() { return make(tg_value_create_none); }
  /// The name and value in the bytes of an ONNX `.pb` file.
  static std::pair<std::string, Value> read_onnx(std::string_view bytes, bool sequence = false,
                                                 bool optional = false) {
    const char* name = "";
    Value value = make(tg_value_read_onnx, bytes.data(), bytes.size(), sequence, optional, &name);
    return {name, std::move(value)};
  }

  explicit operator bool() const noexcept { return handle() != nullptr; }
  tg_value* handle() const noexcept { return handle_.get(); }
  /// Gives up the C handle, which the caller must release.
  [[nodiscard]] tg_value* release() noexcept { return handle_.release(); }
  tg_value_kind kind() const {
    tg_value_kind kind = TG_VALUE_NONE;
    check(tg_value_describe(handle(), &kind, nullptr));
    return kind;
  }
  /// A tensor's elements or a sequence's items.
  size_t size() const {
    size_t count = 0;
    check(tg_value_describe(handle(), nullptr, &count));
    return count;
  }

  /// These throw unless it is a tensor.
  tg_tensor tensor() const {
    tg_tensor tensor;
    check(tg_value_tensor(handle(), &tensor));
    return tensor;
  }
  tg_type type() const { return tensor().type; }
  Sizes shape() const { return shape_of(tensor()); }
  bool on_host() const { return tensor().memory <= TG_MEMORY_PINNED; }
  /// Where the elements lie, which may be on a device.
  template <class T>
  T* data() const {
    return elements<T>(tensor());
  }
  template <class T>
  std::vector<T> to_vector() const {
    if (!on_host()) throw Error(TG_INVALID_ARGUMENT, "the tensor is on a device: use Session::to_host");
    const T* first = data<T>();
    return std::vector<T>(first, first + size());
  }
  std::string_view string(size_t index) const {
    tg_string string{};
    check(tg_value_string(handle(), index, &string));
    return {string.data, string.length};
  }

  Value item(size_t index) const { return make(tg_value_item, handle(), index); }

 private:
  template <class Create, class... Arguments>
  static Value make(Create create, Arguments... arguments) {
    Value value;
    check(create(arguments..., value.handle_.out()));
    return value;
  }

  detail::Owned<tg_value, tg_value_release> handle_;
};

}  // namespace v1
}  // namespace tickgraph
