#include "sandbox_service/cache/blob_cache.h"

#include <sys/stat.h>

#include <cstdio>

namespace deft::sandbox {

StatusOr<BlobCache> BlobCache::Open(const fs::path& root, const Caller& caller) {
  // Tenants and users are any text, so their digests stand for them in a file name.
  fs::path folder = root / fmt::format("{}-{}", Digest::Of(caller.tenant).hex(),
                                       caller.via_agent      ? "agent"
                                       : caller.via_registry ? "registry"
                                                             : Digest::Of(caller.user).hex());
  RETURN_IF_ERROR(MakeHostFolder(folder));
  return BlobCache(std::move(folder));
}

std::optional<uint64_t> BlobCache::SizeOf(const Digest& digest) const {
  struct stat info{};
  if (stat(PathOf(digest).c_str(), &info) != 0) return std::nullopt;
  return info.st_size;
}

Status BlobCache::Adopt(const fs::path& file, const Digest& digest) const {
  if (chmod(file.c_str(), S_IRUSR) != 0 || std::rename(file.c_str(), PathOf(digest).c_str()) != 0) {
    return ErrnoStatus("cannot cache a file");
  }
  return OkStatus();
}

}  // namespace deft::sandbox
