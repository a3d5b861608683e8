// Reads a token in the compact form of RFC 7515. libjwt does not, since it refuses any `typ` but
// "JWT", and OAuth's access tokens have "at+jwt".
#pragma once

#include <string>
#include <string_view>

#include "common/auth/jwks.h"
#include "common/base/json.h"

namespace deft {

// Nothing in it can be trusted until IsSignedBy says so.
struct Jws {
  // UNAUTHENTICATED: it is malformed, or has an extension that must be understood.
  static StatusOr<Jws> Parse(std::string_view token);

  // Whether `key` has the ID that it names. Either may have none.
  bool Names(const TokenKey& key) const;
  bool IsSignedBy(const TokenKey& key) const;

  json::value header;
  json::value claims;
  std::string signed_text;
  std::string signature;
};

}  // namespace deft
