#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tickgraph/base/error.h>
#include <tickgraph/base/os/process.h>

namespace tickgraph::os {
namespace {

/// An unnamed file. Unlike a pipe it cannot fill up, or raise SIGPIPE in the host.
class ScratchFile {
 public:
  explicit ScratchFile(const std::string& content = {}) : file_(std::tmpfile(), std::fclose) {
    if (!file_ || std::fwrite(content.data(), 1, content.size(), file_.get()) != content.size() ||
        std::fseek(file_.get(), 0, SEEK_SET) != 0)
      fail(ErrorCode::Io, "cannot write a temporary file: ", std::generic_category().message(errno));
  }
  int descriptor() const { return fileno(file_.get()); }
  std::string content() const {
    std::string content;
    std::array<char, 4096> block{};
    for (ssize_t count = 0;
         (count = pread(descriptor(), block.data(), block.size(), std::ssize(content))) > 0;)
      content.append(block.data(), count);
    return content;
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace

int process_id() { return ::getpid(); }

void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  ::pthread_atfork(before, in_parent, in_child);
}

ProgramResult run_program(std::vector<std::string> arguments, const std::string& input) {
  const ScratchFile input_file(input);
  const ScratchFile output;
  const ScratchFile errors;
  std::vector<char*> pointers;
  pointers.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input_file.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, pointers.front(), &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return {.start_error = {error, std::generic_category()}};

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return {.succeeded = status == 0, .output = output.content(), .errors = errors.content()};
}

}  // namespace tickgraph::os
