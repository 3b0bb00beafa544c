#pragma once

#include <cstdint>
#include <string>

#include <tickgraph/runtime/session/model.h>

namespace tickgraph::test {

struct DriverBehaviour {
  bool hides_platforms = false;
  bool hides_fp64 = false;
  bool refuses_binaries = false;
  bool poses_as_nvidia_gpu = false;
  std::string source_prefix;
  uint64_t largest_allocation = UINT64_MAX;
  /// The device is out of memory once this has counted down.
  int64_t buffers_left = INT64_MAX;

  int compilations = 0;
  int buffers_made = 0;
  /// Buffers, programs, kernels and queues that were created and not released.
  int live_objects = 0;
};

/// While it lives, it stands between the back end and the installed driver: it counts what passes, and makes
/// the driver look like a lesser one.
struct DriverShim : DriverBehaviour {
  DriverShim();
  DriverShim(const DriverShim&) = delete;
  DriverShim& operator=(const DriverShim&) = delete;
  ~DriverShim();
};

/// Options for the first OpenCL device, or for TICKGRAPH_TEST_DEVICE if that is one. Without any it skips the
/// test, or fails it if CI is set.
EngineOptions on_opencl();

}  // namespace tickgraph::test
