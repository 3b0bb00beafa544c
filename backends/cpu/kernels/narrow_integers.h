#pragma once

#include <optional>

#include <tickgraph/program/kernel/kernel.h>

namespace tickgraph::cpu {

/// The kernel IR widens 8-bit and 16-bit integers to Int32 before it computes on them. This gives a kernel
/// that computes in their own types wherever that changes no result, so that a vector holds more elements.
/// Only the tile compiler takes such a kernel. Nothing if the kernel has no such integers.
std::optional<Kernel> narrow_integers(const Kernel& kernel);

}  // namespace tickgraph::cpu
