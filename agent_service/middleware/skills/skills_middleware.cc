#include "agent_service/middleware/skills/skills_middleware.h"

#include <set>
#include <string>
#include <utility>

#include "agent_service/middleware/skills/skills_mount.h"
#include "common/files/path.h"

namespace deft::agent {
namespace {

class SkillsMiddleware final : public Middleware {
 public:
  explicit SkillsMiddleware(std::shared_ptr<const SkillLibrary> library)
      : library_(std::move(library)) {}

  Task<Status> BeforeRun(Run& run) override {
    CO_ASSIGN_OR_RETURN(skills_, co_await library_->Load(run));
    run.files().Add(
        MakeSkillsMount({skills_, &skills_->catalog}, active_, library_->registry(), run));
    v1::Event event;
    *event.mutable_skills_loaded() = skills_->listing.event;
    co_return co_await run.Record(std::move(event));
  }

  Task<StatusOr<v1::AssistantMessage>> AroundModelCall(Run& /*run*/, ModelRequest& request,
                                                       const NextModelCall& next) override {
    request.AddSection(skills_->listing.prompt_section);
    return next();
  }

  Task<StatusOr<ToolOutput>> AroundToolCall(Run& run, const v1::ToolCall& call,
                                            const NextToolCall& next) override {
    CO_ASSIGN_OR_RETURN(ToolOutput output, co_await next());
    // Judged by the file that was read, so it does not matter how the path was spelled.
    const v1::FileEntry& file = output.result.file_read();
    const CatalogEntry* entry = skills_->catalog.Find(NameOf(ParentOf(file.path())));
    if (entry == nullptr || entry->description.path() != file.path()) co_return output;

    CO_ASSIGN_OR_RETURN(const TextRange range, RequestedRange(call));
    CO_ASSIGN_OR_RETURN(const std::string text,
                        co_await run.bulk().Run([&] { return run.files().Read(file); }));
    CO_ASSIGN_OR_RETURN(*output.result.mutable_content(),
                        ShowInstructions(*entry->skill, text, range));
    if (active_->insert(entry->skill->name()).second) {
      *output.events.emplace_back().mutable_skill_activated()->mutable_skill() = entry->description;
    }
    co_return output;
  }

 private:
  std::shared_ptr<const SkillLibrary> library_;
  std::shared_ptr<const ListedCatalog> skills_;
  std::shared_ptr<std::set<std::string>> active_ = std::make_shared<std::set<std::string>>();
};

}  // namespace

MiddlewareFactory MakeSkillsMiddleware(std::shared_ptr<const SkillLibrary> library) {
  return [library = std::move(library)] { return std::make_unique<SkillsMiddleware>(library); };
}

}  // namespace deft::agent
