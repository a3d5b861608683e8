#include "skill_registry/registry.h"

#include <algorithm>
#include <utility>

#include <absl/time/clock.h>

#include "common/attest/release.h"
#include "common/base/log.h"
#include "common/base/proto.h"
#include "common/base/text.h"
#include "common/files/path.h"
#include "common/rpc/paging.h"
#include "skill_registry/release/versioning.h"

namespace deft::registry {
namespace {

// The one place where a request's namespace meets the caller's tenant.
StatusOr<NamespaceId> NamespaceFor(const Caller& caller, const std::string& name) {
  RETURN_IF_ERROR(CheckNamespace(name));
  return NamespaceId{NamespaceOwner(caller.tenant, name), name};
}

Status CheckSkillName(std::string_view name) {
  RETURN_IF_ERROR(Annotate(CheckFileName(name), "not a skill's name"));
  if (name.find('@') != std::string_view::npos) {
    return InvalidArgument("the name {} holds @, which separates a name from a version",
                           Quote(name));
  }
  return OkStatus();
}

// The version that `bundle` would be, but for its number and its release.
StatusOr<v1::SkillVersion> Describe(const SkillBundle& bundle) {
  const SkillReading reading = bundle.Read(Reading::kLenient, "", "");
  if (!reading.ok()) {
    return InvalidArgument("the skill does not load: {}",
                           FormatDiagnostic(*std::ranges::find_if(reading.diagnostics, IsError)));
  }
  RETURN_IF_ERROR(CheckSkillName(reading.frontmatter.name()));
  v1::SkillVersion version;
  version.set_name(reading.frontmatter.name());
  version.set_digest(bundle.digest().text());
  *version.mutable_frontmatter() = reading.frontmatter;
  version.mutable_files()->Add(bundle.manifest().files().begin(), bundle.manifest().files().end());
  version.mutable_diagnostics()->Add(reading.diagnostics.begin(), reading.diagnostics.end());
  return version;
}

std::string PositionOf(const v1::Skill& skill) {
  return JoinPath(skill.namespace_(), skill.name());
}

}  // namespace

PublishTicket::PublishTicket(NamespaceId id, std::string publisher, Digest digest,
                             std::optional<Version> version)
    : id_(std::move(id)),
      publisher_(std::move(publisher)),
      digest_(std::move(digest)),
      version_(std::move(version)) {}

StatusOr<PublishTicket> PublishTicket::Issue(const Caller& caller,
                                             const v1::PublishHeader& header) {
  ASSIGN_OR_RETURN(NamespaceId id, NamespaceFor(caller, header.namespace_()));
  RETURN_IF_ERROR(caller.Require(id.name == kSystemNamespace ? kPlatformAdminRole : kPublisherRole,
                                 "publishing to " + id.name));
  ASSIGN_OR_RETURN(Digest digest, Annotate(Digest::Parse(header.digest()), "header.digest"));
  std::optional<Version> version;
  if (!header.version().empty()) {
    ASSIGN_OR_RETURN(version, Version::Parse(header.version()));
  }
  return PublishTicket(std::move(id), caller.user, std::move(digest), std::move(version));
}

Registry::Registry(std::unique_ptr<SkillStore> store, const SigningKey& key,
                   absl::Duration index_lifetime)
    : store_(std::move(store)), key_(key), indexes_(*store_, key, index_lifetime) {}

StatusOr<v1::PublishSkillResponse> Registry::Publish(const PublishTicket& ticket,
                                                     const SkillBundle& bundle) {
  if (bundle.digest() != ticket.digest_) {
    return InvalidArgument(
        "the upload was cut short or altered: its files have the digest {}, not {}",
        bundle.digest().text(), ticket.digest_.text());
  }
  ASSIGN_OR_RETURN(v1::SkillVersion version, Describe(bundle));
  version.set_publisher(ticket.publisher_);
  Diagnostics remarks;
  const std::optional<Version> declared = DeclaredVersion(version.frontmatter(), remarks);
  version.mutable_diagnostics()->Add(remarks.begin(), remarks.end());

  v1::PublishSkillResponse response;
  ChosenVersion chosen;
  const auto plan = [&](v1::Skill& skill) -> StatusOr<std::optional<v1::SkillVersion>> {
    ASSIGN_OR_RETURN(chosen, ChooseVersion(skill, bundle.digest(), ticket.version_, declared));
    if (chosen.is_new) {
      version.set_version(chosen.version);
      Release(ticket.id_, version);
      AddVersion(skill, version);
    }
    if (skill.tags().contains(kLatestTag)) response.set_latest_version(skill.tags().at(kLatestTag));
    return chosen.is_new ? std::optional(version) : std::nullopt;
  };
  RETURN_IF_ERROR(store_->Add(ticket.id_, version.name(), bundle, plan));
  if (chosen.is_new) {
    Log(LogLevel::kInfo, "{} released {}/{}/{}@{} {}", ticket.publisher_, ticket.id_.tenant,
        ticket.id_.name, version.name(), chosen.version, version.digest());
  }

  response.set_created(chosen.is_new);
  ASSIGN_OR_RETURN(*response.mutable_skill_version(),
                   store_->GetVersion(ticket.id_, version.name(), chosen.version));
  return response;
}

void Registry::Release(const NamespaceId& id, v1::SkillVersion& version) const {
  v1::Release release;
  release.set_tenant(id.tenant);
  release.set_namespace_(id.name);
  release.set_name(version.name());
  release.set_version(version.version());
  release.set_digest(version.digest());
  version.set_namespace_(id.name);
  *version.mutable_create_time() = ToProto(absl::Now());
  *version.mutable_release() = SignRelease(release, key_);
}

StatusOr<v1::Skill> Registry::Get(const Caller& caller, const v1::GetSkillRequest& request) const {
  ASSIGN_OR_RETURN(const NamespaceId id, NamespaceFor(caller, request.namespace_()));
  RETURN_IF_ERROR(CheckSkillName(request.name()));
  return store_->GetSkill(id, request.name());
}

StatusOr<v1::ListSkillsResponse> Registry::List(const Caller& caller,
                                                const v1::ListSkillsRequest& request) const {
  ASSIGN_OR_RETURN(const auto page, PageRequest::Parse(request.page_size(), request.page_token()));
  const std::string_view after_namespace = ParentOf(page.after);
  const std::string_view after_name = NameOf(page.after);

  std::vector<v1::Skill> skills;
  if (!request.namespace_().empty() || caller.tenant == kSystemNamespace) {
    NamespaceId id{.tenant = caller.tenant};
    if (!request.namespace_().empty()) {
      ASSIGN_OR_RETURN(id, NamespaceFor(caller, request.namespace_()));
    }
    ASSIGN_OR_RETURN(skills, store_->List(id, after_namespace, after_name, page.limit()));
  } else {
    const bool past_own = after_namespace == kSystemNamespace;
    if (!past_own) {
      ASSIGN_OR_RETURN(
          skills, store_->List({caller.tenant, ""}, after_namespace, after_name, page.limit()));
    }
    ASSIGN_OR_RETURN(const NamespaceId system, NamespaceFor(caller, std::string(kSystemNamespace)));
    ASSIGN_OR_RETURN(const auto shared,
                     store_->List(system, system.name, past_own ? after_name : "", page.limit()));
    skills.insert(skills.end(), shared.begin(), shared.end());
  }

  v1::ListSkillsResponse response;
  response.set_next_page_token(page.Cut(skills, PositionOf));
  response.mutable_skills()->Add(skills.begin(), skills.end());
  return response;
}

StatusOr<v1::SkillVersion> Registry::Resolve(const Caller& caller,
                                             const v1::ResolveSkillRequest& request) const {
  ASSIGN_OR_RETURN(const NamespaceId id, NamespaceFor(caller, request.namespace_()));
  RETURN_IF_ERROR(CheckSkillName(request.name()));
  ASSIGN_OR_RETURN(const auto selector, VersionSelector::Parse(request.selector()));
  ASSIGN_OR_RETURN(const v1::Skill skill, store_->GetSkill(id, request.name()));
  ASSIGN_OR_RETURN(const v1::IndexedVersion selected, selector.Select(ToIndexed(skill)));
  return store_->GetVersion(id, skill.name(), selected.version());
}

Status Registry::Fetch(const Caller& caller, const v1::FetchSkillRequest& request,
                       const std::function<bool(const v1::FetchSkillResponse&)>& send) const {
  ASSIGN_OR_RETURN(const NamespaceId id, NamespaceFor(caller, request.namespace_()));
  RETURN_IF_ERROR(CheckSkillName(request.name()));
  ASSIGN_OR_RETURN(const Version wanted, Version::Parse(request.version()));
  ASSIGN_OR_RETURN(const auto version, store_->GetVersion(id, request.name(), wanted.ToString()));

  v1::FetchSkillResponse response;
  *response.mutable_release() = version.release();
  send(response);
  for (const v1::FileEntry& file : version.files()) {
    ASSIGN_OR_RETURN(const std::string content, store_->ReadFile(id, file));
    const bool sent = SendSkillFile(file, content, [&](v1::SkillFileChunk chunk) {
      *response.mutable_chunk() = std::move(chunk);
      return send(response);
    });
    if (!sent) return Cancelled("the client went away");
  }
  return OkStatus();
}

StatusOr<v1::GetIndexResponse> Registry::GetIndex(const Caller& caller,
                                                  const v1::GetIndexRequest& request) {
  ASSIGN_OR_RETURN(const NamespaceId id, NamespaceFor(caller, request.namespace_()));
  ASSIGN_OR_RETURN(const auto index, indexes_.Current(id, absl::Now()));
  v1::GetIndexResponse response;
  response.set_etag(index->etag);
  if (request.known_etag() != index->etag) *response.mutable_index() = index->envelope;
  return response;
}

}  // namespace deft::registry
