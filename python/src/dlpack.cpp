#include "dlpack.h"

#include <array>

#include <dlpack/dlpack.h>
#include <nanobind/ndarray.h>

#include "arrays.h"
#include "session.h"

namespace tickgraph::python {
namespace {

using namespace nb::literals;

struct TypePair {
  tg_type type;
  DLDataTypeCode code;
};

/// Types narrower than a byte are packed in DLPack, so they have no counterpart.
// clang-format off
constexpr std::array<TypePair, 18> kTypes{{
    {TG_FLOAT32, kDLFloat}, {TG_FLOAT64, kDLFloat}, {TG_FLOAT16, kDLFloat}, {TG_BFLOAT16, kDLBfloat},
    {TG_INT8, kDLInt}, {TG_INT16, kDLInt}, {TG_INT32, kDLInt}, {TG_INT64, kDLInt},
    {TG_UINT8, kDLUInt}, {TG_UINT16, kDLUInt}, {TG_UINT32, kDLUInt}, {TG_UINT64, kDLUInt},
    {TG_BOOL, kDLBool},
    {TG_FLOAT8_E4M3FN, kDLFloat8_e4m3fn}, {TG_FLOAT8_E4M3FNUZ, kDLFloat8_e4m3fnuz},
    {TG_FLOAT8_E5M2, kDLFloat8_e5m2}, {TG_FLOAT8_E5M2FNUZ, kDLFloat8_e5m2fnuz},
    {TG_FLOAT8_E8M0, kDLFloat8_e8m0fnu},
}};
// clang-format on

nb::dlpack::dtype to_dlpack_type(const TypePair& pair) {
  return {static_cast<uint8_t>(pair.code), static_cast<uint8_t>(8 * tg_type_size(pair.type)), 1};
}

tg_type from_dlpack_type(nb::dlpack::dtype dtype) {
  const auto* found = std::ranges::find(kTypes, dtype, to_dlpack_type);
  if (found != kTypes.end()) return found->type;
  refuse("DLPack's type " + std::to_string(dtype.code) + " of " + std::to_string(dtype.bits) +
         " bits is not supported");
}

tg_memory from_dlpack_device(int device_type) {
  if (device_type == kDLCPU) return TG_MEMORY_HOST;
  if (device_type == kDLCUDAHost) return TG_MEMORY_PINNED;
  if (device_type == kDLCUDA || device_type == kDLCUDAManaged) return TG_MEMORY_CUDA;
  refuse("DLPack's device type " + std::to_string(device_type) + " is not supported");
}

using Imported = nb::ndarray<nb::ro>;

/// `cudaStreamLegacy`, and DLPack's number for it too.
void* const kDefaultStream = reinterpret_cast<void*>(1);

/// From tickgraph._dlpack, and kept for good.
nb::handle host_capsule;
nb::handle cuda_capsule;

nb::object ask_for_cuda_capsule(nb::handle object, const Placement& session) {
  return cuda_capsule(object, session.cuda_index, reinterpret_cast<uintptr_t>(session.stream));
}

/// The device is checked first, since a stream means nothing on another.
nb::object ask_for_capsule(nb::handle object, const Placement& session) {
  const nb::object device = object.attr("__dlpack_device__")();
  if (from_dlpack_device(nb::cast<int>(nb::int_(device[0]))) != TG_MEMORY_CUDA) return host_capsule(object);
  const int index = nb::cast<int>(nb::int_(device[1]));
  if (index != session.cuda_index || index < 0)
    refuse("the value is on cuda:" + std::to_string(index) + ", but the session is on " + session.device);
  return ask_for_cuda_capsule(object, session);
}

/// A capsule from before DLPack 1.0 has none.
uint64_t flags_of(nb::handle capsule) {
  constexpr const char* kName = "dltensor_versioned";
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return 0;
  const auto* managed =
      static_cast<const DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  if (managed->version.major != 1)
    refuse("DLPack's version " + std::to_string(managed->version.major) + " is not supported");
  return managed->flags;
}

Imported import_tensor(nb::handle object, const Placement& session, Access access) {
  const nb::object capsule = ask_for_capsule(object, session);
  const uint64_t flags = flags_of(capsule);
  if (access == Access::Write && (flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0)
    refuse("expected a writable array or tensor, but this one is read-only");
  if (access != Access::Read && (flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0)
    refuse("the tensor cannot be used in place, since its __dlpack__ gives a copy");
  Imported tensor;
  if (!nb::try_cast(capsule, tensor, false)) refuse("__dlpack__ gave no tensor");
  if (tensor.ndim() > TG_MAX_RANK) refuse(std::to_string(tensor.ndim()) + " axes are too many");
  return tensor;
}

bool is_dense(const Imported& tensor) {
  int64_t expected = 1;
  for (size_t axis = tensor.ndim(); axis-- > 0; expected *= static_cast<int64_t>(tensor.shape(axis))) {
    if (tensor.shape(axis) > 1 && tensor.stride(axis) != expected) return tensor.size() == 0;
  }
  return true;
}

nb::tuple device_pair(const tg_tensor& tensor) {
  return nb::make_tuple(static_cast<int>(tensor.memory == TG_MEMORY_CUDA ? kDLCUDA : kDLOpenCL),
                        tensor.device_index);
}

/// The `stream` argument of `__dlpack__`. Null if the consumer wants no ordering.
void* to_consumer_stream(nb::handle stream) {
  int64_t number = 0;
  if (!stream.is_none() && (!nb::try_cast(stream, number) || number < -1))
    throw nb::buffer_error("stream must be None, -1 or the number of a CUDA stream");
  return number == -1 ? nullptr : number == 0 ? kDefaultStream : reinterpret_cast<void*>(number);
}

nb::object export_tensor(nb::handle self, const nb::kwargs& arguments) {
  auto& source = nb::cast<DeviceTensor&>(self);
  const tg_tensor tensor = source.value.tensor();
  const auto* type = std::ranges::find(kTypes, tensor.type, &TypePair::type);
  if (tensor.memory != TG_MEMORY_CUDA || type == kTypes.end())
    throw nb::buffer_error("only CUDA tensors of types that fill whole bytes can be shared");
  const std::vector<size_t> shape(tensor.shape, tensor.shape + tensor.rank);
  nb::ndarray<nb::array_api> exported(tensor.data, shape.size(), shape.data(), self, nullptr,
                                      to_dlpack_type(*type), kDLCUDA, tensor.device_index);
  const nb::dict passed = nb::borrow<nb::dict>(arguments.attr("copy")());
  if (void* stream = to_consumer_stream(passed.attr("pop")("stream", nb::none()))) {
    source.order_before(stream, nb::cast<PySession&>(source.session).session());
    if (stream == kDefaultStream) *source.is_on_default_stream = true;
  }
  return exported.cast(nb::rv_policy::reference).attr("__dlpack__")(**passed);
}

nb::object copy_to_host(const DeviceTensor& self) {
  Session& session = nb::cast<PySession&>(self.session).session();
  return to_array(without_gil([&] { return session.to_host(self.value); }));
}

}  // namespace

Value from_dlpack(nb::handle object, const Placement& session, Access access) {
  const Imported imported = import_tensor(object, session, access);
  tg_tensor tensor{.data = const_cast<void*>(imported.data()),
                   .type = from_dlpack_type(imported.dtype()),
                   .memory = from_dlpack_device(imported.device_type()),
                   .device_index = imported.device_id(),
                   .rank = static_cast<int32_t>(imported.ndim())};
  std::copy_n(imported.shape_ptr(), tensor.rank, tensor.shape);
  const nb::capsule owner(new Imported(imported),
                          [](void* kept) noexcept { delete static_cast<Imported*>(kept); });
  if (is_dense(imported)) return lend(tensor, owner);

  if (access != Access::Read) refuse("a bound tensor must be contiguous");
  if (tensor.memory == TG_MEMORY_CUDA) {
    // Only the tensor's own library can gather it on the device.
    const bool is_torch = nb::hasattr(object, "contiguous");
    return from_dlpack(object.attr(is_torch ? "contiguous" : "copy")(), session, Access::Share);
  }
  std::array<int64_t, TG_MAX_RANK> strides{};
  for (int32_t axis = 0; axis < tensor.rank; ++axis)
    strides[axis] = imported.stride(axis) * static_cast<int64_t>(imported.itemsize());
  return from_array(array_view(tensor, strides.data(), owner), false);
}

void order_after_producer(nb::handle object, const Placement& session) {
  ask_for_cuda_capsule(object, session);
}

/// The session will use the memory again, perhaps before the consumer's queued work has read it.
DeviceTensor::~DeviceTensor() {
  if (!session || !*is_on_default_stream) return;
  auto* maker = nb::inst_ptr<PySession>(session);
  static_cast<void>(
      tg_session_order_streams(maker->session().handle(), kDefaultStream, maker->placement().stream));
}

void DeviceTensor::order_before(void* stream, const Session& user) const {
  if (session) user.order_streams(nb::cast<const PySession&>(session).placement().stream, stream);
  if (*is_on_default_stream) user.order_streams(kDefaultStream, stream);
}

void bind_device_tensor(nb::module_& module) {
  const nb::module_ helpers = nb::module_::import_("tickgraph._dlpack");
  host_capsule = nb::object(helpers.attr("host_capsule")).release();
  cuda_capsule = nb::object(helpers.attr("cuda_capsule")).release();
  nb::class_<DeviceTensor>(module, "DeviceTensor")
      .def_prop_ro("dtype", [](const DeviceTensor& self) { return dtype_of(self.value.type()); })
      .def_prop_ro("shape", [](const DeviceTensor& self) { return to_tuple(self.value.shape()); })
      .def_prop_ro(
          "_address",
          [](const DeviceTensor& self) { return reinterpret_cast<uintptr_t>(self.value.tensor().data); })
      .def("numpy", copy_to_host)
      .def(
          "__array__",
          [](const DeviceTensor& self, nb::handle /*dtype, which NumPy applies*/, nb::handle copy) {
            if (copy.is(Py_False)) refuse("a device's tensor cannot reach NumPy without a copy");
            return copy_to_host(self);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack__", export_tensor)
      .def("__dlpack_device__", [](const DeviceTensor& self) { return device_pair(self.value.tensor()); });
}

}  // namespace tickgraph::python
