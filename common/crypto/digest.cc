#include "common/crypto/digest.h"

#include <array>
#include <span>

#include <absl/strings/escaping.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include "common/base/text.h"

namespace deft {
namespace {

std::string InHex(std::string_view prefix, std::span<const unsigned char> bytes) {
  return std::string(prefix) +
         absl::BytesToHexString({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace

Digest Digest::Of(std::string_view bytes) {
  Hasher hasher;
  hasher.Add(bytes);
  return std::move(hasher).Finish();
}

StatusOr<Digest> Digest::Parse(std::string_view text) {
  if (!text.starts_with(kPrefix) ||
      text.size() != kPrefix.size() + size_t{2} * SHA256_DIGEST_LENGTH ||
      text.find_first_not_of("0123456789abcdef", kPrefix.size()) != std::string_view::npos) {
    return InvalidArgument("{} is not a digest: expected sha256: and 64 lower-case hex digits",
                           Quote(text));
  }
  return Digest(std::string(text));
}

Hasher::Hasher() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  CHECK(EVP_DigestInit_ex(context_.get(), kSha256, nullptr) == 1);
}

void Hasher::Add(std::string_view bytes) {
  CHECK(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

Digest Hasher::Finish() && {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  CHECK(EVP_DigestFinal_ex(context_.get(), hash.data(), nullptr) == 1);
  return Digest(InHex(Digest::kPrefix, hash));
}

std::string RandomId(std::string_view prefix) {
  std::array<unsigned char, 12> bytes{};
  CHECK(RAND_bytes(bytes.data(), bytes.size()) == 1);
  return InHex(prefix, bytes);
}

}  // namespace deft
