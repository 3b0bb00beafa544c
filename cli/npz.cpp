#include <array>

#include <zip.h>

#include "numpy.h"
#include "terminal.h"

namespace tickgraph::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";

/// A zip archive in memory.
class Archive {
 public:
  Archive(std::string_view bytes, int flags)
      : source_(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free) {
    if (!source_) throw std::bad_alloc();
    zip_error_t error;
    zip_error_init(&error);
    zip_.reset(zip_open_from_source(source_.get(), flags, &error));
    const std::string reason = zip_error_strerror(&error);
    zip_error_fini(&error);
    if (!zip_) fail("the .npz file is cut short or damaged: ", reason);
    zip_source_keep(source_.get());
  }

  std::vector<NpzMember> members() const {
    std::vector<NpzMember> members;
    for (zip_int64_t index = 0; index < zip_get_num_entries(zip_.get(), 0); ++index) {
      const char* stored = zip_get_name(zip_.get(), index, 0);
      expect(stored != nullptr);
      const std::string_view name = stored;
      if (name.ends_with("data.pkl")) fail("this is a PyTorch file; save the tensor with numpy.save");
      if (name.ends_with(kSuffix))
        members.push_back({std::string(name.substr(0, name.size() - kSuffix.size())), read(index)});
    }
    return members;
  }

  void add(const NpzMember& member) {
    zip_source_t* content = zip_source_buffer(zip_.get(), member.npy.data(), member.npy.size(), 0);
    expect(content != nullptr);
    const zip_int64_t index = zip_file_add(zip_.get(), join(member.name, kSuffix).c_str(), content,
                                           ZIP_FL_ENC_GUESS | ZIP_FL_OVERWRITE);
    if (index < 0) zip_source_free(content);
    expect(index >= 0 && zip_set_file_compression(zip_.get(), index, ZIP_CM_STORE, 0) == 0);
  }

  std::string finish() {
    expect(zip_set_archive_flag(zip_.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1) == 0 &&
           zip_close(zip_.get()) == 0);
    std::ignore = zip_.release();
    if (zip_source_open(source_.get()) < 0) throw std::bad_alloc();
    return drain(source_.get(), zip_source_read);
  }

 private:
  void expect(bool succeeded) const {
    if (!succeeded) fail("the .npz archive failed: ", zip_strerror(zip_.get()));
  }

  /// Reading to the end, whatever size the archive states, makes libzip verify the checksum.
  std::string read(zip_int64_t index) const {
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(zip_.get(), index, 0),
                                                                 zip_fclose);
    expect(file != nullptr);
    return drain(file.get(), zip_fread);
  }

  template <class Stream>
  static std::string drain(Stream* stream, zip_int64_t (*read)(Stream*, void*, zip_uint64_t)) {
    std::string content;
    std::array<char, 1 << 16> block{};
    while (const zip_int64_t count = read(stream, block.data(), block.size())) {
      if (count < 0) fail("the .npz file is damaged: an array does not match its checksum");
      content.append(block.data(), count);
    }
    return content;
  }

  std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> source_;
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_{nullptr, zip_discard};
};

}  // namespace

std::vector<NpzMember> decode_npz(std::string_view bytes) { return Archive(bytes, ZIP_RDONLY).members(); }

std::string encode_npz(const std::vector<NpzMember>& members) {
  Archive archive({}, ZIP_TRUNCATE);
  for (const NpzMember& member : members) archive.add(member);
  return archive.finish();
}

}  // namespace tickgraph::cli
