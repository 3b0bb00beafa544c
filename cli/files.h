#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tickgraph::cli {

using Path = std::filesystem::path;

std::string read_file(const Path& path);
/// Whatever goes wrong, a regular file holds either its old content or all of the new.
void write_file(const Path& path, std::string_view content);

bool is_present(const Path& path);
/// In lower case, with its dot.
std::string extension_of(const Path& path);
/// Without hidden entries, in the order in which people count: `set_2` comes before `set_10`.
std::vector<Path> list_folder(const Path& folder);

}  // namespace tickgraph::cli
