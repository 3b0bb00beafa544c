#include "files.h"

#include <array>
#include <cstdio>
#include <cstring>

#include <unistd.h>

#include "terminal.h"

namespace tickgraph::cli {
namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

[[noreturn]] void fail_on(const char* action, const Path& path, int error = errno) {
  throw Error(TG_IO_ERROR,
              join("cannot ", action, ' ', path.string(), ": ", std::generic_category().message(error)));
}

bool write_all(const File& file, std::string_view content) {
  return file && std::fwrite(content.data(), 1, content.size(), file.get()) == content.size() &&
         std::fflush(file.get()) == 0;
}

}  // namespace

std::string read_file(const Path& path) {
  const File file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) fail_on("read", path);
  std::string content;
  std::array<char, 1 << 16> block{};
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    stop_if_interrupted();
    content.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) fail_on("read", path);
  return content;
}

void write_file(const Path& path, std::string_view content) {
  std::error_code ignored;
  const fs::file_status old = fs::status(path, ignored);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    if (!write_all(File(std::fopen(path.c_str(), "wb"), std::fclose), content)) fail_on("write", path);
    return;
  }
  const Path target = fs::exists(old) ? fs::canonical(path) : path;
  const Path partial =
      target.parent_path() / join(".tickgraph-", getpid(), '-', Clock::now().time_since_epoch().count());
  const File file(std::fopen(partial.c_str(), "wbx"), std::fclose);
  if (!file) fail_on("write", path);
  if (fs::exists(old)) fs::permissions(partial, old.permissions(), ignored);
  if (write_all(file, content) && fsync(fileno(file.get())) == 0 &&
      std::rename(partial.c_str(), target.c_str()) == 0)
    return;
  const int error = errno;
  fs::remove(partial, ignored);
  fail_on("write", path, error);
}

bool is_present(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

std::string extension_of(const Path& path) {
  std::string extension = path.extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

std::vector<Path> list_folder(const Path& folder) {
  std::error_code error;
  std::vector<Path> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error))
    if (!entry.path().filename().string().starts_with('.')) entries.push_back(entry.path());
  if (error) fail_on("list", folder, error.value());
  std::ranges::sort(entries,
                    [](const Path& a, const Path& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  return entries;
}

}  // namespace tickgraph::cli
