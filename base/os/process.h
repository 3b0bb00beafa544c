#pragma once

#include <string>
#include <system_error>
#include <vector>

namespace tickgraph::os {

int process_id();

/// Has each fork() call `before`, and then one of the others.
void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

struct ProgramResult {
  /// Why it could not be started, if so.
  std::error_code start_error;
  bool succeeded = false;
  std::string output;
  std::string errors;
};

/// Runs a program on that standard input, with no shell, and waits for it. The first argument names it, and
/// is looked for on PATH unless it has a folder. Throws Io if no temporary file can be made.
ProgramResult run_program(std::vector<std::string> arguments, const std::string& input);

}  // namespace tickgraph::os
