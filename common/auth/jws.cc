#include "common/auth/jws.h"

#include <algorithm>
#include <memory>
#include <vector>

#include <absl/strings/escaping.h>
#include <openssl/ecdsa.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/pem.h>

#include "common/base/bytes.h"
#include "common/base/text.h"

namespace deft {
namespace {

// A token has the two numbers side by side, each of `size` bytes. Empty if it does not.
std::string ToDer(std::string_view pair, size_t size) {
  if (pair.size() != 2 * size) return "";
  const std::unique_ptr<ECDSA_SIG, decltype(&ECDSA_SIG_free)> numbers(ECDSA_SIG_new(),
                                                                      ECDSA_SIG_free);
  ECDSA_SIG_set0(numbers.get(), BN_bin2bn(Bytes(pair), size, nullptr),
                 BN_bin2bn(Bytes(pair) + size, size, nullptr));
  std::string der(i2d_ECDSA_SIG(numbers.get(), nullptr), '\0');
  auto* out = reinterpret_cast<unsigned char*>(der.data());
  i2d_ECDSA_SIG(numbers.get(), &out);
  return der;
}

}  // namespace

StatusOr<Jws> Jws::Parse(std::string_view token) {
  std::vector<std::string> parts;
  for (const std::string_view part : Split(token, '.')) {
    if (!absl::WebSafeBase64Unescape(std::string(part), &parts.emplace_back()))
      parts.back().clear();
  }
  Jws jws;
  if (parts.size() == 3) {
    jws = {ParseJson(parts[0]).value_or(nullptr), ParseJson(parts[1]).value_or(nullptr),
           std::string(token.substr(0, token.rfind('.'))), parts[2]};
  }
  if (!jws.header.is_object() || !jws.claims.is_object())
    return Unauthenticated("the token is not a JWT");
  if (!Member(jws.header, "crit").is_null())
    return Unauthenticated("the token has critical extensions (crit), and Deft knows none");
  return jws;
}

bool Jws::Names(const TokenKey& key) const {
  const std::string_view id = StringOf(Member(header, "kid"));
  return key.id.empty() || id.empty() || key.id == id;
}

bool Jws::IsSignedBy(const TokenKey& key) const {
  // The key says which algorithms there can be. The token only picks among them.
  const std::string algorithm(StringOf(Member(header, "alg")));
  if (!Names(key) || std::ranges::count(key.algorithms, algorithm) == 0) return false;
  const std::string bits = algorithm.substr(2);
  const std::string der =
      algorithm.starts_with("ES") ? ToDer(signature, std::stoi(bits) / 8) : signature;

  const std::unique_ptr<BIO, decltype(&BIO_free)> pem(BIO_new_mem_buf(key.pem.c_str(), -1),
                                                      BIO_free);
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> parsed(
      PEM_read_bio_PUBKEY(pem.get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  const bool is_valid = parsed != nullptr &&
                        EVP_DigestVerifyInit_ex(context.get(), nullptr, ("SHA" + bits).c_str(),
                                                nullptr, nullptr, parsed.get(), nullptr) == 1 &&
                        EVP_DigestVerify(context.get(), Bytes(der), der.size(), Bytes(signed_text),
                                         signed_text.size()) == 1;
  ERR_clear_error();
  return is_valid;
}

}  // namespace deft
