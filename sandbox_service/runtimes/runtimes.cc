#include "sandbox_service/runtimes/runtimes.h"

#include <algorithm>
#include <utility>

#include "common/base/text.h"
#include "common/files/path.h"
#include "sandbox_service/runtimes/inventory.h"

namespace deft::sandbox {

StatusOr<std::vector<Runtime>> LoadRuntimes(const v1::SandboxConfig& config,
                                            const fs::path& scratch) {
  RETURN_IF_ERROR(Runtime::WriteSharedFiles(scratch));
  std::map<std::string, v1::RuntimeConfig> named(config.runtimes().begin(),
                                                 config.runtimes().end());
  named.try_emplace(std::string(Runtime::kHost));
  std::vector<Runtime> runtimes;
  for (const auto& [name, given] : named) {
    const std::string key = "sandbox.runtimes." + name;
    RETURN_IF_ERROR(Annotate(CheckFileName(name), key));
    ASSIGN_OR_RETURN(runtimes.emplace_back(), Annotate(Runtime::Create(name, given, scratch), key));
  }
  const std::string_view usual =
      config.default_runtime().empty() ? Runtime::kHost : config.default_runtime();
  const auto first = std::ranges::find(runtimes, usual, &Runtime::name);
  if (first == runtimes.end())
    return InvalidArgument("sandbox.default_runtime {} is not one of `runtimes`", Quote(usual));
  std::rotate(runtimes.begin(), first, first + 1);
  return runtimes;
}

StatusOr<const Runtime*> Runtimes::Find(const std::string& name) const {
  std::vector<std::string_view> names;
  for (const Runtime& runtime : all_) {
    if (runtime.name() == name) return &runtime;
    names.push_back(runtime.name());
  }
  return InvalidArgument("there is no runtime {}, only {}", Quote(name), fmt::join(names, ", "));
}

Status Runtimes::Probe(const v1::Limits& limits) const {
  for (const Runtime& runtime : all_) {
    std::string said;
    const auto keep = [&](OutputStream, std::string_view bytes) {
      said += bytes;
      return true;
    };
    const StatusOr<JailExit> exit = jailer_.RunShell(runtime, limits, ":", {keep});
    if (exit.ok() && exit->exit_code == 0) continue;
    return Internal("in the runtime {}, {}{}{}", runtime.name(),
                    exit.ok() ? fmt::format("a shell exits with {}", exit->exit_code)
                              : MessageOf(exit.status()),
                    said.empty() ? "" : ": ", EscapeControls(Trim(said)));
  }
  return OkStatus();
}

StatusOr<const v1::RuntimeInventory*> Runtimes::InventoryOf(const Runtime& runtime) {
  const MutexLock lock(mutex_);
  if (!inventories_.contains(runtime.name())) {
    ASSIGN_OR_RETURN(v1::RuntimeInventory taken, TakeInventory(jailer_, runtime));
    inventories_.emplace(runtime.name(), std::move(taken));
  }
  return &inventories_.at(runtime.name());
}

}  // namespace deft::sandbox
