#pragma once

#include <tickgraph/runtime/api/session.hpp>

#include "files.h"

/// Values in `.npy`, `.npz` and `.pb` files, told apart by content. In a `.npz` file, the items of the
/// sequence `s` are the arrays `s[0]`, `s[1]` and so on. Errors name the file.
namespace tickgraph::cli {

bool has_value_extension(const Path& path);

/// What a file holds for one port, and the name that the file gives it, if any.
NamedValue read_value(const Path& path, const Port& port);
/// What a file holds for any of the ports, by name. If it holds one value and that name is no port's, the
/// value is for `sole`, which may be null.
Inputs read_values(const Path& path, const std::vector<Port>& ports, const Port* sole);

/// Writes a `.npz` file or, if the path asks for one, a `.npy` file.
void write_values(const Path& path, const Outputs& values);

const Port* find_port(const std::vector<Port>& ports, std::string_view name);
/// As `'a', 'b'`.
std::string port_names(const std::vector<Port>& ports);

}  // namespace tickgraph::cli
