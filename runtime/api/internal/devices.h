#pragma once

#include <tickgraph/program/device.h>

/// GPU drivers do not survive a fork: their threads and their hold on the device stay in the parent.
namespace tickgraph::api {

/// Whether a process that this one was forked from had started that kind's driver. Nothing that lies on such
/// a device may be used, or even destroyed.
bool is_inherited(DeviceKind kind);
/// Comes before each use of a device. Throws Device if it is inherited.
void claim(DeviceKind kind);

}  // namespace tickgraph::api
