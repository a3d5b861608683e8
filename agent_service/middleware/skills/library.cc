#include "agent_service/middleware/skills/library.h"

#include <utility>

#include "agent_service/middleware/skills/folder_source.h"
#include "agent_service/middleware/skills/registry_source.h"
#include "common/base/text.h"

namespace deft::agent {
namespace {

constexpr size_t kDefaultCatalogTokens = 4'000;

StatusOr<std::unique_ptr<const SkillSource>> MakeSource(const v1::SkillSourceConfig& config,
                                                        const fs::path& config_folder,
                                                        RegistryView* registry) {
  const std::string_view text = config.source();
  const std::string_view rest = text.substr(text.find(':') + 1);
  if (text.starts_with("registry:")) {
    if (registry == nullptr)
      return InvalidArgument("it needs agent_service.registry, which is not set");
    ASSIGN_OR_RETURN(SkillReference reference, SkillReference::Parse(rest));
    return MakeRegistrySource(std::move(reference), *registry);
  }
  if (text.starts_with("dir:") && !rest.empty()) {
    if (!config.allow_unsigned()) {
      return InvalidArgument(
          "its skills are unsigned; to use them, write {{source: {}, allow_unsigned: true}}",
          Quote(text));
    }
    return MakeFolderSource((config_folder / rest).lexically_normal());
  }
  return InvalidArgument("a source is registry:NAMESPACE[/NAME[@VERSION]] or dir:PATH");
}

}  // namespace

StatusOr<std::shared_ptr<const SkillLibrary>> SkillLibrary::Create(const v1::AgentConfig& config,
                                                                   const fs::path& config_folder,
                                                                   RegistryView* registry) {
  auto library = std::make_shared<SkillLibrary>();
  library->registry_ = registry;
  library->token_budget_ =
      config.catalog_tokens() > 0 ? config.catalog_tokens() : kDefaultCatalogTokens;
  for (const v1::SkillSourceConfig& source : config.skills()) {
    ASSIGN_OR_RETURN(auto loader, Annotate(MakeSource(source, config_folder, registry),
                                           "the source " + Quote(source.source())));
    library->sources_.push_back({source, std::move(loader)});
  }
  return library;
}

Task<StatusOr<std::shared_ptr<const ListedCatalog>>> SkillLibrary::Load(Run& run) const {
  std::vector<LoadedSource> loaded;
  for (const auto& [config, loader] : sources_) {
    CO_ASSIGN_OR_RETURN(auto snapshot,
                        Annotate(co_await loader->Load(run), "cannot load " + config.source()));
    loaded.push_back({&config, std::move(snapshot)});
  }
  const std::string& tenant = run.caller().tenant;
  if (auto latest = latest_by_tenant_.Find(tenant);
      latest && (*latest)->catalog.sources() == loaded) {
    co_return *std::move(latest);
  }
  Catalog catalog(std::move(loaded));
  Listing listing = ListCatalog(catalog, token_budget_);
  auto fresh =
      std::make_shared<const ListedCatalog>(ListedCatalog{std::move(catalog), std::move(listing)});
  latest_by_tenant_.Put(tenant, fresh);
  co_return fresh;
}

}  // namespace deft::agent
