#include "common/base/host_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "common/base/limits.h"

namespace deft {

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

StatusOr<Descriptor> Descriptor::Open(const fs::path& path, int flags, mode_t mode) {
  Descriptor file(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!file) return ErrnoStatus(path.string());
  return file;
}

Status Descriptor::WriteAll(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd_, bytes.data(), bytes.size()));
    if (written < 0) return ErrnoStatus("cannot write");
    bytes.remove_prefix(written);
  }
  return OkStatus();
}

StatusOr<std::string> Descriptor::ReadSome() const {
  std::array<char, 64 * kKiB> buffer;
  const ssize_t size = TEMP_FAILURE_RETRY(read(fd_, buffer.data(), buffer.size()));
  if (size < 0) return ErrnoStatus("cannot read");
  return std::string(buffer.data(), size);
}

StatusOr<Pipe> Pipe::Create() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return ErrnoStatus("cannot create a pipe");
  return Pipe{.read = Descriptor(ends[0]), .write = Descriptor(ends[1])};
}

StatusOr<std::string> Descriptor::ReadAll(const std::string& name, size_t max_bytes) const {
  struct stat info{};
  if (fstat(fd_, &info) != 0) return ErrnoStatus(name);

  std::string bytes;
  // A pipe has no size until it has been read.
  while (std::max<size_t>(info.st_size, bytes.size()) <= max_bytes) {
    ASSIGN_OR_RETURN(const std::string piece, Annotate(ReadSome(), name));
    if (piece.empty()) return bytes;
    bytes.reserve(info.st_size);
    bytes += piece;
  }
  return ResourceExhausted("{} is over the limit of {} bytes", name, max_bytes);
}

StatusOr<std::string> ReadHostFile(const fs::path& path, size_t max_bytes) {
  ASSIGN_OR_RETURN(const Descriptor file, Descriptor::Open(path, O_RDONLY));
  return file.ReadAll(path, max_bytes);
}

Status WriteHostFile(const fs::path& path, std::string_view bytes, mode_t mode) {
  ASSIGN_OR_RETURN(const Descriptor file,
                   Descriptor::Open(path, O_WRONLY | O_CREAT | O_TRUNC, mode));
  return Annotate(file.WriteAll(bytes), path.string());
}

Status ReplaceHostFile(const fs::path& path, std::string_view bytes, mode_t mode) {
  const std::string draft = path.string() + ".new";
  ASSIGN_OR_RETURN(const Descriptor file,
                   Descriptor::Open(draft, O_WRONLY | O_CREAT | O_TRUNC, mode));
  RETURN_IF_ERROR(Annotate(file.WriteAll(bytes), draft));
  if (fsync(file.get()) != 0 || std::rename(draft.c_str(), path.c_str()) != 0) {
    return ErrnoStatus(path.string());
  }
  return OkStatus();
}

Status MakeHostFolder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) return FailedPrecondition("cannot create {}: {}", path.string(), error.message());
  return OkStatus();
}

}  // namespace deft
