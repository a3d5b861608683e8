#include "agent_service/tools/images.h"

#include "common/base/limits.h"

namespace deft::agent {
namespace {

constexpr size_t kMaxImageBytes = 5 * kMiB / 4 * 3;  // 5 MiB in base64.

}  // namespace

std::string_view ImageTypeOf(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG\r\n\x1A\n")) return "image/png";
  if (bytes.starts_with("\xFF\xD8\xFF")) return "image/jpeg";
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return "image/gif";
  if (bytes.starts_with("RIFF") && bytes.size() > 12 && bytes.substr(8, 4) == "WEBP")
    return "image/webp";
  return "";
}

Status AttachImage(const FileTree& files, std::string_view bytes, v1::ToolResult& result) {
  const std::string_view type = ImageTypeOf(bytes);
  if (type.empty()) return FailedPrecondition("it is not a PNG, JPEG, GIF or WebP image");
  if (bytes.size() > kMaxImageBytes)
    return FailedPrecondition("it is over the limit of 3.75 MiB for an image");
  ASSIGN_OR_RETURN(const Digest digest, files.Keep(bytes));
  v1::Image& image = *result.add_images();
  image.set_media_type(std::string(type));
  image.set_digest(digest.text());
  return OkStatus();
}

}  // namespace deft::agent
