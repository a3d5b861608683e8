#include "skill_registry/registry.h"

#include "common/attest/index.h"
#include "common/base/proto.h"
#include "tests/support/testing.h"

namespace deft::registry {
namespace {

void Publish(Registry& registry, const std::string& namespace_name, const std::string& name) {
  const SkillBundle bundle =
      SkillBundle::Of(
          {{"SKILL.md", false, fmt::format("---\nname: {}\ndescription: D\n---\n", name)},
           {"LICENSE", false, "shared"},
           {"docs/LICENSE", false, "shared"}})
          .value();
  v1::PublishHeader header;
  header.set_namespace_(namespace_name);
  header.set_digest(bundle.digest().text());
  const Caller caller{"acme", "ada", {"publisher"}};
  ASSERT_THAT(registry.Publish(PublishTicket::Issue(caller, header).value(), bundle), IsOk());
}

TEST(RegistryTest, EachContentIsStoredOnce) {
  const TemporaryFolder folder;
  {
    Registry registry(SkillStore::Open(folder.path()).value(), SigningKey::Generate(),
                      absl::Hours(1));
    Publish(registry, "team", "a");
    Publish(registry, "team", "b");
    Publish(registry, "other", "a");
  }
  std::vector<std::string> blobs;
  const auto collect = [&](std::string_view, std::string_view value) {
    blobs.emplace_back(value);
    return true;
  };
  ASSERT_THAT(Database::Open(folder.path(), "deft-registry", 1)
                  .value()
                  ->Scan(Key({"acme", "blob"}), "", collect),
              IsOk());
  EXPECT_THAT(blobs, testing::UnorderedElementsAre("shared", testing::HasSubstr("name: a"),
                                                   testing::HasSubstr("name: b")));
}

TEST(IndexSignerTest, AnIndexIsRenewedHalfwayToItsExpiry) {
  const TemporaryFolder folder;
  const auto store = SkillStore::Open(folder.path()).value();
  const SigningKey key = SigningKey::Generate();
  IndexSigner signer(*store, key, absl::Minutes(60));
  const auto expiry_when_asked_at = [&](int minute) {
    const auto index =
        signer.Current({"acme", "team"}, absl::UnixEpoch() + absl::Minutes(minute)).value();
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
