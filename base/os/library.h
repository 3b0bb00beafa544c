#pragma once

#include <filesystem>
#include <string>

namespace tickgraph::os {

/// A shared library, which stays loaded for good and keeps its symbols to itself.
class Library {
 public:
  enum class Binding { Now, Lazy };

  Library() = default;
  /// A `file` with no folder is looked for where the system's loader looks. An empty one means the
  /// program, with the libraries whose symbols are open to all.
  Library(const std::string& file, Binding binding);

  explicit operator bool() const { return handle_ != nullptr; }
  /// The loader's reason, if it did not load.
  const std::string& error() const { return error_; }

  /// Null if it has none of that name.
  void* symbol(const char* name) const;

 private:
  void* handle_ = nullptr;
  std::string error_;
};

/// The folder of the library or program that holds this code.
std::filesystem::path own_folder();

}  // namespace tickgraph::os
