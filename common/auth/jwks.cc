#include "common/auth/jwks.h"

#include <algorithm>
#include <memory>

#include <absl/strings/escaping.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>

#include "common/base/json.h"
#include "common/crypto/keys.h"

namespace deft {
namespace {

constexpr int kMinRsaBits = 2'048;

template <auto kFree>
struct Freeing {
  void operator()(auto* owned) const { kFree(owned); }
};

template <typename T, auto kFree>
using Owned = std::unique_ptr<T, Freeing<kFree>>;

// Empty if it is absent or not base64url.
std::string BytesOf(const json::value& jwk, std::string_view name) {
  std::string bytes;
  return absl::WebSafeBase64Unescape(std::string(StringOf(Member(jwk, name))), &bytes) ? bytes : "";
}

Owned<BIGNUM, BN_free> NumberOf(const json::value& jwk, std::string_view name) {
  const std::string bytes = BytesOf(jwk, name);
  return Owned<BIGNUM, BN_free>(BN_bin2bn(reinterpret_cast<const unsigned char*>(bytes.data()),
                                          static_cast<int>(bytes.size()), nullptr));
}

// Empty if the parameters are no valid key.
std::string PemOf(const char* type, OSSL_PARAM_BLD* builder) {
  const Owned<OSSL_PARAM, OSSL_PARAM_free> parameters(OSSL_PARAM_BLD_to_param(builder));
  const Owned<EVP_PKEY_CTX, EVP_PKEY_CTX_free> context(
      EVP_PKEY_CTX_new_from_name(nullptr, type, nullptr));
  EVP_PKEY* made = nullptr;
  if (EVP_PKEY_fromdata_init(context.get()) == 1)
    EVP_PKEY_fromdata(context.get(), &made, EVP_PKEY_PUBLIC_KEY, parameters.get());
  const Owned<EVP_PKEY, EVP_PKEY_free> key(made);
  ERR_clear_error();
  return key == nullptr ? "" : PublicPemOf(*key);
}

TokenKey KeyOf(const json::value& jwk) {
  const Owned<OSSL_PARAM_BLD, OSSL_PARAM_BLD_free> builder(OSSL_PARAM_BLD_new());
  const std::string id(StringOf(Member(jwk, "kid")));
  if (Member(jwk, "kty") == "RSA") {
    const auto modulus = NumberOf(jwk, "n");
    const auto exponent = NumberOf(jwk, "e");
    if (BN_num_bits(modulus.get()) < kMinRsaBits || BN_num_bits(exponent.get()) < 2) return {};
    OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_RSA_N, modulus.get());
    OSSL_PARAM_BLD_push_BN(builder.get(), OSSL_PKEY_PARAM_RSA_E, exponent.get());
    return {id, {"RS256", "RS384", "RS512"}, PemOf("RSA", builder.get())};
  }
  const std::string curve(StringOf(Member(jwk, "crv")));
  if (Member(jwk, "kty") != "EC" || (curve != "P-256" && curve != "P-384")) return {};
  const std::string point = '\x04' + BytesOf(jwk, "x") + BytesOf(jwk, "y");
  OSSL_PARAM_BLD_push_utf8_string(builder.get(), OSSL_PKEY_PARAM_GROUP_NAME, curve.c_str(), 0);
  OSSL_PARAM_BLD_push_octet_string(builder.get(), OSSL_PKEY_PARAM_PUB_KEY, point.data(),
                                   point.size());
  return {id, {"ES" + curve.substr(2)}, PemOf("EC", builder.get())};
}

}  // namespace

StatusOr<std::vector<TokenKey>> ParseJwks(std::string_view text) {
  const json::value set = ParseJson(text).value_or(nullptr);
  if (!Member(set, "keys").is_array()) return InvalidArgument("it is not a JSON Web Key Set");
  std::vector<TokenKey> keys;
  for (const json::value& jwk : ArrayOf(Member(set, "keys"))) {
    if (!Member(jwk, "use").is_null() && Member(jwk, "use") != "sig") continue;
    if (const json::value& uses = Member(jwk, "key_ops");
        uses.is_array() && std::ranges::count(uses.get_array(), "verify") == 0)
      continue;
    TokenKey key = KeyOf(jwk);
    if (const std::string_view only = StringOf(Member(jwk, "alg")); !only.empty())
      std::erase_if(key.algorithms, [&](const std::string& each) { return each != only; });
    if (!key.pem.empty() && !key.algorithms.empty()) keys.push_back(std::move(key));
  }
  return keys;
}

}  // namespace deft
