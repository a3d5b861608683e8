#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "common/base/status.h"

struct evp_md_ctx_st;

namespace deft {

// The SHA-256 of some bytes. Always well-formed, and so safe in a key or a file name.
class Digest {
 public:
  static Digest Of(std::string_view bytes);

  // INVALID_ARGUMENT: `text` is not "sha256:" and 64 lower-case hex digits.
  static StatusOr<Digest> Parse(std::string_view text);

  // "sha256:<hex>".
  const std::string& text() const { return text_; }
  std::string_view hex() const { return std::string_view(text_).substr(kPrefix.size()); }

  friend auto operator<=>(const Digest&, const Digest&) = default;

  static constexpr std::string_view kPrefix = "sha256:";

 private:
  friend class Hasher;

  explicit Digest(std::string text) : text_(std::move(text)) {}

  std::string text_;
};

// Computes a Digest from bytes that arrive in pieces.
class Hasher {
 public:
  Hasher();

  void Add(std::string_view bytes);
  Digest Finish() &&;

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// `prefix` and 96 random bits in hex.
std::string RandomId(std::string_view prefix);

}  // namespace deft
