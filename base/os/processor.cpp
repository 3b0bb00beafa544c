#include <sys/syscall.h>
#include <unistd.h>

#include <tickgraph/base/os/processor.h>

namespace tickgraph::os {

bool request_tile_registers() {
#if defined(__x86_64__)
  // Kernel headers before 5.16 do not name these.
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  return ::syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace tickgraph::os
