#include <tickgraph/base/fork.h>
#include <tickgraph/base/module.h>
#include <tickgraph/runtime/api/internal/objects.h>

namespace tickgraph::api {
namespace {

static_assert(kMaxRank <= TG_MAX_RANK);
static_assert(TG_INT2 == static_cast<int>(DataType::Int2));

/// Tells a caller when tickgraph has finished with its memory.
struct ReleaseCallback {
  void (*release)(void*) = nullptr;
  void* context = nullptr;

  ~ReleaseCallback() {
    if (release == nullptr) return;
    const HostCall call;
    release(context);
  }
};

Device device_of(const tg_tensor& tensor) {
  if (tensor.memory <= TG_MEMORY_PINNED) return {};
  return {tensor.memory == TG_MEMORY_CUDA ? DeviceKind::Cuda : DeviceKind::OpenCl, tensor.device_index};
}

tg_memory memory_of(const Buffer& buffer, const Device& device) {
  if (buffer.on_host()) return buffer.kind == MemoryKind::Pinned ? TG_MEMORY_PINNED : TG_MEMORY_HOST;
  return device.kind == DeviceKind::OpenCl ? TG_MEMORY_OPENCL : TG_MEMORY_CUDA;
}

Tensor borrow(const tg_tensor& tensor, std::shared_ptr<void> owner) {
  const DataType type = to_type(tensor.type);
  if (type == DataType::String) fail(ErrorCode::InvalidArgument, "strings cannot be lent, only copied");
  if (tensor.rank < 0) fail(ErrorCode::InvalidArgument, "a tensor's rank is ", tensor.rank);
  const Shape shape = to_shape(tensor.shape, tensor.rank);
  const size_t bytes = static_cast<size_t>(shape.elements()) * element_size(type);
  const auto memory = to_enum<int32_t>(tensor.memory, TG_MEMORY_OPENCL, "a tensor's memory");
  if (bytes > 0) required(tensor.data, "data");
  if ((reinterpret_cast<uintptr_t>(tensor.data) + tensor.offset) % element_size(type) != 0)
    fail(ErrorCode::InvalidArgument, "the data of ", type, shape, " is not aligned to ", element_size(type),
         " bytes");
  const auto kind = static_cast<MemoryKind>(std::min(memory, static_cast<int32_t>(MemoryKind::Device)));
  return {type, shape, {std::move(owner), tensor.data, tensor.offset, bytes, kind}};
}

std::string to_std_string(const tg_string& string) {
  const std::span<const char> bytes = array(string.data, string.length, "a string's data");
  return {bytes.begin(), bytes.end()};
}

std::span<const std::string> expect_strings(const Value& value) {
  const Tensor& tensor = expect_tensor(value);
  if (tensor.type() != DataType::String) fail(ErrorCode::InvalidArgument, "expected strings, got ", tensor);
  return tensor.span<std::string>();
}

std::vector<std::string> to_strings(std::span<const tg_string> strings) {
  std::vector<std::string> copies;
  copies.reserve(strings.size());
  for (const tg_string& string : strings) copies.push_back(to_std_string(string));
  return copies;
}

ForeignAttribute to_attribute(const tg_attribute& from) {
  const int kinds = !!from.integers + !!from.reals + !!from.strings + !!from.tensor;
  if (kinds > 1 || (kinds == 0 && from.count > 0))
    fail(ErrorCode::InvalidArgument, "attribute '", from.name, "' must have one of its pointers set");
  if (from.reals != nullptr) return std::vector(from.reals, from.reals + from.count);
  if (from.strings != nullptr) return to_strings({from.strings, from.count});
  if (from.tensor == nullptr) return std::vector(from.integers, from.integers + from.count);
  const Tensor tensor = to_tensor(*from.tensor);
  if (!tensor.on_host()) fail(ErrorCode::InvalidArgument, "attribute '", from.name, "' is not on the host");
  return tensor.cloned();
}

}  // namespace

DataType to_type(tg_type type) {
  if (type != TG_STRING && tg_type_size(type) == 0)
    fail(ErrorCode::InvalidArgument, "element type ", type, " is not known");
  return static_cast<DataType>(type);
}

Shape to_shape(const int64_t* sizes, size_t rank) {
  const Shape shape(array(sizes, rank, "shape"));
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    fail(ErrorCode::InvalidArgument, "the shape ", shape, " has a negative size");
  return shape;
}

Tensor to_tensor(const tg_tensor& tensor) { return borrow(tensor, nullptr); }

const Tensor& expect_tensor(const Value& value) {
  if (!value.is_tensor()) fail(ErrorCode::InvalidArgument, "expected a tensor, got ", value);
  return value.tensor();
}

Buffer copy_of(const void* bytes, size_t length) {
  const auto source = array(static_cast<const std::byte*>(bytes), length, "bytes");
  Buffer copy = Buffer::on_heap(length);
  std::ranges::copy(source, copy.data());
  return copy;
}

ForeignAttributes to_attributes(std::span<const tg_attribute> attributes) {
  ForeignAttributes result;
  for (const tg_attribute& attribute : attributes) {
    const char* name = required(attribute.name, "an attribute's name");
    result.emplace_back(name, to_attribute(attribute));
  }
  return result;
}

bool is_on_device(const Value& value) {
  if (value.is_sequence()) return !std::ranges::all_of(value.sequence().items(), &Tensor::on_host);
  return value.is_tensor() && !value.tensor().on_host();
}

Value detached(const Value& value) {
  if (!value.is_sequence()) return value;
  const std::span<const Tensor> items = value.sequence().items();
  return Sequence({items.begin(), items.end()});
}

tg_tensor describe(const Tensor& tensor, const Device& device) {
  const Buffer& buffer = tensor.buffer();
  tg_tensor result{.type = static_cast<tg_type>(tensor.type()),
                   .memory = memory_of(buffer, device),
                   .device_index = buffer.on_host() ? 0 : device.index,
                   .rank = static_cast<int32_t>(tensor.rank())};
  std::ranges::copy(tensor.shape(), result.shape);
  if (result.memory == TG_MEMORY_OPENCL) {
    result.data = buffer.base;
    result.offset = buffer.offset;
  } else if (tensor.type() != DataType::String) {
    result.data = buffer.data();
  }
  return result;
}

}  // namespace tickgraph::api

using namespace tickgraph;
using namespace tickgraph::api;

tg_status tg_value_wrap(const tg_tensor* tensor, void (*release)(void*), void* context, tg_value** value) {
  return guarded([&] {
    tg_value*& result = cleared(value, "value");
    const std::shared_ptr<ReleaseCallback> callback =
        release != nullptr ? std::make_shared<ReleaseCallback>() : nullptr;
    Tensor borrowed = borrow(*required(tensor, "tensor"), callback);
    result = create<ValueObject>(std::move(borrowed), device_of(*tensor));
    if (!callback) return;
    callback->release = release;
    callback->context = context;
  });
}

tg_status tg_value_create_tensor(tg_type type, const int64_t* shape, size_t rank, tg_value** value) {
  return guarded([&] {
    tg_value*& result = cleared(value, "value");
    result = create<ValueObject>(Tensor::zeros(to_type(type), to_shape(shape, rank)));
  });
}

tg_status tg_value_create_strings(const int64_t* shape, size_t rank, const tg_string* strings, size_t count,
                                  tg_value** value) {
  return guarded([&] {
    tg_value*& result = cleared(value, "value");
    const Shape sizes = to_shape(shape, rank);
    if (std::cmp_not_equal(sizes.elements(), count))
      fail(ErrorCode::InvalidArgument, "the shape ", sizes, " holds ", sizes.elements(), " strings, not ",
           count);
    const std::span<const tg_string> sources = array(strings, count, "strings");
    Tensor tensor = Tensor::allocate(DataType::String, sizes);
    std::ranges::transform(sources, tensor.data<std::string>(), to_std_string);
    result = create<ValueObject>(std::move(tensor));
  });
}

tg_status tg_value_create_sequence(tg_value* const* items, size_t count, tg_value** value) {
  return guarded([&] {
    tg_value*& result = cleared(value, "value");
    std::vector<Tensor> tensors;
    Device device;
    for (tg_value* handle : array(items, count, "items")) {
      const auto item = pin<ValueObject>(handle);
      tensors.push_back(expect_tensor(item->value));
      if (tensors.back().on_host()) continue;
      if (device != Device() && device != item->device)
        fail(ErrorCode::InvalidArgument, "a sequence cannot lie on both ", device, " and ", item->device);
      device = item->device;
    }
    result = create<ValueObject>(Sequence(std::move(tensors)), device);
  });
}

tg_status tg_value_create_none(tg_value** value) {
  return guarded([&] {
    tg_value*& result = cleared(value, "value");
    result = create<ValueObject>(Value());
  });
}

tg_status tg_value_read_onnx(const void* bytes, size_t length, bool sequence, bool optional,
                             const char** name, tg_value** value) {
  return guarded([&] {
    thread_local std::string last_name;
    tg_value*& result = cleared(value, "value");
    auto [found_name, found] = load_module<OnnxModule>("onnx").read_value(
        copy_of(bytes, length), {.sequence = sequence, .optional = optional});
    last_name = std::move(found_name);
    if (name != nullptr) *name = last_name.c_str();
    result = create<ValueObject>(std::move(found));
  });
}

tg_status tg_value_share(tg_value* value, tg_value** shared) {
  return guarded([&] {
    tg_value*& result = cleared(shared, "shared");
    result = create<ValueObject>(*pin<ValueObject>(value));
  });
}

tg_status tg_value_release(tg_value* value) {
  return guarded([&] { release<ValueObject>(value); });
}

tg_status tg_value_describe(tg_value* value, tg_value_kind* kind, size_t* count) {
  return guarded([&] {
    const auto object = pin<ValueObject>(value);
    const Value& content = object->value;
    std::pair<tg_value_kind, size_t> found{TG_VALUE_NONE, 0};
    if (content.is_tensor()) found = {TG_VALUE_TENSOR, content.tensor().elements()};
    if (content.is_sequence()) found = {TG_VALUE_SEQUENCE, content.sequence().size()};
    if (kind != nullptr) *kind = found.first;
    if (count != nullptr) *count = found.second;
  });
}

tg_status tg_value_tensor(tg_value* value, tg_tensor* tensor) {
  return guarded([&] {
    const auto object = pin<ValueObject>(value);
    *required(tensor, "tensor") = describe(expect_tensor(object->value), object->device);
  });
}

tg_status tg_value_string(tg_value* value, size_t index, tg_string* string) {
  return guarded([&] {
    const auto object = pin<ValueObject>(value);
    const std::span<const std::string> elements = expect_strings(object->value);
    check_index(index, elements.size(), "element");
    *required(string, "string") = lend_string(elements[index]);
  });
}

tg_status tg_value_strings(tg_value* value, tg_string* strings, size_t count) {
  return guarded([&] {
    const auto object = pin<ValueObject>(value);
    const std::span<const std::string> elements = expect_strings(object->value);
    if (elements.size() != count)
      fail(ErrorCode::InvalidArgument, "the value holds ", elements.size(), " strings, not ", count);
    if (count > 0) std::ranges::transform(elements, required(strings, "strings"), lend_string);
  });
}

tg_status tg_value_item(tg_value* value, size_t index, tg_value** item) {
  return guarded([&] {
    tg_value*& result = cleared(item, "item");
    const auto object = pin<ValueObject>(value);
    if (!object->value.is_sequence())
      fail(ErrorCode::InvalidArgument, "expected a sequence, got ", object->value);
    check_index(index, object->value.sequence().size(), "item");
    const Tensor& tensor = object->value.sequence().items()[index];
    result = create<ValueObject>(tensor.defined() ? Value(tensor) : Value(), object->device);
  });
}
