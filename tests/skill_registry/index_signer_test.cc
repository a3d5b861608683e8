#include "skill_registry/lifecycle/index_signer.h"

#include "common/attest/index.h"
#include "common/base/proto.h"
#include "skill_registry/store/skill_store.h"
#include "tests/support/testing.h"

namespace deft::registry {
namespace {

TEST(IndexSignerTest, AnIndexIsRenewedHalfwayToItsExpiry) {
  const TemporaryFolder folder;
  const auto store = SkillStore::Open(folder.path()).value();
  const SigningKey key = SigningKey::Generate();
  IndexSigner signer(key, absl::Minutes(60));
  const auto expiry_when_asked_at = [&](int minute) {
    std::shared_ptr<const SignedIndex> index;
    EXPECT_THAT(store->Read({"acme", "team"},
                            [&](const NamespaceReader& space) {
                              return MoveInto(
                                  index, signer.Current(space, {},
                                                        absl::UnixEpoch() + absl::Minutes(minute)));
                            }),
                IsOk());
    const auto verified =
        VerifiedIndex::Verify(index->envelope, {key.public_key()}, "acme").value();
    return absl::ToUnixSeconds(FromProto(verified.statement().expire_time())) / 60;
  };
  EXPECT_EQ(expiry_when_asked_at(0), 60);
  EXPECT_EQ(expiry_when_asked_at(29), 60);
  EXPECT_EQ(expiry_when_asked_at(30), 90);
}

}  // namespace
}  // namespace deft::registry
