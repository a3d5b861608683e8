#include "common/crypto/certificates.h"

#include <memory>

#include <openssl/err.h>
#include <openssl/pem.h>

#include "common/base/limits.h"

namespace deft {
namespace {

template <typename T>
StatusOr<std::shared_ptr<T>> ReadPem(const fs::path& path, std::string_view what,
                                     T* (*read)(BIO*, T**, pem_password_cb*, void*),
                                     void (*free)(T*)) {
  ASSIGN_OR_RETURN(const std::string pem, ReadHostFile(path, 4 * kMiB));
  const std::unique_ptr<BIO, decltype(&BIO_free)> bio(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  pem_password_cb* const no_password = [](char*, int, int, void*) { return -1; };
  std::shared_ptr<T> parsed(read(bio.get(), nullptr, no_password, nullptr), free);
  ERR_clear_error();
  if (parsed == nullptr) return InvalidArgument("{} is not {} in PEM", path.string(), what);
  return parsed;
}

StatusOr<std::shared_ptr<X509>> ReadCertificate(const fs::path& path) {
  return ReadPem(path, "a certificate", PEM_read_bio_X509, X509_free);
}

}  // namespace

Status CheckAuthorities(const fs::path& path) { return ReadCertificate(path).status(); }

Status CheckCertificate(const fs::path& chain, const fs::path& key) {
  if (chain.empty() || key.empty())
    return InvalidArgument("tls_certificate_file and tls_key_file must both be set");
  ASSIGN_OR_RETURN(const auto certificate, ReadCertificate(chain));
  ASSIGN_OR_RETURN(const auto secret, ReadPem(key, "an unencrypted private key",
                                              PEM_read_bio_PrivateKey, EVP_PKEY_free));
  const bool matches = X509_check_private_key(certificate.get(), secret.get()) == 1;
  ERR_clear_error();
  if (matches) return OkStatus();
  return InvalidArgument("{} is not the key of the certificate {}", key.string(), chain.string());
}

}  // namespace deft
