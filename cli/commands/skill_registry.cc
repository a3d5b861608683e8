// `deft skill publish`, `list` and `show`.
#include <algorithm>
#include <map>

#include "cli/client.h"
#include "cli/commands/commands.h"
#include "cli/commands/skill_folders.h"
#include "common/attest/release.h"
#include "common/base/proto.h"
#include "common/base/text.h"
#include "common/skill/reference.h"
#include "deft/v1/registry.grpc.pb.h"

namespace deft::cli {
namespace {

using Registry = Client<v1::RegistryService>;

StatusOr<Registry> Connect() { return Registry::Connect(&v1::ClientConfig::registry); }

std::string NameOf(const v1::SkillVersion& version) {
  return fmt::format("{}/{}@{}", version.namespace_(), version.name(), version.version());
}

StatusOr<v1::PublishSkillResponse> Upload(const Registry& registry, const SkillBundle& bundle,
                                          const SkillOptions& options) {
  const auto context = registry.NewContext();
  v1::PublishSkillResponse response;
  const auto stream = registry.stub().PublishSkill(context.get(), &response);
  v1::PublishSkillRequest request;
  request.mutable_header()->set_namespace_(options.namespace_name);
  request.mutable_header()->set_version(options.version);
  request.mutable_header()->set_digest(bundle.digest().text());
  bool open = stream->Write(request);
  for (const v1::FileEntry& file : bundle.manifest().files()) {
    open = open &&
           SendSkillFile(file, bundle.blobs().at(file.digest()), [&](v1::SkillFileChunk chunk) {
             *request.mutable_chunk() = std::move(chunk);
             return stream->Write(request);
           });
  }
  stream->WritesDone();
  RETURN_IF_ERROR(registry.Check(stream->Finish()));
  return response;
}

Status Publish(const Registry& registry, const SkillFolder& skill, const SkillOptions& options) {
  const Diagnostics& found_here = skill.reading.diagnostics;
  for (const v1::Diagnostic& diagnostic : found_here) PrintNote(FormatDiagnostic(diagnostic));
  if (!skill.reading.ok() || !skill.bundle) return InvalidArgument("it does not load");

  ASSIGN_OR_RETURN(const v1::PublishSkillResponse response,
                   Upload(registry, *skill.bundle, options));
  const v1::SkillVersion& version = response.skill_version();
  for (const v1::Diagnostic& diagnostic : version.diagnostics()) {
    if (std::ranges::count(found_here, diagnostic.code(), &v1::Diagnostic::code) == 0) {
      PrintNote(FormatDiagnostic(diagnostic));
    }
  }
  if (const std::string& latest = response.latest_version(); latest != version.version()) {
    PrintNote(fmt::format("note: agents get {} only by asking for it, since `latest` is {}",
                          NameOf(version), latest.empty() ? "not set" : latest));
  }
  if (options.json) {
    PrintJson(response);
  } else {
    PrintLine(fmt::format("{} {} {}", response.created() ? "published" : "unchanged",
                          NameOf(version), version.digest()));
  }
  return OkStatus();
}

// That the release is trusted, and is the release of what the registry described.
Status VerifyShown(const v1::SkillVersion& version, const v1::TrustConfig& trust) {
  ASSIGN_OR_RETURN(const KeySet keys, LoadKeySet(trust.registry_key_files()));
  ASSIGN_OR_RETURN(const auto release, VerifiedRelease::Verify(version.release(), keys));
  ASSIGN_OR_RETURN(const Manifest manifest,
                   Manifest::Of({version.files().begin(), version.files().end()}));
  if (VersionName(release.statement()) != NameOf(version) ||
      release.statement().digest() != version.digest() ||
      manifest.digest().text() != version.digest()) {
    return PermissionDenied("the release is refused: it is not that of these files");
  }
  return OkStatus();
}

void PrintVersion(const v1::SkillVersion& version, const v1::Skill& skill) {
  std::vector<std::string> versions;
  for (const v1::IndexedVersion& listed : skill.versions()) {
    std::string& shown = versions.emplace_back(listed.version());
    for (const auto& [tag, tagged] : skill.tags()) {
      if (tagged == listed.version()) shown += fmt::format(" ({})", tag);
    }
  }
  PrintLine(NameOf(version));
  PrintTable({{"", "description", version.frontmatter().description()},
              {"", "digest", version.digest()},
              {"", "signature", "verified against the trust roots"},
              {"", "published",
               fmt::format("{} by {}",
                           absl::FormatTime(absl::RFC3339_sec, FromProto(version.create_time()),
                                            absl::UTCTimeZone()),
                           version.publisher())},
              {"", "versions", Join(versions, ", ")}});
  std::vector<std::vector<std::string>> files;
  for (const v1::FileEntry& file : version.files()) {
    files.push_back({"", std::string(ShortDigest(file.digest())), std::to_string(file.size()),
                     file.executable() ? "x" : "-", file.path()});
  }
  PrintLine("files");
  PrintTable(files);
  for (const v1::Diagnostic& diagnostic : version.diagnostics())
    PrintLine(FormatDiagnostic(diagnostic));
}

}  // namespace

StatusOr<int> PublishSkills(const SkillOptions& options) {
  ASSIGN_OR_RETURN(const Registry registry, Connect());
  std::map<std::string, fs::path> published;
  return ForEachSkill(
      options.paths, Reading::kLenient, [&](const fs::path& folder, const SkillFolder& skill) {
        // A second skill of one name would otherwise become the next version of the first.
        const std::string& name = skill.reading.frontmatter.name();
        const Status status =
            published.contains(name)
                ? AlreadyExists("{} has the same name, {}", published[name].string(), Quote(name))
                : Publish(registry, skill, options);
        if (status.ok()) published.emplace(name, folder);
        return Report(Annotate(status, folder.string() + " was not published")) == kSuccess;
      });
}

StatusOr<int> ListSkills(const SkillOptions& options) {
  ASSIGN_OR_RETURN(const Registry registry, Connect());
  v1::ListSkillsRequest request;
  request.set_namespace_(options.namespace_name);
  std::vector<std::vector<std::string>> rows;
  RETURN_IF_ERROR(registry.ForEachPage(
      &Registry::Stub::ListSkills, request, [&](const v1::ListSkillsResponse& page) {
        for (const v1::Skill& skill : page.skills()) {
          if (options.json) PrintJson(skill);
          const auto latest = skill.tags().find(kLatestTag);
          rows.push_back({JoinPath(skill.namespace_(), skill.name()),
                          latest != skill.tags().end() ? latest->second : "-",
                          Abbreviate(skill.description(), 80)});
        }
      }));

  if (options.json) return kSuccess;
  if (rows.empty()) PrintNote("There are no skills. Add one with `deft skill publish`.");
  PrintTable(rows);
  return kSuccess;
}

StatusOr<int> ShowSkill(const SkillOptions& options) {
  ASSIGN_OR_RETURN(const SkillReference reference, SkillReference::ParseOne(options.reference));
  ASSIGN_OR_RETURN(const Registry registry, Connect());
  v1::ResolveSkillRequest resolve;
  resolve.set_namespace_(reference.namespace_name);
  resolve.set_name(reference.name);
  resolve.set_selector(reference.selector_text);
  ASSIGN_OR_RETURN(const auto resolved, registry.Call(&Registry::Stub::ResolveSkill, resolve));
  RETURN_IF_ERROR(VerifyShown(resolved.skill_version(), registry.config().trust()));
  if (options.json) {
    PrintJson(resolved.skill_version());
    return kSuccess;
  }
  v1::GetSkillRequest get;
  get.set_namespace_(reference.namespace_name);
  get.set_name(reference.name);
  ASSIGN_OR_RETURN(const auto got, registry.Call(&Registry::Stub::GetSkill, get));
  PrintVersion(resolved.skill_version(), got.skill());
  return kSuccess;
}

}  // namespace deft::cli
