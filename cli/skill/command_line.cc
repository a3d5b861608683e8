#include "cli/command_line.h"

#include "cli/skill/commands.h"

namespace deft::cli {

void AddSkillCommands(CLI::App& skill, Command& chosen) {
  const CommandGroup<SkillOptions> group(skill, chosen);
  SkillOptions& options = group.options();
  CLI::App& create = group.Add("new", "Write a starting skill", NewSkill);
  create.add_option("PATH", options.paths, "Its folder, which gives it its name")
      ->required()
      ->expected(1);
  create.add_option("--description", options.description, "What it does, and when to use it");
  CLI::App& validate =
      group.AddWithJson("validate", "Check skills against the specification", ValidateSkills);
  CLI::App& inspect =
      group.AddWithJson("inspect", "Show skills as an agent would load them", InspectSkills);
  for (CLI::App* command : {&validate, &inspect}) {
    command->add_option("PATH", options.paths, "A skill, or a folder of them")->required();
  }
}

}  // namespace deft::cli
