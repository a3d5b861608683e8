#include "common/attest/statement.h"

#include <algorithm>

#include "common/base/json.h"
#include "common/base/proto.h"
#include "common/base/text.h"

namespace deft {
namespace {

constexpr std::string_view kPayloadType = "application/vnd.in-toto+json";
constexpr std::string_view kStatementType = "https://in-toto.io/Statement/v1";

// Each signature costs a verification per trusted key, and the sender chooses how many there are.
constexpr int kMaxSignatures = 16;

}  // namespace

std::string SignedBytes(const v1::Envelope& envelope) {
  return fmt::format("DSSEv1 {} {} {} {}", envelope.payload_type().size(), envelope.payload_type(),
                     envelope.payload().size(), envelope.payload());
}

Status CheckSignature(const v1::Envelope& envelope, const KeySet& trusted) {
  if (envelope.signatures().empty()) return PermissionDenied("it is not signed");
  if (envelope.signatures_size() > kMaxSignatures) {
    return PermissionDenied("it has more than {} signatures", kMaxSignatures);
  }
  const std::string bytes = SignedBytes(envelope);
  for (const v1::Signature& signature : envelope.signatures()) {
    const auto verifies = [&](const PublicKey& key) {
      return key.Verifies(bytes, signature.sig());
    };
    if (std::ranges::any_of(trusted, verifies)) return OkStatus();
  }
  const std::string& claimed = envelope.signatures(0).keyid();
  if (std::ranges::find(trusted, claimed, &PublicKey::id) != trusted.end()) {
    return PermissionDenied("its signature does not match: it was changed after it was signed");
  }
  return PermissionDenied("it is signed by key {}, which is not trusted", Quote(claimed));
}

v1::Envelope SignStatement(const std::vector<Subject>& subjects, std::string_view predicate_type,
                           const google::protobuf::Message& predicate, const SigningKey& key) {
  v1::Envelope envelope = UnsignedStatement(subjects, predicate_type, predicate);
  AddSignature(envelope, key);
  return envelope;
}

v1::Envelope UnsignedStatement(const std::vector<Subject>& subjects,
                               std::string_view predicate_type,
                               const google::protobuf::Message& predicate) {
  json::array about;
  for (const auto& [name, digest, media_type] : subjects) {
    json::object subject{{"name", name}, {"digest", json::object{{"sha256", digest.hex()}}}};
    if (!media_type.empty()) subject["mediaType"] = media_type;
    about.push_back(std::move(subject));
  }
  v1::Envelope envelope;
  envelope.set_payload_type(std::string(kPayloadType));
  envelope.set_payload(
      fmt::format(R"({{"_type":"{}","subject":{},"predicateType":"{}","predicate":{}}})",
                  kStatementType, json::serialize(about), predicate_type, ToJson(predicate)));
  return envelope;
}

void AddSignature(v1::Envelope& envelope, const SigningKey& key) {
  AddSignature(envelope, key.public_key(), key.Sign(SignedBytes(envelope)));
}

void AddSignature(v1::Envelope& envelope, const PublicKey& key, const std::string& signature) {
  RemoveSignature(envelope, key.id());
  v1::Signature& entry = *envelope.add_signatures();
  entry.set_keyid(key.id());
  entry.set_sig(signature);
}

void RemoveSignature(v1::Envelope& envelope, std::string_view key_id) {
  EraseIf(*envelope.mutable_signatures(),
          [&](const v1::Signature& signature) { return signature.keyid() == key_id; });
}

Status OpenStatement(const v1::Envelope& envelope, const KeySet& trusted,
                     std::string_view predicate_type, google::protobuf::Message& predicate) {
  RETURN_IF_ERROR(CheckSignature(envelope, trusted));
  const StatusOr<json::value> statement = ParseJson(envelope.payload());
  if (envelope.payload_type() != kPayloadType || !statement.ok() ||
      StringOf(Member(*statement, "_type")) != kStatementType ||
      StringOf(Member(*statement, "predicateType")) != predicate_type ||
      !FromJson(json::serialize(Member(*statement, "predicate")), predicate).ok()) {
    return PermissionDenied("it is not a {} statement", predicate_type);
  }
  return OkStatus();
}

}  // namespace deft
