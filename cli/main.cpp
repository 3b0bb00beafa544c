#include "arguments.h"
#include "terminal.h"

int main(int count, char** words) {
  using namespace tickgraph::cli;
  try {
    const auto parsed = parse_command_line(count, words);
    if (const auto* status = std::get_if<ExitStatus>(&parsed)) return *status;
    const auto& arguments = std::get<Arguments>(parsed);
    start_logging(arguments.verbosity);
    catch_interrupts();
    return arguments.command(arguments);
  } catch (const UsageError& error) {
    complain(error.what());
    return kWrongUsage;
  } catch (const std::bad_alloc&) {
    complain("out of memory");
    return kFailure;
  } catch (const std::exception& error) {
    complain(error.what());
    return kFailure;
  }
}
